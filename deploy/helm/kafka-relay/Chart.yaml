apiVersion: v2
name: kafka-relay
description: Relays and transforms records from Kafka or log files to Kafka, files, HDFS or S3
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
