package syncstate_test

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/syncstate/statetest"
)

func TestReadStoresRetriesOnlyABriefError(t *testing.T) {
	for errorDuration, expectedCount := range map[time.Duration]int{time.Second: 1, time.Hour: 0} {
		synctest.Test(t, func(t *testing.T) {
			admin := kafkafake.NewAdmin("cluster", "relay")
			state := statetest.New(admin)
			state.Write(t, "relay", syncstate.PutFence(syncstate.Fence{Epoch: 1}))
			admin.SetError("ListHighWatermarks", kafka.ErrUnknownTopicOrPartition)
			defer time.AfterFunc(errorDuration, func() { admin.SetError("ListHighWatermarks", nil) }).Stop()
			clients := syncstate.Clients{Admin: admin, Fetcher: state.OpenFetcher}
			stores, err := syncstate.ReadStores(t.Context(), clients, zap.NewNop())
			if len(stores) != expectedCount || (err == nil) != (expectedCount > 0) {
				t.Errorf("after an error of %s, ReadStores returned %d stores and %v, expected %d stores",
					errorDuration, len(stores), err, expectedCount)
			}
		})
	}
}
