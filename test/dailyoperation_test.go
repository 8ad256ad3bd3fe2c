package test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	fleetPartitionCount = 6
	clearEmail          = "someone@mail.example"
	clearPhone          = "+15550100"
)

// fleet is three relays that share a settings file, with a source under constant load.
type fleet struct {
	*fixture
	relays                   []process
	settingsPath, secretPath string
	reloadCount              int
	badID                    atomic.Int64 // of the record that is not JSON, or -1
	isBadRecordDue           atomic.Bool
}

// TestDailyOperationOfThreeReplicas follows the recipes in docs/operations.md.
func TestDailyOperationOfThreeReplicas(t *testing.T) {
	t.Parallel()
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		t.Run(guarantee, func(t *testing.T) {
			f := &fleet{fixture: newFixture(t, "auto")}
			f.settings["guarantee"] = guarantee
			f.settings["destination.producers"] = "1"
			stopFeeding := f.startUnderLoad()
			revocationCount := f.sumMetric(`rebalances_total{event="revoked`)
			fingerprints := []string{f.readFingerprint()}

			location := f.injectBadRecord()
			f.startRelay(nil, "preview", "--at", location).
				assertExitCode(1).waitForOutput("not JSON")
			skip := "skip_records: [" + location + "]\n"
			f.reloadSettings("email", skip)
			f.waitForProgress(0, 1, 2, 3, 4, 5)

			f.reloadSettings("email, phone", skip)
			f.runCheckConnect().assertExitCode(0)
			fingerprints = append(fingerprints, f.readFingerprint())
			f.waitForProgress(0, 1, 2, 3, 4, 5)

			f.reloadSettings("email, phone", skip+"topics: [{match: "+f.topic+", paused: true}]\n")
			f.waitUntil("the topic is paused, and has lag", func() bool {
				return f.sumMetric("paused_partitions") == fleetPartitionCount && f.sumMetric("owned_lag_records") > 100
			})
			f.writeFile(f.secretPath, canary+"-second")
			f.waitForFleetReload()
			fingerprints = append(fingerprints, f.readFingerprint())
			rotationOffsets := f.fetchCommitted() // the previous relays committed them before they stopped
			f.reloadSettings("email, phone", skip)
			f.waitForProgress(0, 1, 2, 3, 4, 5)

			if len(slices.Compact(fingerprints)) != 3 || f.sumMetric("paused_partitions") != 0 ||
				f.sumMetric(`rebalances_total{event="revoked`) != revocationCount {
				f.Errorf("fingerprints = %q; or a partition is still paused, or was revoked", fingerprints)
			}
			recordCount := stopFeeding()
			f.waitForZeroLag()
			for _, relay := range f.relays {
				relay.Signal(syscall.SIGTERM)
			}
			for _, relay := range f.relays {
				relay.assertExitCode(0)
			}
			f.assertOutputs(recordCount, rotationOffsets)

			resend := settings{"source.group": f.topic + "-resend", "source.start": "-1h", "source.until": "now"}
			f.startRelay(resend).assertExitCode(0).assertTotal("records_written", recordCount-1)
		})
	}
}

func (f *fleet) startUnderLoad() (stopFeeding func() int) {
	f.secrets = func() []string { return []string{canary} }
	f.secretPath = f.createTempFile(canary + "-first")
	f.settingsPath = f.createTempFile(f.formatSettings("email", ""))
	f.settings["config"] = f.settingsPath
	f.badID.Store(-1)
	f.createTopic(f.source, f.topic, fleetPartitionCount, nil)
	for range 3 {
		f.relays = append(f.relays, f.startRelay(nil))
	}
	waitForEqualShares(f.relays, fleetPartitionCount)
	stopFeeding = f.startFeedingRecords(f.createRecord)
	f.waitForProgress(0, 1, 2, 3, 4, 5)
	return stopFeeding
}

func (f *fleet) formatSettings(maskedFields, extra string) string {
	const format = "%son_error: pause\ntransforms:\n  - hash: {fields: user, secret_file: %s}\n  - mask: [%s]\n"
	return fmt.Sprintf(format, extra, f.secretPath, maskedFields)
}

// createRecord puts record id at offset id / fleetPartitionCount of its partition.
func (f *fleet) createRecord(id int) *kgo.Record {
	partition := int32(id % fleetPartitionCount)
	value := fmt.Appendf(nil, `{"id":%d,"user":"u","email":%q,"phone":%q}`, id, clearEmail, clearPhone)
	if partition == 0 && f.isBadRecordDue.Swap(false) {
		f.badID.Store(int64(id))
		value = []byte("not JSON")
	}
	return &kgo.Record{Partition: partition, Value: value}
}

