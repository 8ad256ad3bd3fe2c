package factory

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/confluent"
)

// assignmentChecker detects a static member whose stored assignment does not match its topics. Under the classic
// protocol, the coordinator returns that assignment to a new client without a rebalance, whatever it subscribes to.
// It is safe for concurrent use.
type assignmentChecker struct {
	openAdmin func(group string) (kafka.Admin, error)
	// instanceIDs are those of the relay's readers. Only the first is checked, and causes the rebalance for all.
	// Otherwise each could take the departure of another for a stale assignment.
	instanceIDs []string
	log         *zap.Logger
	hasFailed   atomic.Bool // the previous check
}

func newAssignmentChecker(source config.Source, cluster adapter.Cluster) *assignmentChecker {
	openAdmin := func(group string) (kafka.Admin, error) { return confluent.NewAdmin(cluster, group) }
	checker := &assignmentChecker{openAdmin: openAdmin, log: cluster.Log}
	for index := range source.Readers {
		checker.instanceIDs = append(checker.instanceIDs, source.ReaderInstanceID(index))
	}
	return checker
}

// needsRebalance also returns true after an error, but not twice in a row: a rebalance can take another client,
// and so another check.
func (c *assignmentChecker) needsRebalance(groupName string, topics []string) bool {
	isStale, err := c.isAssignmentStale(groupName, topics)
	hadFailed := c.hasFailed.Swap(err != nil)
	if err != nil {
		c.log.Warn("cannot compare the static member's assignment with its topics", zap.Error(err))
		return !hadFailed
	}
	if isStale {
		c.log.Info("the static member's assignment does not match its topics; causing a rebalance")
	}
	return isStale
}

func (c *assignmentChecker) isAssignmentStale(groupName string, topics []string) (bool, error) {
	const timeout = 5 * time.Second // the reader cannot stop meanwhile
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	admin, err := c.openAdmin(groupName)
	if err != nil {
		return false, err
	}
	defer admin.Close()
	group, err := admin.Group(groupName).Describe(ctx)
	isMember := slices.ContainsFunc(group.Members, func(member kafka.MemberDescription) bool {
		return member.InstanceID == c.instanceIDs[0]
	})
	if err != nil || !isMember { // a new member causes a rebalance
		return false, err
	}
	unassigned, err := admin.ListLeaders(ctx, topics)
	if err != nil {
		return false, err
	}
	for _, member := range group.Members {
		isOwn := slices.Contains(c.instanceIDs, member.InstanceID)
		for _, partition := range member.Partitions {
			_, isSubscribed := unassigned[partition]
			if isOwn && !isSubscribed {
				return true, nil
			}
			delete(unassigned, partition)
		}
	}
	return len(unassigned) > 0, nil
}
