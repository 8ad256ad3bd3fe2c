package drill

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// keyCount is the number of keys in each partition. Round r updates key r % keyCount.
const keyCount = 3

// TopicPartition is a partition, which has the same name on both clusters.
type TopicPartition struct {
	Topic     string
	Partition int32
}

// RecordID identifies a record on both clusters. A round has one record for each partition, whose value is the round's
// number. Rounds increase with time, whichever cluster they are produced to.
type RecordID struct {
	TopicPartition
	Round int
}

func (id RecordID) newRecord() *kgo.Record {
	return &kgo.Record{
		Topic:     id.Topic,
		Partition: id.Partition,
		Key:       []byte(strconv.Itoa(id.Round % keyCount)),
		Value:     []byte(strconv.Itoa(id.Round)),
	}
}

// Record is a record on one cluster.
type Record struct {
	RecordID
	Key    string
	Offset int64
}

// Log has the records of the drill's topics on one cluster. Those of a partition are in offset order.
type Log []Record

// ReadLog returns the records that cluster has now, except for those that were deleted before the copy.
func (d *Drill) ReadLog(ctx context.Context, cluster *kafkatest.Cluster) (log Log, _ error) {
	for _, topic := range d.topics {
		var parseErr error
		err := cluster.ConsumeRecords(ctx, topic, func(record *kgo.Record) {
			round, err := strconv.Atoi(string(record.Value))
			parseErr = errors.Join(parseErr, err)
			id := RecordID{TopicPartition{topic, record.Partition}, round}
			log = append(log, Record{RecordID: id, Key: string(record.Key), Offset: record.Offset})
		})
		if err := errors.Join(err, parseErr); err != nil {
			return nil, err
		}
	}
	// A broker checkpoints its log start offsets once a minute, so a crash can restore deleted records.
	return slices.DeleteFunc(log, func(record Record) bool { return record.Round < deletedRounds }), nil
}

// Subtract returns the records of l that other lacks.
func (l Log) Subtract(other Log) Log {
	ids := make(map[RecordID]bool, len(other))
	for _, record := range other {
		ids[record.RecordID] = true
	}
	return slices.DeleteFunc(slices.Clone(l), func(record Record) bool { return ids[record.RecordID] })
}

// CountReverts returns the number of records that replace the value of their key with an older one.
func (l Log) CountReverts() (count int) {
	type partitionKey struct {
		TopicPartition
		key string
	}
	rounds := make(map[partitionKey]int)
	for _, record := range l {
		key := partitionKey{record.TopicPartition, record.Key}
		if record.Round < rounds[key] {
			count++
		}
		rounds[key] = record.Round
	}
	return count
}
