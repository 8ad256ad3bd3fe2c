package reader_test

import (
	"errors"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

// Every ListOffsets request fails here, so a relay that stays ready has sent none.
func TestMonitorsListNoOffsetsWhileFetchesReportWatermarks(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination, func(f *relaytest.Fixture) {
		f.Source.Append(0, "a")
		f.Source.Append(1, "b")
		f.Start()
		f.WaitForCommit()
		f.Source.FetchedWatermarks.Store(&kafka.Watermarks{High: 1, LastStable: 1})
		for _, method := range []string{"ListHighWatermarks", "ListLastStableOffsets"} {
			f.Source.SetError(method, errors.New("injected"))
		}
		time.Sleep(time.Minute)
		reasons := f.Relay.Health().ReadinessErrors()
		if len(reasons) > 0 {
			f.Fatalf("the idle relay is not ready: %v", reasons)
		}

		f.Source.FetchedWatermarks.Store(&kafka.Watermarks{High: 9, LastStable: 4})
		f.WaitUntil("the lag follows the watermarks", func() bool {
			partition := f.Relay.Stats().Partitions[0]
			return partition.Lag == 8 && partition.UnstableLag == 5
		})

		f.Source.FetchedWatermarks.Store(&kafka.Watermarks{High: 1, LastStable: 1})
		time.Sleep(time.Minute)
		f.Source.FetchedWatermarks.Store(nil)
		f.WaitUntil("a failed request is reported", func() bool { return len(f.Relay.Health().StuckReasons) > 0 })
	})
}
