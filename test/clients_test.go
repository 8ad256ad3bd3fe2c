package test

import (
	"maps"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// A rolling upgrade or rollback puts both libraries in one group, and each must accept the other's assignments.
func TestChangingTheClientInARollingRestartDuplicatesNothing(t *testing.T) {
	t.Parallel()
	for name, extra := range map[string]settings{
		"classic":      {},
		"consumer":     {"source.group_protocol": "consumer"},
		"exactly_once": {"guarantee": "exactly_once", "destination.producers": "1"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "confluent")
			maps.Copy(f.settings, extra)
			f.extendSessionTimeout()
			stream := f.createSourceWithStream(history.Stream{Partitions: 6}, 0)
			stopFeeding := f.startFeeding(stream)
			previous := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
			for _, client := range []string{"", "confluent"} {
				f.settings["client"] = client
				next := f.startRelay(nil).waitForOutput(logevent.PartitionsAssigned)
				f.waitForRecords(f.topic, f.countArrived(f.topic)+500)
				previous.stopGracefully()
				previous = next
			}
			written := stopFeeding()
			f.waitForZeroLag()
			previous.stopGracefully()
			f.assertExactCopy(stream.NewVerifier(written, nil))
		})
	}
}

// assertClient checks the library that the start log line names.
func (p process) assertClient(expected string) {
	p.fixture.Helper()
	p.waitForLine(`"msg":"`+logevent.RelayStarted+`"`, `"client":"`+expected+`"`)
}
