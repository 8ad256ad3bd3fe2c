package franz

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// A broker applies each request to its copy of the session. That copy must always equal the due partitions.
func TestSessionKeepsTheBrokerInStepAndListsOnlyChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 0))
	partitions := make([]*fetchPartition, 8)
	for index := range partitions {
		partitions[index] = &fetchPartition{name: kafka.TopicPartition{Topic: "t", Partition: int32(index)}}
	}
	var session fetchSession
	brokerOffsets := make(kafka.Offsets)
	omittedCount := 0
	for round := range 2000 {
		index := random.IntN(len(partitions))
		due := slices.Clone(partitions)
		switch random.IntN(12) {
		case 0:
			due = slices.Delete(due, index, index+1)
		case 1: // assigned again
			partitions[index] = &fetchPartition{name: partitions[index].name}
			due[index] = partitions[index]
		case 2:
			session.reset()
		default:
			partitions[index].position.Offset++
		}
		expected := make(kafka.Offsets)
		for _, partition := range due {
			expected[partition.name] = partition.position.Offset
		}
		listed := session.update(due)
		if session.epoch == 0 {
			clear(brokerOffsets)
		}
		for _, partition := range listed {
			brokerOffsets[partition.name] = partition.position.Offset
		}
		if !maps.Equal(brokerOffsets, expected) {
			t.Fatalf("round %d: the broker has %v, expected %v", round, brokerOffsets, expected)
		}
		omittedCount += len(due) - len(listed)
		session.advance(int32(min(random.IntN(10), 1)))
	}
	if omittedCount == 0 {
		t.Error("every request listed all partitions")
	}
}

func TestPartitionThatHasWaitedLongestIsListedFirst(t *testing.T) {
	served := &fetchPartition{name: kafka.TopicPartition{Topic: "a"}, lastDataNumber: 2}
	waiting := &fetchPartition{name: kafka.TopicPartition{Topic: "b"}, lastDataNumber: 1}
	listed := new(fetchSession).update([]*fetchPartition{served, waiting})
	if listed[0] != waiting {
		t.Errorf("%s is first, expected %s", listed[0].name, waiting.name)
	}
}

func TestPartitionIsNotFetchedFromAStaleLeaderOrARecreatedTopic(t *testing.T) {
	newPartition := func() *fetchPartition {
		return &fetchPartition{position: kafka.Position{Offset: 9, LeaderEpoch: 5}, topicID: [16]byte{1}}
	}
	same := topicMetadata{id: [16]byte{1}}
	partition := newPartition()
	if partition.checkLeader(same, partitionLeader{epoch: 4}) == nil {
		t.Error("a leader from before the position's epoch was accepted")
	}
	partition.staleCount = 10
	if err := partition.checkLeader(same, partitionLeader{epoch: 4}); err != nil || partition.position.Offset != 9 {
		t.Errorf("an epoch that stays lower gives %v at offset %d", err, partition.position.Offset)
	}
	for _, hasResponse := range []bool{false, true} {
		partition = newPartition()
		partition.hasResponse = hasResponse
		err := partition.checkLeader(topicMetadata{id: [16]byte{2}}, partitionLeader{epoch: 5})
		if (err != nil) != hasResponse {
			t.Errorf("another topic id, with hasResponse %t, gives %v", hasResponse, err)
		}
	}
}
