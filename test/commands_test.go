package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/command/preview"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
)

func (f *fixture) fetchLagReport() (report lag.Report) {
	f.Helper()
	f.startRelay(nil, "lag", "--json").assertExitCode(0).decodeJSONOutput(&report)
	return report
}

func TestLagNamesTheOwnersUnderEachGuaranteeAndProtocol(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		for _, protocol := range []string{"classic", "consumer"} {
			t.Run(guarantee+"/"+protocol, func(t *testing.T) {
				f := newFixture(t, "franz")
				if guarantee == "exactly_once" {
					f.enableExactlyOnce()
				}
				f.settings["source.group_protocol"] = protocol
				f.createSourceWithStream(history.Stream{Partitions: 2}, 10)
				report := f.fetchLagReport()
				if report.Lag != 10 || len(report.Members) > 0 || report.Partitions[0].State != lag.StateNoCommit {
					f.Errorf("before the start, report = %+v", report)
				}
				relay := f.startRelay(nil)
				f.waitForRecords(f.topic, 10)
				f.waitUntil("lag shows an owner and no lag for each partition", func() bool {
					report = f.fetchLagReport()
					return report.Lag == 0 && !report.IsRebalancing &&
						!slices.ContainsFunc(report.Partitions, func(p lag.Partition) bool { return p.Owner == nil })
				})
				if report.Members[0].ClientID != "kafka-relay" || report.Members[0].Host != "127.0.0.1" {
					f.Errorf("members = %+v", report.Members)
				}
				relay.stopGracefully()
			})
		}
	}
}

func TestInspectingBadRecordsAndReplayingSome(t *testing.T) {
	runPerClient(t, func(f *fixture) {
		f.createSourceWithValues([]byte("deleted"), []byte("{}"), []byte("text"), []byte("{ }")) // offsets 0 to 3
		f.deleteRecordsBefore(f.source, f.topic, 1)
		f.beginTransaction(f.source, f.topic, kgo.StringRecord("aborted"))(kgo.TryAbort) // 4, and a marker at 5
		f.settings["transforms"] = "[{mask: email}]"
		relay := f.startRelay(settings{"on_error": "pause"})
		f.waitUntil("lag shows the pause", func() bool {
			partition := f.fetchLagReport().Partitions[0]
			return partition.State == lag.StatePaused && *partition.Committed == 1 && *partition.Lag == 5
		})
		relay.stopGracefully()
		f.settings["dead_letter.topic"] = f.topic + ".dead"
		f.relayToEnd(nil)

		allow := f.denyOperation(f.source, (*kadm.ACLBuilder).Groups, kadm.OpAll)
		for offset, expected := range map[int]string{
			0: preview.ErrDeleted.Error(), 2: "step 1 (mask)", 4: preview.ErrAborted.Error(),
			5: preview.ErrMarker.Error(), 6: preview.ErrPastEnd.Error(),
		} {
			location := fmt.Sprintf("%s/0/%d", f.topic, offset)
			f.startRelay(nil, "preview", "--at", location).assertExitCode(1).waitForOutput(expected)
		}
		allow()

		fixed := settings{"transforms": "[]"}
		f.startRelay(fixed, "replay", "--reason", "JSON").assertExitCode(0).assertAllCounts([][]int{{1, 0, 0}, {2}})
		var counts deadletters.Counts
		f.startRelay(nil, "dead-letters", "list", "--json").assertExitCode(0).decodeJSONOutput(&counts)
		if counts != (deadletters.Counts{Pending: 2, Replayed: 1}) {
			f.Errorf("counts = %+v, expected 2 pending and 1 replayed", counts)
		}
		f.startRelay(fixed, "replay").assertExitCode(0).assertAllCounts([][]int{{2, 0, 0}})
		f.assertValues(f.topic, []byte("text"), []byte("{}"), []byte("{ }"))
	})
}
