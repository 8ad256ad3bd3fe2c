package test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkarelay/kafka-relay/internal/command/failover"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/drill"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func TestRunbookFailsOverAndBackWithoutMissingARecord(t *testing.T) {
	r := newRunbook(newSerialFixture(t, "auto")) // its traffic and its JVMs would slow every test beside it
	d := r.drill

	r.checkConnections("kafka-relay check --connect --config to-standby.yaml")
	original := r.startCommand("kafka-relay --config to-standby.yaml")
	r.requireNoError(d.WarmUp(r.Context(), 200))
	r.requireNoError(d.StopIdleGroup(r.Context()))
	r.waitForExactOffsets(d.Idle, d.Behind)
	replicatedOffsets, err := d.Primary.FetchGroupOffsets(r.newContext(), d.Idle.Name)
	r.requireNoError(err)
	r.requireNoError(d.CrashPrimary(r.Context()))

	r.assertReplicationTimes(r.runFailover("kafka-relay failover --config to-standby.yaml"))
	r.runFailover("kafka-relay failover --apply --config to-standby.yaml")
	original.waitForOutput(logevent.RelayFenced)
	r.requireNoError(d.StartApplications(r.Context(), d.Standby))
	expectedRereads := make(map[*drill.Group]int) // only of the groups that were consuming at the crash
	for _, group := range d.Groups {
		if group != d.Idle && group != d.Behind {
			expectedRereads[group] = group.CountReread()
		}
	}
	r.assertRereads("the failover", expectedRereads)

	// The original relay keeps running, and can reach the primary again.
	r.requireNoError(d.RestartPrimary(r.Context()))
	reverse := r.startCommand("kafka-relay --config to-primary.yaml").waitForOutput(logevent.UnreplicatedTail)
	r.requireNoError(d.StopApplications(r.Context()))
	r.waitForZeroLagReport(r.findCommand("kafka-relay lag --config to-primary.yaml"))
	r.waitForGroupSync(reverse)
	failback := r.runFailover("kafka-relay failover --apply --config to-primary.yaml").Failback
	reverse.waitForOutput(logevent.FencedRunEnded).stopGracefully()
	original.stopGracefully()
	resume := r.findCommand("RELAY_SOURCE_START=failover kafka-relay --config to-standby.yaml")
	resumed := resume.start()
	r.requireNoError(d.StartApplications(r.Context(), d.Primary))
	r.assertRereads("the failback", expectedRereads)

	// A second failover, without a crash, shows that the standby is ready again.
	r.requireNoError(d.StopApplications(r.Context()))
	r.waitForZeroLagReport(command{resume.fixture, []string{"lag"}})
	r.waitForGroupSync(resumed)
	resume.startRelay(nil, "failover", "--apply").assertExitCode(0)
	primaryLog, err := d.ReadLog(r.newContext(), d.Primary)
	r.requireNoError(err)
	copiedLog, err := d.ReadLog(r.newContext(), d.Standby)
	r.requireNoError(err)
	r.assertLogsConverged(primaryLog, copiedLog)
	r.assertReportedTail(failback.Unreplicated, primaryLog.Subtract(copiedLog), replicatedOffsets)
	finalLog, err := d.Finish(r.Context(), d.Standby)
	r.requireNoError(err)
	r.assertRereads("the second failover", expectedRereads)
	for _, group := range d.Groups {
		missedCount := group.CountMissed(finalLog)
		if missedCount > 0 {
			r.Errorf("group %s missed %d of %d records", group.Role, missedCount, len(finalLog))
		}
		r.Logf("group %s consumed %d records and reread %d", group.Role, group.CountConsumed(), group.CountReread())
	}
}

// runbook runs the commands of docs/disaster-recovery.md on the clusters of a drill.
type runbook struct {
	*fixture
	drill *drill.Drill
	// remainingLines are the page's lines after the latest command, without comments.
	remainingLines []string
}

func newRunbook(f *fixture) *runbook {
	d, err := drill.Start(f.Context(), f.topic, f.destination)
	f.requireNoError(err)
	f.Cleanup(d.Close)
	f.binary = shared.stockBinary
	r := &runbook{fixture: f, drill: d}
	for line := range strings.Lines(f.readFile("../docs/disaster-recovery.md")) {
		line, _, _ = strings.Cut(line, "#")
		r.remainingLines = append(r.remainingLines, strings.TrimSpace(line))
	}
	return r
}

// command is a command line, and a fixture with its settings.
type command struct {
	*fixture
	arguments []string
}

func (c command) start(flags ...string) process {
	return c.startRelay(nil, slices.Concat(c.arguments, flags)...)
}

// findCommand fails the test unless the page has line after the previous command. line must end in --config FILE.
func (r *runbook) findCommand(line string) command {
	r.Helper()
	index := slices.Index(r.remainingLines, line)
	if index < 0 {
		r.Fatalf("docs/disaster-recovery.md lacks %q after the previous command", line)
	}
	r.remainingLines = r.remainingLines[index+1:]
	variable, arguments, _ := strings.Cut(line, "kafka-relay ")
	arguments, file, _ := strings.Cut(arguments, "--config ")
	f := *r.fixture
	if name, value, found := strings.Cut(strings.TrimSpace(variable), "="); found {
		f.environment = settings{name: value}
	}
	source, destination := r.drill.Link.Address, r.drill.Standby.Address
	if file == "to-primary.yaml" {
		source, destination = destination, source
	}
	f.settings = settings{
		"config":               "../examples/disaster-recovery/" + file,
		"source.brokers":       source,
		"source.topic_pattern": r.drill.TopicPattern,
		"source.group":         r.topic + "." + file,
		// A static member replaces its predecessor from before the crash at once, instead of after its session.
		"source.instance_id":  "relay",
		"destination.brokers": destination,
		"sync.groups":         r.drill.GroupPattern,
		"sync.interval":       "2s",
		"http.address":        "127.0.0.1:0",
	}
	return command{&f, strings.Fields(arguments)}
}

