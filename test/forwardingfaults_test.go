package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLostResponsesDuplicateNoBatch(t *testing.T) {
	t.Parallel()
	for guarantee, requests := range map[string][]kmsg.Key{
		"at_least_once": {kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.Produce},
		"exactly_once":  {kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.EndTxn},
	} {
		t.Run(guarantee, func(t *testing.T) {
			f := newFixture(t, "franz")
			f.settings["guarantee"] = guarantee
			f.settings["destination.batch_size"] = unmergedBatchSize
			proxy := f.useProxy("destination")
			source := f.createBatchSource(nil)
			relay := f.startRelay(nil)
			relay.waitForReadiness()
			// The first lost response is that of the producer's first batch. The second is that of a re-encoded batch,
			// which must be resent without the records that have been queued since.
			for round, request := range requests {
				dropped := proxy.DropResponseTo(request)
				if round == 1 {
					source.produceBatch(source.generateRecords(smallBatchRecords))
				} else {
					source.produceBatches(1)
				}
				select {
				case <-dropped:
				case <-f.newContext().Done():
					f.Fatalf("the relay sent no %s request in round %d", request.Name(), round)
				}
				source.produceBatch(source.generateRecords(smallBatchRecords))
				f.waitForZeroLag()
			}
			f.assertExactCopy(source.newVerifier())
			relay.assertForwardedBatches(source, f.destination, f.topic)
		})
	}
}

func TestFailoverGroupForwardsToEachDestination(t *testing.T) {
	f := newFixture(t, "franz")
	proxy := f.useDestinationGroup("failover", "6s") // a first Produce can take seconds on a loaded machine
	source := f.createBatchSource(nil)
	relay := f.startRelay(nil)
	relay.waitForReadiness()
	relay.waitForActiveDestination("main")
	source.produceBatches(2)
	f.waitForZeroLag()
	relay.assertForwardedBatches(source, f.destination, f.topic)

	// The batch in flight to main already has that producer's id and sequence when it is resent to spare.
	proxy.PauseTrafficAt(kmsg.Produce)
	source.forwardedOffsets = nil
	source.produceBatches(2)
	f.waitForZeroLag()
	relay.assertForwardedBatches(source, f.destination, f.topic+".spare")
	relay.assertForwardedCount(source, source.recordCount)
	f.assertNoLossInGroup(source.stream, source.recordCount)
}
