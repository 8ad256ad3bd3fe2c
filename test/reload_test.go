package test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// waitForReloads waits until the relay has applied count reloads, and fails if it is not ready meanwhile.
func (p process) waitForReloads(count int) {
	p.fixture.Helper()
	p.fixture.waitUntil(fmt.Sprint("reload ", count, " is applied"), func() bool {
		metric := p.scrapeMetrics()
		if metric("ready") == 0 && metric("stuck") == 0 { // a slow broker can make it stuck
			p.fixture.Fatal("the relay is not ready during a reload")
		}
		return len(findLines(p.Output(), logevent.ReloadApplied)) >= count
	})
}

// waitForEqualShares waits until the relays have divided partitionCount partitions equally.
func waitForEqualShares(relays []process, partitionCount int) {
	relays[0].fixture.Helper()
	relays[0].fixture.waitUntil("the group is balanced", func() bool {
		for _, relay := range relays {
			if int(relay.scrapeMetrics()("partitions"))*len(relays) != partitionCount {
				return false
			}
		}
		return true
	})
	for _, relay := range relays {
		relay.waitForReadiness()
	}
}

func TestReloadsLoseAndDuplicateNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ client, guarantee, protocol, instanceID string }{
		{"confluent", "at_least_once", "classic", "static"},
		{"franz", "at_least_once", "consumer", ""},
		{"confluent", "exactly_once", "consumer", ""},
		{"franz", "exactly_once", "classic", "static"},
	} {
		t.Run(test.client+"/"+test.guarantee, func(t *testing.T) {
			f := newFixture(t, test.client)
			if test.guarantee == "exactly_once" {
				f.enableExactlyOnceWithoutAborts()
			}
			f.settings["source.group_protocol"] = test.protocol
			f.settings["source.instance_id"] = test.instanceID
			f.extendSessionTimeout() // a member that has lost its partitions is not ready
			delete(f.settings, "source.topics")
			stream := f.createSourceWithStream(history.Stream{Partitions: 4}, 0)
			path := filepath.Join(f.TempDir(), "relay.yaml")
			writeSettings := func(topics, text string) { f.writeFile(path, "source.topics: "+topics+"\n"+text) }
			writeSettings(f.topic, "")
			relay := f.startRelay(nil, "--config", path)
			relay.waitForReadiness()
			stopFeeding := f.startFeeding(stream)
			f.waitForRecords(f.topic, 1)
			waitForProgress := func() { f.waitForRecords(f.topic, f.countArrived(f.topic)+100) }

			writeSettings(f.topic, "destination: {topic: missing-"+f.topic+", create_topics: false}")
			relay.waitForResponse("/readyz", http.StatusOK, "missing-"+f.topic)
			if relay.scrapeMetrics()(`settings_outdated{state="failed`) != 1 {
				f.Error("the metrics do not show the failed reload")
			}
			writeSettings(f.topic, "transforms: [jitter]")
			relay.waitForReloads(1)
			waitForProgress()
			relay.Signal(syscall.SIGHUP)
			relay.waitForOutput(logevent.ReloadUnchanged)
			if relay.scrapeMetrics()("settings_outdated") != 0 {
				f.Error("the corrected file has not cleared the failure")
			}

			f.createTopic(f.source, f.topic+"-added", 1, nil)
			bothTopics := f.topic + ", " + f.topic + "-added"
			for index, topics := range []string{bothTopics, f.topic + "-added", bothTopics} {
				writeSettings(topics, "")
				relay.waitForReloads(2 + index)
				waitForEqualShares([]process{relay}, []int{5, 1, 5}[index])
			}
			waitForProgress()
			recordCount := stopFeeding()
			f.waitForZeroLag()
			relay.stopGracefully()
			relay.assertTotal("records_written", recordCount)
			f.assertExactCopy(stream.NewVerifier(recordCount, nil))
		})
	}
}