func (r *runbook) startCommand(line string) process {
	r.Helper()
	return r.findCommand(line).start()
}

func (r *runbook) checkConnections(line string) {
	r.Helper()
	r.findCommand(line).runCheckConnect().assertExitCode(0)
}

func (r *runbook) runFailover(line string) (report failover.Report) {
	r.Helper()
	r.findCommand(line).start("--json").assertExitCode(0).decodeJSONOutput(&report)
	return report
}

// waitForExactOffsets stands for one idle sync.interval, which a slow machine can exceed. The standby's offsets begin
// at 0, so a group's exact offsets add up to the number of records that it has consumed.
func (r *runbook) waitForExactOffsets(groups ...*drill.Group) {
	r.Helper()
	for _, group := range groups {
		r.waitUntil("group "+group.Role+" is synced", func() bool {
			committed, _ := r.drill.Standby.FetchGroupOffsets(r.Context(), group.Name)
			sum := 0
			for _, offset := range committed.Sorted() {
				sum += int(offset.At)
			}
			return sum >= group.CountConsumed()
		})
	}
}

func (r *runbook) waitForZeroLagReport(lagCommand command) {
	r.Helper()
	r.waitUntil("lag reports 0", func() bool {
		run := lagCommand.start("--json")
		code, err := run.Wait(r.newContext())
		r.requireNoError(err)
		var report lag.Report
		if code == 0 {
			run.decodeJSONOutput(&report)
		}
		return code == 0 && report.Lag == 0
	})
}

// waitForGroupSync waits until relay has synced offsets of every group that it fetched after this call.
func (r *runbook) waitForGroupSync(relay process) {
	r.Helper()
	startTime := time.Now()
	r.waitUntil("every group is synced", func() bool {
		var stats struct {
			Groups []struct {
				State status.GroupState
				Age   float64 `json:"age_seconds"`
			} `json:"synced_groups"`
		}
		maxAge := time.Since(startTime).Seconds()
		_, body := relay.fetchPath("/stats")
		r.requireNoError(json.Unmarshal([]byte(body), &stats))
		syncedCount := 0
		for _, group := range stats.Groups {
			if group.State == status.GroupSynced && group.Age < maxAge {
				syncedCount++
			}
		}
		return syncedCount == len(r.drill.Groups)
	})
}

func (r *runbook) assertReplicationTimes(report failover.Report) {
	r.Helper()
	lacksTime := func(topic failover.Topic) bool { return topic.LastRecordTime == nil }
	if len(report.Topics) != drill.TopicCount || slices.ContainsFunc(report.Topics, lacksTime) {
		r.Errorf("failover reports %+v, expected the time of the last record of each topic", report.Topics)
	}
}

func (r *runbook) assertRereads(event string, expected map[*drill.Group]int) {
	r.Helper()
	for _, group := range r.drill.Groups {
		actual := group.CountReread()
		if actual != expected[group] {
			r.Errorf(
				"after %s, group %s has reread %d records, expected %d",
				event,
				group.Role,
				actual,
				expected[group],
			)
		}
	}
}

// assertLogsConverged checks that the primary has each record of the standby once, and that no key has reverted.
func (r *runbook) assertLogsConverged(primary, standby drill.Log) {
	r.Helper()
	tail := primary.Subtract(standby)
	uncopiedCount := len(standby.Subtract(primary))
	if uncopiedCount > 0 || len(primary) != len(standby)+len(tail) {
		r.Errorf("the primary has %d records, of which the standby lacks %d; the standby has %d, "+
			"of which the primary lacks %d", len(primary), len(tail), len(standby), uncopiedCount)
	}
	revertCounts := [2]int{primary.CountReverts(), standby.CountReverts()}
	if revertCounts != [2]int{} {
		r.Errorf("%v records revert a key on the primary and on the standby", revertCounts)
	}
}

// assertReportedTail checks that reported covers tail. A range begins early if the relay could not store its last
// progress within its lease, as on a slow machine, but never below the replicated offsets that it had stored before.
func (r *runbook) assertReportedTail(reported []syncstate.Tail, tail drill.Log, replicated kadm.OffsetResponses) {
	r.Helper()
	actual := make(map[drill.TopicPartition]syncstate.Tail)
	for _, record := range tail {
		offsets, found := actual[record.TopicPartition]
		if !found {
			offsets.FirstOffset = record.Offset
		}
		offsets.EndOffset = record.Offset + 1
		actual[record.TopicPartition] = offsets
	}
	if len(actual) != drill.PartitionCount || len(reported) != len(actual) {
		r.Fatalf("%d partitions have a tail and %d are reported, expected %d",
			len(actual), len(reported), drill.PartitionCount)
	}
	var reportedCount int64
	for _, entry := range reported {
		offsets := actual[drill.TopicPartition{Topic: entry.Topic, Partition: entry.Partition}]
		minOffset := replicated[entry.Topic][entry.Partition].At
		if entry.FirstOffset < minOffset || entry.FirstOffset > offsets.FirstOffset ||
			entry.EndOffset != offsets.EndOffset {
			r.Errorf("the reported tail is %+v, expected [%d, %d)", entry, offsets.FirstOffset, offsets.EndOffset)
		}
		reportedCount += entry.EndOffset - entry.FirstOffset
	}
	r.Logf("the tail has %d records, and its reported ranges have %d", len(tail), reportedCount)
}
