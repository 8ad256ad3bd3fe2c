package monitor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	// maxWatermarkAge is twice the interval at which the relay updates the high watermarks.
	maxWatermarkAge = 4 * time.Second
	// maxListedCount bounds each list of the status page.
	maxListedCount = 50
	// maxPartitionsPerTopic keeps one topic from pushing the others out of sight.
	maxPartitionsPerTopic = 3
)

// isLagKnown reports whether the source has recently confirmed the lag. Otherwise that is only a lower bound.
func isLagKnown(partition status.Partition) bool {
	return !partition.IsLagUnmeasured && partition.WatermarkAge < maxWatermarkAge
}

// isTotalLagKnown is true for a standby, but not for a relay that has no partitions because it is not ready.
func isTotalLagKnown(stats status.Snapshot) bool {
	if len(stats.Partitions) == 0 {
		return len(stats.Health.ReadinessErrors()) == 0
	}
	return !slices.ContainsFunc(stats.Partitions, func(p status.Partition) bool { return !isLagKnown(p) })
}

// lagReport has a lag under the key for its unit: offsets of a Kafka partition, or bytes of a file.
type lagReport struct {
	Records *int64 `json:"lag_records,omitempty"`
	Bytes   *int64 `json:"lag_bytes,omitempty"`
}

func newLagReport(lag int64, isInBytes bool) lagReport {
	if isInBytes {
		return lagReport{Bytes: &lag}
	}
	return lagReport{Records: &lag}
}

func (r lagReport) getLag() int64 {
	lag := cmp.Or(r.Records, r.Bytes)
	if lag == nil {
		return 0
	}
	return *lag
}

// getLagKey returns the name of a lag in logs and metrics.
func getLagKey(source *config.Source) string {
	if source.ReadsFiles() {
		return "lag_bytes"
	}
	return "lag_records"
}

// lagTotals summarizes partitions.
type lagTotals struct {
	PartitionCount int     `json:"partition_count"`
	UnknownCount   int     `json:"unknown_count"`
	PausedCount    int     `json:"paused_count"`
	Lag            int64   `json:"lag"`         // in the unit of the source
	LagSeconds     float64 `json:"lag_seconds"` // the maximum
}

func (t *lagTotals) add(partition status.Partition) {
	t.PartitionCount++
	t.Lag += partition.Lag
	t.LagSeconds = max(t.LagSeconds, partition.Age.Seconds())
	if !isLagKnown(partition) {
		t.UnknownCount++
	}
	if partition.Pause != nil {
		t.PausedCount++
	}
}

// sumActiveLag omits the paused partitions.
func sumActiveLag(partitions []status.Partition) (totals lagTotals) {
	for _, partition := range partitions {
		if partition.Pause == nil {
			totals.add(partition)
		}
	}
	return totals
}

// topicLag is the lag of a topic, with those of its lagging partitions that have the most.
type topicLag struct {
	Topic string `json:"topic"`
	lagTotals
	LaggingCount int               `json:"lagging_count"`
	Partitions   []partitionReport `json:"partitions"`
}

// groupLagByTopic returns up to maxListedCount of the topics whose name contains filter, in order of decreasing lag,
// and the number of such topics. partitions must be sorted by topic.
func groupLagByTopic(partitions []status.Partition, filter string) (_ []topicLag, matchCount int) {
	topics := []topicLag{}
	filter = strings.ToLower(filter)
	for _, partition := range partitions {
		if !strings.Contains(strings.ToLower(partition.Topic), filter) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != partition.Topic {
			topics = append(topics, topicLag{Topic: partition.Topic, Partitions: []partitionReport{}})
		}
		topic := &topics[len(topics)-1]
		topic.add(partition)
		if partition.Lag > 0 {
			topic.LaggingCount++
			topic.Partitions = append(topic.Partitions, newPartitionReport(partition))
		}
	}
	slices.SortStableFunc(topics, func(a, b topicLag) int { return cmp.Compare(b.Lag, a.Lag) })
	maxPartitionCount := maxPartitionsPerTopic
	if len(topics) == 1 {
		maxPartitionCount = maxListedCount
	}
	listed := takeFirst(topics, maxListedCount)
	for index, topic := range listed {
		slices.SortStableFunc(topic.Partitions, func(a, b partitionReport) int {
			return cmp.Compare(b.getLag(), a.getLag())
		})
		listed[index].Partitions = takeFirst(topic.Partitions, maxPartitionCount)
	}
	return listed, len(topics)
}

func takeFirst[T any](items []T, maxCount int) []T { return items[:min(len(items), maxCount)] }
