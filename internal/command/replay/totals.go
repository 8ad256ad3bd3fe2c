package replay

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

// Totals are the outcomes of the records in the dead-letter topic, or in a dry run their predicted outcomes.
type Totals struct {
	ReplayedCount, FilteredCount int64
	// FailedCount counts the records that were appended to the topic as new dead letters, for the next replay.
	FailedCount    int64
	DuplicateCount int64
	// OmittedCount counts the pending dead letters that the filter does not select.
	OmittedCount int64
	// ForeignCount counts the dead letters of other groups, and the records that are not dead letters.
	ForeignCount int64
	// CountsByReason counts the failures, for the first maxReasons distinct reasons.
	CountsByReason map[string]int
	// CompactedTopics lists the topics for which a real run needs Options.AllowCompacted.
	CompactedTopics []string
}

const maxReasons = 10

// counters holds the part of Totals that the relay does not count. It is safe for concurrent use.
type counters struct {
	duplicateCount, foreignCount, omittedCount atomic.Int64

	mutex           sync.Mutex
	countsByReason  map[string]int
	compactedTopics map[string]bool
}

func (c *counters) countFailure(failure record.Failure) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	reason := failure.Error()
	if c.countsByReason[reason] > 0 || len(c.countsByReason) < maxReasons {
		c.countsByReason[reason]++
	}
}

func (c *counters) addCompactedTopic(topic string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.compactedTopics[topic] = true
}

// Totals may be called concurrently with Run.
func (r *Replay) Totals() Totals {
	counts := r.relay.Stats().Counts
	c := r.counters
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return Totals{
		ReplayedCount: counts.Relayed.Records, FilteredCount: counts.Filtered.Records,
		FailedCount: counts.DeadLettered.Records, OmittedCount: c.omittedCount.Load(),
		DuplicateCount: c.duplicateCount.Load(), ForeignCount: c.foreignCount.Load(),
		CountsByReason: maps.Clone(c.countsByReason), CompactedTopics: slices.Sorted(maps.Keys(c.compactedTopics)),
	}
}
