// Package job defines the parameters that the benchmark passes to each program under measurement.
package job

import "github.com/kafkarelay/kafka-relay/transform/schema"

// Transform is what a program does to each record. The zero value is a plain copy.
type Transform string

// The transforms, by the names that Streams.java accepts.
const (
	Mask    Transform = "mask"
	Filter  Transform = "filter"
	Reshape Transform = "reshape"
)

// Job describes one run: relaying a topic, or log files, with RecordCount records.
type Job struct {
	Source, Destination string // broker addresses
	SourceTopic         string
	LogDirectory        string // if set, its files are the source
	StateDirectory      string // with LogDirectory: an empty directory for positions and channels
	DestinationTopic    string // also the consumer group
	Compression         string // the output codec, or empty if the program may choose
	PeerCompression     string // what a peer chooses
	Transform           Transform
	Format              schema.Format // of the values; empty for plain JSON
	RegistryURL         string        // set if Format is
	RecordCount         int
	ProfilerAddress     string // if set, the relay serves pprof there
}
