package producerpool_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/producerpool"
)

func TestPartitionThatIsDownDoesNotDelayOthersOnItsProducer(t *testing.T) {
	for name, report := range map[string]producerpool.DeliveryReport{
		"no replacement": {}, "outdated producer": {Outdated: true}, "fatal producer": {Fatal: true},
	} {
		synctest.Test(t, func(t *testing.T) {
			pool, broker := newPool(t, 1, newOrderedOptions(1))
			broker.withLock(func() { broker.downPartitions = []int32{0} })
			down := newSubmitter(pool)
			for range 1000 {
				down.submit(t.Context(), 0, 10)
			}
			time.Sleep(time.Second)
			broker.withLock(func() { broker.producers[0].report(report) })

			healthy := newSubmitter(pool)
			for range 20 {
				startTime := time.Now()
				healthy.submit(t.Context(), 1, 10)
				healthy.pending.Wait()
				latency := time.Since(startTime)
				if latency > 100*time.Millisecond {
					t.Fatalf("%s: latency = %s, expected at most 100ms", name, latency)
				}
				time.Sleep(time.Second)
			}
			broker.withLock(func() { broker.downPartitions = nil })
			down.pending.Wait()
			synctest.Wait()
			if !slices.Equal(broker.logs[newPartition(0)], down.submittedIDs[newPartition(0)]) ||
				broker.countOpenProducers() != 1 {
				t.Errorf("%s: %d of 10000 records arrived, and %d producers are open",
					name, len(broker.logs[newPartition(0)]), broker.countOpenProducers())
			}
		})
	}
}

func TestForwardedBatchDoesNotLingerForPartitionThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		options := newForwardingOptions()
		options.Linger = time.Second
		pool, broker := newPool(t, 1, options)
		broker.withLock(func() { broker.downPartitions = []int32{1} })
		newSubmitter(pool).submit(t.Context(), 1, 1)
		time.Sleep(time.Minute)
		submitter := newSubmitter(pool)
		startTime := time.Now()
		submitter.submitForwarded(t.Context(), 2, func(bool) error { return nil })
		submitter.pending.Wait()
		latency := time.Since(startTime)
		if latency >= options.Linger {
			t.Errorf("latency = %s, expected no linger", latency)
		}
	})
}
