package factory

import (
	"errors"
	"testing"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
)

// newFakeChecker returns the checker of a relay with two readers, on a cluster whose topic has two partitions.
func newFakeChecker() (*assignmentChecker, *kafkafake.Admin) {
	admin := kafkafake.NewAdmin("source", "g")
	admin.PutTopic(kafka.Topic{Name: topic, PartitionCount: 2}, nil)
	openAdmin := func(string) (kafka.Admin, error) { return admin, nil }
	return &assignmentChecker{openAdmin: openAdmin, instanceIDs: []string{"a-0", "a-1"}, log: zap.NewNop()}, admin
}

func TestStaticMemberNeedsARebalanceOnlyIfItsAssignmentIsStale(t *testing.T) {
	type assignments map[string][]kafka.TopicPartition // by instance id
	first := newPartition(0)
	second := newPartition(1)
	other := kafka.TopicPartition{Topic: "other"}
	for name, test := range map[string]struct {
		assignments assignments
		expected    bool
	}{
		"unchanged":              {assignments{"a-0": {first}, "b-0": {second}}, false},
		"new member":             {assignments{"a-1": {other}}, false},
		"topic of another relay": {assignments{"a-0": {first}, "b-0": {second, other}}, false},
		"unassigned partition":   {assignments{"a-0": {first}, "b-0": nil}, true},
		"removed topic":          {assignments{"a-0": {first}, "a-1": {second, other}}, true},
	} {
		checker, admin := newFakeChecker()
		var members []kafka.MemberDescription
		for instanceID, partitions := range test.assignments {
			members = append(members, kafka.MemberDescription{InstanceID: instanceID, Partitions: partitions})
		}
		admin.SetMembers("g", members...)
		if checker.needsRebalance("g", []string{topic}) != test.expected {
			t.Errorf("%s: needsRebalance = %t", name, !test.expected)
		}
	}
}

func TestRepeatedlyFailingAssignmentCheckCausesOneRebalance(t *testing.T) {
	checker, admin := newFakeChecker()
	admin.SetMembers("g", kafka.MemberDescription{InstanceID: "a-0"})
	admin.SetError("ListLeaders", errors.New("unreachable"))
	for index, expected := range []bool{true, false, false} {
		if checker.needsRebalance("g", []string{topic}) != expected {
			t.Errorf("call %d: needsRebalance = %t", index, !expected)
		}
	}
}
