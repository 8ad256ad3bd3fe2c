package relay_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay"
)

func withExactlyOnce(cfg config.Config) config.Config {
	cfg.Guarantee, cfg.TransactionTimeout, cfg.Destination.Producers = config.ExactlyOnce, 2*time.Second, 1
	cfg.Source.CommitInterval = 200 * time.Millisecond
	return cfg
}

// closeConnections closes the connection at each request with this key while isEnabled, and counts those requests.
func closeConnections(fake *kfake.Cluster, key kmsg.Key, isEnabled func() bool) *atomic.Int32 {
	var count atomic.Int32
	fake.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if !isEnabled() {
			return nil, nil, false
		}
		count.Add(1)
		return nil, errors.New("connection closed"), true
	})
	return &count
}

func runUntil(t *testing.T, instance *relay.Relay, condition func() bool) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), waitTimeout)
	go func() {
		defer stop()
		for !condition() {
			if !retry.Sleep(ctx, 10*time.Millisecond) {
				return
			}
		}
	}()
	kafkatest.RequireNoError(t, instance.Run(ctx))
	if !condition() {
		t.Errorf("timed out, with stats %+v", instance.Stats())
	}
}

func TestClosedCoordinatorConnectionAbortsOnlyTheTransaction(t *testing.T) {
	t.Parallel()
	for _, library := range []config.Client{config.ClientConfluent, config.ClientFranz} {
		for _, key := range []kmsg.Key{kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn} {
			t.Run(string(library)+"/"+key.Name(), func(t *testing.T) {
				t.Parallel()
				stream := history.Stream{Partitions: 2}
				_, source := startFakeCluster(t, "source", 2)
				fake, destination := startFakeCluster(t, "destination", 2)
				kafkatest.RequireNoError(t, source.ProduceRecords(t.Context(), "t", stream.Records(0, 500)))

				instance := newRelay(t, withExactlyOnce(newConfig(library, source, destination)))
				isEnabled := func() bool { return instance.Stats().AbortedTransactions == 0 }
				closedCount := closeConnections(fake, key, isEnabled)
				runToEnd(t, instance)

				assertExactCopy(t, destination, stream, 500)
				stats := instance.Stats()
				if closedCount.Load() == 0 || stats.Relayed.Records != 500 {
					t.Errorf("after %d requests without a response, stats = %+v", closedCount.Load(), stats)
				}
			})
		}
	}
}

func TestCommitWithLostResponseCountsAsRelayed(t *testing.T) {
	t.Parallel()
	for _, library := range []config.Client{config.ClientConfluent, config.ClientFranz} {
		t.Run(string(library), func(t *testing.T) {
			t.Parallel()
			stream := history.Stream{Partitions: 1}
			_, source := startFakeCluster(t, "source", 1)
			fake, destination := startFakeCluster(t, "destination", 1)
			kafkatest.RequireNoError(t, source.ProduceRecords(t.Context(), "t", stream.Records(0, 500)))

			cfg := withExactlyOnce(newConfig(library, source, destination))
			cfg.StopAtEnd = false // the run would stop before the commit is resolved
			instance := newRelay(t, cfg)
			forwarder, err := kgo.NewClient(kgo.SeedBrokers(destination.Address))
			kafkatest.RequireNoError(t, err)
			defer forwarder.Close()
			var first, forwarding atomic.Bool
			fake.ControlKey(kmsg.EndTxn.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				fake.KeepControl()
				stats := instance.Stats()
				if forwarding.CompareAndSwap(true, false) || stats.AbortedTransactions > 0 ||
					stats.Destinations[0].Producers[0].AckedCount == 0 {
					return nil, nil, false
				}
				if first.CompareAndSwap(false, true) { // the broker receives it over another connection
					forwarding.Store(true)
					fake.SleepControl(func() { _, _ = forwarder.Request(t.Context(), request) })
				}
				return nil, errors.New("connection closed"), true
			})
			runUntil(t, instance, func() bool { return instance.Stats().Relayed.Records == 500 })

			assertExactCopy(t, destination, stream, 500)
			stats := instance.Stats()
			if stats.AbortedTransactions == 0 {
				t.Errorf("no response was lost: %+v", stats)
			}
		})
	}
}

