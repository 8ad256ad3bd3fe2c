// Command kafka-relay relays records from Kafka or log files to Kafka, files, HDFS or S3.
package main

import "github.com/kafkarelay/kafka-relay/cmd/cli"

func main() { cli.Main() }
