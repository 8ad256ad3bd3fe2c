package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestTopicThatIsDownDoesNotDelayAnother(t *testing.T) {
	t.Parallel()
	// Each function changes the settings, and returns one that starts the outage of f.topic.
	for name, prepareOutage := range map[string]func(*fixture) (begin func() (end func())){
		"denied": func(f *fixture) func() func() {
			return func() func() { return f.denyOperation(f.destination, (*kadm.ACLBuilder).Topics, kadm.OpWrite) }
		},
		"unreachable route": func(f *fixture) func() func() {
			proxy := f.useProxy("destination")
			f.useDestinations(fmt.Sprintf(`[{to: down, when: 'topic == %q'}, {to: up, otherwise: true}]`, f.topic),
				"{down: {brokers: %q}, up: {brokers: %q}}", proxy.Address, f.destination.Address)
			return func() func() {
				proxy.RejectConnections()
				return proxy.ClearFaults
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			runPerClient(t, func(f *fixture) {
				// Each topic gets about 25 MiB, and the budget for records is at most 10 MiB.
				const initialCount, recordCount = 100, 15_000
				stream := history.Stream{Partitions: 8, RandomPadding: 2000}
				healthy := *f
				healthy.topic = "healthy-" + f.topic
				f.createSourceWithStream(stream, initialCount)
				healthy.createSourceWithStream(stream, initialCount)
				beginOutage := prepareOutage(f)
				relay := f.startRelay(settings{"source.topics": f.topic + "," + healthy.topic, "memory_limit": "96MiB"})
				f.waitForZeroLag()

				endOutage := beginOutage()
				f.produce(stream.Records(initialCount, recordCount))
				relay.waitForOutput(logevent.PartitionsHeld)
				healthy.produce(stream.Records(initialCount, recordCount))
				healthy.waitForZeroLag()
				relay.waitForResponse("/readyz", http.StatusServiceUnavailable,
					logevent.HeldPartitionList+f.topic+"[0-7]")
				relay.waitForResponse("/healthz", http.StatusOK, "")
				f.assertArrived(f.topic, initialCount)

				endOutage()
				f.waitForZeroLag()
				f.assertExactCopy(stream.NewVerifier(recordCount, nil))
				healthy.assertExactCopy(stream.NewVerifier(recordCount, nil))
			})
		})
	}
}
