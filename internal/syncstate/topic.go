package syncstate

import (
	"context"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

const creationAdvice = "sync.groups needs this topic, which holds no relayed records"

// PlanTopic returns the state topic called name in a form that the destination accepts, or nothing if it exists.
func PlanTopic(ctx context.Context, destination *topics.DestinationTopics, name string) ([]kafka.NewTopic, error) {
	return destination.Creator(creationAdvice).PlanStateTopic(ctx, name, maxBatchBytes)
}

// EnsureTopic creates the state topic called name, unless it exists.
func EnsureTopic(ctx context.Context, destination *topics.DestinationTopics, name string) error {
	missing, err := PlanTopic(ctx, destination, name)
	if err == nil {
		_, err = destination.Creator(creationAdvice).Create(ctx, missing)
	}
	return err
}

// ListTopics returns the names of a cluster's state topics, as far as the ACLs allow Describe.
func ListTopics(ctx context.Context, admin kafka.Admin) ([]string, error) {
	names, err := admin.ListTopicNames(ctx)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, TopicPrefix) }), err
}

// ReadStores reads each of a cluster's state topics once. The stores are closed, so only their views can be used.
func ReadStores(ctx context.Context, clients Clients, log *zap.Logger) (stores []*Store, _ error) {
	names, err := ListTopics(ctx, clients.Admin)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		store := NewStore(name, clients, log)
		err := refreshWithRetries(ctx, store)
		store.Close()
		if err != nil {
			return nil, err
		}
		stores = append(stores, store)
	}
	return stores, nil
}

// refreshWithRetries tolerates a state topic that was deleted after it was listed, or is too new to have a leader.
func refreshWithRetries(ctx context.Context, store *Store) error {
	const retryTimeout = 10 * time.Second
	deadline := time.Now().Add(retryTimeout)
	for failureCount := 1; ; failureCount++ {
		err := store.RefreshIfExists(ctx)
		isFinal := err == nil || retry.IsPermanent(err) || time.Now().After(deadline)
		if isFinal || !retry.Sleep(ctx, retry.Backoff(failureCount)) {
			return err
		}
	}
}
