package lag

import (
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// State is the most important fact about a partition.
type State string

// The values of State, in order of precedence.
const (
	// StateNoLeader means that the end offset, and so the lag, is unknown.
	StateNoLeader State = "no_leader"
	// StateDeleted means that its committed offset is below the log start offset, so records were lost.
	StateDeleted State = "records_deleted"
	// StatePaused means that on_error: pause has stopped it at the bad record at its committed offset.
	StatePaused State = "paused"
	// StateHalted means that a relay has exited because of the bad record at its committed offset.
	StateHalted State = "halted"
	// StateBeyondEnd means that its committed offset is above the end offset, as after a truncation.
	StateBeyondEnd State = "beyond_end"
	// StatePausedBySetting means that its topics entry has paused: true.
	StatePausedBySetting State = "paused_by_setting"
	// StateNoCommit means that its lag counts from the offset at which a relay would start.
	StateNoCommit State = "no_commit"
	StateOK       State = "ok"
)

// NeedsAttention is false for the states that are normal or intended.
func (s State) NeedsAttention() bool {
	return s != StateOK && s != StateNoCommit && s != StatePausedBySetting
}

// Report is the lag of a consumer group at one time. Lag counts offsets up to the high watermark, like the
// kafka_relay_lag_records metric.
type Report struct {
	Time  time.Time `json:"time"`
	Group string    `json:"group"`
	// Unit is that of all offsets and lags. It is empty for Kafka offsets.
	Unit string `json:"unit,omitempty"`
	// LeaseGroup is the group on the destination that has the members and the offsets under exactly_once.
	LeaseGroup    string `json:"lease_group,omitempty"`
	IsRebalancing bool   `json:"rebalancing"`
	// Lag omits the partitions without a leader.
	Lag        int64       `json:"lag"`
	Topics     []Topic     `json:"topics"`
	Members    []Member    `json:"members"`
	Partitions []Partition `json:"partitions"`
	// Problems says why the report is incomplete, if it is.
	Problems []string `json:"problems"`
}

// Totals sums a set of partitions.
type Totals struct {
	PartitionCount int   `json:"partition_count"`
	Lag            int64 `json:"lag"`
}

func (t *Totals) add(partition Partition) {
	t.PartitionCount++
	t.Lag += partition.KnownLag()
}

// Topic is one selected source topic.
type Topic struct {
	Name string `json:"name"`
	Totals
}

// Member is one reader of a relay.
type Member struct {
	ID         string `json:"id"`
	InstanceID string `json:"instance_id,omitempty"`
	ClientID   string `json:"client_id"`
	Host       string `json:"host"`
	Totals
}

// Partition is one source partition. Its pointers are nil for what does not exist or is unknown.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	File      string `json:"file,omitempty"`
	State     State  `json:"state"`
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	Lag       *int64 `json:"lag"`
	// Owner is a [Member.ID].
	Owner *string `json:"owner"`
	// DeletedCount counts the offsets between Committed and the log start offset. They are not part of Lag.
	DeletedCount int64     `json:"deleted,omitzero"`
	PausedSince  time.Time `json:"paused_since,omitzero"`
	PausedStep   string    `json:"paused_step,omitempty"`
}

// KnownLag returns Lag, or 0 if that is unknown.
func (p Partition) KnownLag() int64 {
	if p.Lag == nil {
		return 0
	}
	return *p.Lag
}

// Rates returns the offsets per second that were committed and appended since previous, in the partitions for which
// both reports have those offsets.
func (r Report) Rates(previous Report) (committed, appended float64) {
	before := make(map[kafka.TopicPartition]Partition, len(previous.Partitions))
	for _, partition := range previous.Partitions {
		before[partition.Name()] = partition
	}
	computeRate := func(from, to *int64) float64 {
		if from == nil || to == nil {
			return 0
		}
		return float64(max(*to-*from, 0)) / r.Time.Sub(previous.Time).Seconds()
	}
	for _, partition := range r.Partitions {
		committed += computeRate(before[partition.Name()].Committed, partition.Committed)
		appended += computeRate(before[partition.Name()].End, partition.End)
	}
	return committed, appended
}

// Name identifies the partition.
func (p Partition) Name() kafka.TopicPartition {
	return kafka.TopicPartition{Topic: p.Topic, Partition: p.Partition}
}
