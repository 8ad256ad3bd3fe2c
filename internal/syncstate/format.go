// Package syncstate reads and writes the state topic, in which a relay with sync keeps its offset maps, its progress
// and its fence on the destination. docs/design.md describes the stored format.
package syncstate

import (
	"crypto/sha256"
	"encoding/json/v2"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/transform"
)

// TopicPrefix begins the name of every state topic.
const TopicPrefix = "_kafka-relay-state-"

const (
	formatVersion      = 1
	fenceKey           = "fence"
	startKey           = "start"
	partitionKeyPrefix = "partition/"
)

// FormatTopicName returns the name of the state topic of the relay with sourceGroup.
func FormatTopicName(sourceGroup string) string {
	hash := sha256.Sum256([]byte(sourceGroup))
	return fmt.Sprintf("%s%x", TopicPrefix, hash[:8])
}

// envelope is the value of every record but a tombstone.
type envelope[State any] struct {
	Version int   `json:"version"`
	State   State `json:"state"`
}

// Change is one record for [Store.Write].
type Change struct {
	record *transform.Record
	err    error
}

// PutPartition replaces the state of one source partition.
func PutPartition(state Partition) Change { return newPut(formatPartitionKey(state.Source()), state) }

// PutFence replaces the fence.
func PutFence(fence Fence) Change { return newPut(fenceKey, fence) }

// PutStart replaces the start.
func PutStart(start Start) Change { return newPut(startKey, start) }

func newPut[State any](key string, state State) Change {
	value, err := json.Marshal(envelope[State]{formatVersion, state}, json.Deterministic(true))
	return newChange(key, value, err)
}

func newChange(key string, value []byte, err error) Change {
	return Change{&transform.Record{Key: []byte(key), Value: value, Timestamp: time.Now()}, err}
}

func formatPartitionKey(source kafka.TopicPartition) string {
	return partitionKeyPrefix + source.Topic + "/" + strconv.Itoa(int(source.Partition))
}

// view is the latest state for each key. A stored state is never modified.
type view struct {
	partitions map[string]*Partition // by key
	acls       map[string]*ACL       // by key
	fence      *Fence
	start      *Start
}

// apply ignores unknown keys and members, so that a later release can add some within a version.
func (v *view) apply(key string, value []byte) (err error) {
	switch {
	case key == fenceKey:
		v.fence, err = decodeState[Fence](value)
	case key == startKey:
		v.start, err = decodeState[Start](value)
	case strings.HasPrefix(key, aclKeyPrefix):
		err = v.applyACL(key, value)
	case strings.HasPrefix(key, partitionKeyPrefix):
		v.partitions[key], err = decodeState[Partition](value)
		if v.partitions[key] == nil {
			delete(v.partitions, key)
		}
	}
	return err
}

// decodeState returns nil for a tombstone.
func decodeState[State any](value []byte) (*State, error) {
	if value == nil {
		return nil, nil
	}
	var decoded envelope[State]
	err := json.Unmarshal(value, &decoded)
	if decoded.Version > formatVersion {
		return nil, fmt.Errorf("it has format version %d, and this release reads up to %d; upgrade kafka-relay",
			decoded.Version, formatVersion)
	}
	if err != nil {
		return nil, err
	}
	return &decoded.State, nil
}