// injectBadRecord returns its location, once partition 0 has paused there and the others have continued.
func (f *fleet) injectBadRecord() (location string) {
	f.isBadRecordDue.Store(true)
	f.waitUntil("a partition is paused", func() bool { return f.sumMetric("paused_partitions") == 1 })
	offset := f.badID.Load() / fleetPartitionCount
	location = fmt.Sprintf("%s/0/%d", f.topic, offset)
	f.waitUntil("a ready relay names the record", func() bool {
		return slices.ContainsFunc(f.relays, func(relay process) bool {
			code, body := relay.fetchPath("/readyz")
			return code == http.StatusOK && strings.Contains(body, location)
		})
	})
	f.waitUntil("the records before it are committed", func() bool { return f.fetchCommitted()[0] == offset })
	f.waitForProgress(1, 2, 3, 4, 5)
	if f.fetchCommitted()[0] != offset {
		f.Fatalf("partition 0 has passed offset %d", offset)
	}
	return location
}

// waitForProgress waits until the group has committed records of partitions that are not in the source yet.
func (f *fleet) waitForProgress(partitions ...int32) {
	f.Helper()
	ends, err := f.source.ListEndOffsets(f.Context(), f.topic)
	f.requireNoError(err)
	f.waitUntil(fmt.Sprint("records flow in partitions ", partitions), func() bool {
		committed := f.fetchCommitted()
		return !slices.ContainsFunc(partitions, func(index int32) bool { return committed[index] <= ends[index] })
	})
}

func (f *fleet) reloadSettings(maskedFields, extra string) {
	f.Helper()
	f.writeFile(f.settingsPath, f.formatSettings(maskedFields, extra))
	f.waitForFleetReload()
}

func (f *fleet) waitForFleetReload() {
	f.Helper()
	f.reloadCount++
	for _, relay := range f.relays {
		relay.waitForReloads(f.reloadCount)
	}
}

func (f *fleet) sumMetric(prefix string) (sum float64) {
	f.Helper()
	for _, relay := range f.relays {
		sum += relay.scrapeMetrics()(prefix)
	}
	return sum
}

// readFingerprint returns the fingerprint that check prints, which each relay must export and have logged.
func (f *fleet) readFingerprint() string {
	f.Helper()
	output := f.startRelay(nil, "check").assertExitCode(0).Output()
	fingerprint := regexp.MustCompile(`(?i)fingerprint.* ([0-9a-f]{12})\b`).FindStringSubmatch(output)[1]
	for _, relay := range f.relays {
		relay.waitForResponse("/metrics", http.StatusOK, `fingerprint="`+fingerprint+`"`)
		relay.waitForOutput(logevent.RelayStarting, fingerprint)
	}
	return fingerprint
}

// assertOutputs checks that each partition has each of its records once and in order, except for the bad one, that the
// phone is masked from some offset on, and that the hash changes at rotationOffsets.
func (f *fleet) assertOutputs(recordCount int, rotationOffsets map[int32]int64) {
	type version struct {
		isPhoneMasked, isRotated bool
		hash                     string
	}
	ids := make(map[int32][]int)
	versions := make(map[int32][]version)
	for _, record := range f.consumeDestination(f.topic) {
		var value struct {
			ID                 int
			User, Email, Phone string
		}
		f.requireNoError(json.Unmarshal(record.Value, &value))
		if value.Email == clearEmail {
			f.Fatalf("record %d is not masked", value.ID)
		}
		isRotated := int64(value.ID/fleetPartitionCount) >= rotationOffsets[record.Partition]
		current := version{value.Phone != clearPhone, isRotated, value.User}
		ids[record.Partition] = append(ids[record.Partition], value.ID)
		versions[record.Partition] = append(versions[record.Partition], current)
	}
	firstHash := versions[0][0].hash
	lastHash := versions[0][len(versions[0])-1].hash
	expectedVersions := []version{{false, false, firstHash}, {true, false, firstHash}, {true, true, lastHash}}
	for partition := range int32(fleetPartitionCount) {
		var expectedIDs []int
		for id := int(partition); id < recordCount; id += fleetPartitionCount {
			if int64(id) != f.badID.Load() {
				expectedIDs = append(expectedIDs, id)
			}
		}
		if !slices.Equal(ids[partition], expectedIDs) {
			f.Errorf(
				"partition %d has %d records, expected %d in order",
				partition,
				len(ids[partition]),
				len(expectedIDs),
			)
		}
		actualVersions := slices.Compact(versions[partition])
		if !slices.Equal(actualVersions, expectedVersions) || firstHash == lastHash {
			f.Errorf("partition %d has the versions %+v", partition, actualVersions)
		}
	}
}