func TestTransactionAfterAnUnansweredEndTxnHasANewEpoch(t *testing.T) {
	t.Parallel()
	_, source := startFakeCluster(t, "source", 1)
	fake, destination := startFakeCluster(t, "destination", 1)
	stream := history.Stream{Partitions: 1}
	kafkatest.RequireNoError(t, source.ProduceRecords(t.Context(), "t", stream.Records(0, 500)))
	cfg := withExactlyOnce(newConfig(config.ClientFranz, source, destination))
	cfg.TransactionTimeout = time.Minute
	cfg.RateLimit.Records = config.Rate{Amount: 500, Period: time.Second} // for several transactions
	var requestCount, requestsInFirstEpoch, firstEpoch atomic.Int32
	fake.ControlKey(kmsg.EndTxn.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		epoch := int32(request.(*kmsg.EndTxnRequest).ProducerEpoch)
		if requestCount.Add(1) == 1 {
			firstEpoch.Store(epoch)
			return nil, errors.New("connection closed"), true
		}
		if epoch == firstEpoch.Load() {
			requestsInFirstEpoch.Add(1)
		}
		return nil, nil, false
	})
	runToEnd(t, newRelay(t, cfg))

	assertExactCopy(t, destination, stream, 500)
	if requestCount.Load() < 3 || requestsInFirstEpoch.Load() != 1 {
		t.Errorf("%d of %d EndTxn requests had the epoch of the unanswered one, expected only its retry",
			requestsInFirstEpoch.Load(), requestCount.Load())
	}
}

// A delayed commit outside a transaction could be applied after a later one.
func TestOffsetsWithoutRecordsAreCommittedInATransaction(t *testing.T) {
	t.Parallel()
	_, source := startFakeCluster(t, "source", 1)
	fake, destination := startFakeCluster(t, "destination", 1)
	stream := history.Stream{Partitions: 1}
	kafkatest.RequireNoError(t, source.ProduceRecords(t.Context(), "t", stream.Records(0, 100)))
	cfg := withExactlyOnce(newConfig(config.ClientFranz, source, destination))
	cfg.Source.Start = config.Start{Latest: true}
	cfg.StopAtEnd = false

	instance := newRelay(t, cfg)
	endRequests := fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.EndTxn}, Observe: true, Count: -1})
	runUntil(t, instance, func() bool { return instance.Stats().CommittedTransactions > 0 })
	if endRequests.Hits() == 0 {
		t.Error("the offsets were committed without an EndTxn request")
	}
}

func TestProbeNamesTheSettingThatPreventsTransactions(t *testing.T) {
	t.Parallel()
	for expectedSetting, fault := range map[string]kfake.Fault{
		"transaction.state.log.replication.factor": {
			Keys: []kmsg.Key{kmsg.FindCoordinator}, Err: kerr.CoordinatorNotAvailable, Count: -1,
		},
		"transaction.max.timeout.ms": {
			Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.InvalidTransactionTimeout, Count: -1,
		},
	} {
		t.Run(fault.Err.Message, func(t *testing.T) {
			t.Parallel()
			fake, cluster := startFakeCluster(t, "both", 1)
			clients := factory.New(withExactlyOnce(newConfig(config.ClientFranz, cluster, cluster)), nil, zap.NewNop())
			kafkatest.RequireNoError(t, clients.ExactlyOnce.Probe(t.Context(), "id"))
			fake.Fault(fault)
			if err := clients.ExactlyOnce.Probe(
				t.Context(),
				"id",
			); err == nil ||
				!strings.Contains(err.Error(), expectedSetting) {
				t.Errorf("error = %v", err)
			}
		})
	}
}
