package peers

import (
	"fmt"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// StartMirrorMaker starts MirrorMaker 2, which can only copy. It derives the output topic's name from the
// cluster alias, so j.DestinationTopic must be "alias." + j.SourceTopic.
func (l *Launcher) StartMirrorMaker(j job.Job) (*kafkatest.Process, error) {
	alias := strings.TrimSuffix(j.DestinationTopic, "."+j.SourceTopic)
	return l.startMirrorMaker(j, alias,
		"emit.checkpoints.enabled=false", "emit.offset-syncs.enabled=false", "refresh.groups.enabled=false")
}

// OffsetSync describes a copy that keeps topic names and syncs the offsets of consumer groups.
type OffsetSync struct {
	Alias                      string // of the source; it must be unique on the destination
	Source, Destination        string // broker addresses
	TopicPattern, GroupPattern string
	Interval                   time.Duration // in whole seconds
}

// StartMirrorMakerWithOffsetSync starts MirrorMaker 2 with its most precise offset translation.
func (l *Launcher) StartMirrorMakerWithOffsetSync(sync OffsetSync) (*kafkatest.Process, error) {
	escaper := strings.NewReplacer(`\`, `\\`) // for a properties file
	j := job.Job{
		Source:          sync.Source,
		Destination:     sync.Destination,
		SourceTopic:     escaper.Replace(sync.TopicPattern),
		PeerCompression: SelectCheapestCompression(0),
	}
	seconds := int(sync.Interval.Seconds())
	return l.startMirrorMaker(j, sync.Alias,
		"replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
		"groups="+escaper.Replace(sync.GroupPattern),
		"sync.group.offsets.enabled=true",
		fmt.Sprint("sync.group.offsets.interval.seconds=", seconds),
		fmt.Sprint("emit.checkpoints.interval.seconds=", seconds),
		fmt.Sprint("refresh.groups.interval.seconds=", seconds),
		// Emit an offset sync for every record, not for one in 100.
		"offset.lag.max=0",
		// At most ten offset syncs are in flight. Without traffic, the others are sent at a flush, by default in 60 s.
		"to.offset.flush.interval.ms=1000",
		// By default, the offset syncs are stored on the source, and are lost with it.
		"offset-syncs.topic.location=target",
	)
}

// startMirrorMaker starts one flow, from the cluster alias to the cluster "to", with extraProperties.
func (l *Launcher) startMirrorMaker(j job.Job, alias string, extraProperties ...string) (*kafkatest.Process, error) {
	properties := append(l.listClientProperties(j, alias+".consumer.", "to.producer."),
		"clusters="+alias+",to", alias+".bootstrap.servers="+j.Source, "to.bootstrap.servers="+j.Destination,
		alias+"->to.enabled=true", alias+"->to.topics="+j.SourceTopic, "tasks.max=1",
		"offset.storage.partitions=1", "status.storage.partitions=1", "replication.factor=1",
		"emit.heartbeats.enabled=false", "sync.topic.acls.enabled=false", "sync.topic.configs.enabled=false",
		"plugin.discovery=service_load", // starts faster than a scan of the class path
	)
	for _, topic := range []string{
		"offset.storage", "status.storage", "config.storage", "checkpoints.topic", "heartbeats.topic",
		"offset-syncs.topic",
	} {
		properties = append(properties, topic+".replication.factor=1")
	}
	properties = append(properties, extraProperties...)
	return l.startJava(l.mirrorMakerJars+"/*", "org.apache.kafka.connect.mirror.MirrorMaker", properties)
}
