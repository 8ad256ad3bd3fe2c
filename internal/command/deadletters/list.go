package deadletters

import (
	"cmp"
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/transform"
)

// State is what replay would do with a dead letter.
type State string

// The values of State.
const (
	Pending  State = "pending"
	Replayed State = "replayed" // if it failed again, it has a later dead letter
	// Duplicate repeats an earlier dead letter, which a replay sends in its place.
	Duplicate State = "duplicate"
)

// Query selects dead letters.
type Query struct {
	deadletter.Filter
	// Location, if not nil, selects the dead letters of one source record.
	Location    *kafka.RecordLocation
	OnlyPending bool
	// MaxEntries limits Listing.Newest.
	MaxEntries int
}

// Entry is one dead letter.
type Entry struct {
	deadletter.Record
	// Partition and Offset are its position in the dead-letter topic.
	Partition int32
	Offset    int64
	State     State
}

// Location returns where the bad record is at the source.
func (e *Entry) Location() kafka.RecordLocation {
	partition := kafka.TopicPartition{Topic: e.Origin.Topic, Partition: e.Origin.Partition}
	return kafka.RecordLocation{TopicPartition: partition, Offset: e.Origin.Offset}
}

// Original returns the bad record, which shares the bytes of e.
func (e *Entry) Original() testrunner.Record {
	input := &e.Input
	return testrunner.Record{
		Key: input.Key, Value: input.Value, Headers: input.Headers, Timestamp: input.Timestamp, Source: e.Origin,
	}
}

// Listing describes the dead letters that a Query selects.
type Listing struct {
	Total Counts
	// Groups is sorted by descending pending count.
	Groups []Group
	// Newest is sorted by the time of the failure.
	Newest []Entry
	// ForeignCount counts the dead letters of other groups, and the records that are not dead letters.
	ForeignCount int64
	// DeletedCount is that of [Progress]. UnstableCount counts the offsets that an open transaction hides.
	DeletedCount, UnstableCount int64
}

// List reads the whole topic, in bounded memory.
func (t *Topic) List(ctx context.Context, query Query) (Listing, error) {
	highWatermarks, err := t.admin.ListHighWatermarks(ctx, t.Partitions)
	if err != nil {
		return Listing{}, err
	}
	progress, err := t.LoadProgress(ctx)
	if err != nil {
		return Listing{}, err
	}
	listing := Listing{DeletedCount: progress.DeletedCount}
	for partition, highWatermark := range highWatermarks {
		listing.UnstableCount += max(highWatermark-progress.Ends[partition], 0)
	}
	deduplicator := deadletter.NewDeduplicator(t.config.MemoryLimit)
	summary := make(summary)
	visit := func(partition kafka.TopicPartition, offset int64, stored *transform.Record) {
		deadLetter, isDeadLetter := deadletter.Decode(stored)
		if !isDeadLetter || deadLetter.Group != t.group {
			if _, isCheckpoint := deadletter.DecodeReplayCheckpoint(stored); !isCheckpoint {
				listing.ForeignCount++
			}
			return
		}
		entry := Entry{Record: deadLetter, Partition: partition.Partition, Offset: offset, State: Pending}
		if deduplicator.Observe(&deadLetter, partition.Partition, offset) {
			entry.State = Duplicate
		} else if offset < progress.Starts[partition] || progress.IsCovered(partition, offset, &deadLetter) {
			entry.State = Replayed
		}
		if query.selects(&entry) {
			listing.Total.add(entry.State)
			summary.add(&entry)
			listing.addEntry(entry, query.MaxEntries)
		}
	}
	err = t.ScanRecords(ctx, progress.LogStarts, progress.Ends, visit)
	listing.Groups = summary.listGroups()
	return listing, err
}

func (q Query) selects(entry *Entry) bool {
	return (q.Location == nil || *q.Location == entry.Location()) && (!q.OnlyPending || entry.State == Pending) &&
		q.Matches(&entry.Record)
}

// addEntry inserts a deep copy of entry into Newest, if it is among the maxCount newest so far.
func (l *Listing) addEntry(entry Entry, maxCount int) {
	index, _ := slices.BinarySearchFunc(l.Newest, &entry, func(kept Entry, added *Entry) int {
		return cmp.Or(kept.Time.Compare(added.Time),
			cmp.Compare(kept.Partition, added.Partition), cmp.Compare(kept.Offset, added.Offset))
	})
	if index == 0 && len(l.Newest) == maxCount {
		return
	}
	input := entry.Original().Clone()
	entry.Input.Key, entry.Input.Value, entry.Input.Headers = input.Key, input.Value, input.Headers
	l.Newest = slices.Insert(l.Newest, index, entry)
	if len(l.Newest) > maxCount {
		l.Newest[0] = Entry{} // so that its bytes can be collected
		l.Newest = l.Newest[1:]
	}
}
