package peers

import (
	"fmt"
	"path/filepath"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

const (
	flumeBatchSize = 10_000
	flumeSinkCount = 3
	// flumeChannelCapacity lets the source and all sinks work concurrently. It also bounds the lines that have been
	// read but not yet produced, whose CPU time would be attributed to the wrong span.
	flumeChannelCapacity = 10 * flumeBatchSize

	// FlumeMaxInFlight is the maximum number of lines that Flume's sinks have taken and Kafka has not yet appended.
	FlumeMaxInFlight = flumeSinkCount * flumeBatchSize
)

// StartFlumeWithMemoryChannel starts an agent that loses the content of its channel in a crash.
func (l *Launcher) StartFlumeWithMemoryChannel(j job.Job) (*kafkatest.Process, error) {
	// byteCapacity keeps its default, 80% of the heap.
	return l.startFlume(j, "agent.channels.channel.type=memory")
}

// StartFlumeWithFileChannel starts an agent that syncs each batch to disk.
func (l *Launcher) StartFlumeWithFileChannel(j job.Job) (*kafkatest.Process, error) {
	return l.startFlume(j,
		"agent.channels.channel.type=file",
		"agent.channels.channel.checkpointDir="+filepath.Join(j.StateDirectory, "checkpoint"),
		"agent.channels.channel.dataDirs="+filepath.Join(j.StateDirectory, "data"),
	)
}

// startFlume starts an agent with a Taildir source, a channel that has channelProperties, and Kafka sinks.
// Unlike the relay, it adds no header to a line.
func (l *Launcher) startFlume(j job.Job, channelProperties ...string) (*kafkatest.Process, error) {
	properties := append([]string{
		"agent.sources=source",
		"agent.sources.source.type=TAILDIR",
		"agent.sources.source.channels=channel",
		"agent.sources.source.filegroups=logs",
		"agent.sources.source.filegroups.logs=" + filepath.Join(j.LogDirectory, ".*"),
		"agent.sources.source.positionFile=" + filepath.Join(j.StateDirectory, "positions.json"),
		fmt.Sprint("agent.sources.source.batchSize=", flumeBatchSize),
		"agent.channels=channel",
		fmt.Sprint("agent.channels.channel.capacity=", flumeChannelCapacity),
		fmt.Sprint("agent.channels.channel.transactionCapacity=", flumeBatchSize),
	}, channelProperties...)
	sinkNames := "agent.sinks="
	for index := range flumeSinkCount {
		sinkNames += fmt.Sprintf(" sink%d", index)
		prefix := fmt.Sprintf("agent.sinks.sink%d.", index)
		properties = append(properties,
			prefix+"type=org.apache.flume.sink.kafka.KafkaSink",
			prefix+"channel=channel",
			prefix+"kafka.bootstrap.servers="+j.Destination,
			prefix+"kafka.topic="+j.DestinationTopic,
			fmt.Sprint(prefix, "flumeBatchSize=", flumeBatchSize),
			prefix+"allowTopicOverride=false", // otherwise each event expands the topic name with a regular expression
		)
		properties = append(properties, listProducerProperties(j, prefix+"kafka.producer.")...)
	}
	return l.startJava(l.flumeJars+"/*", "org.apache.flume.node.Application", append(properties, sinkNames),
		"--name", "agent", "--no-reload-conf", "--conf-file")
}
