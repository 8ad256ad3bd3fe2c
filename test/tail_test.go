package test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/tail"
)

// tailedFiles are log files, and the lines that have been appended to each path.
type tailedFiles struct {
	*fixture
	directory   string
	linesByPath map[string][]string
	lineCount   int
}

// useTailedFiles replaces the source with the files *.log of a new directory.
func (f *fixture) useTailedFiles() *tailedFiles {
	directory := f.TempDir()
	delete(f.settings, "source.brokers")
	delete(f.settings, "source.topics")
	f.settings["source.files.paths"] = filepath.Join(directory, "*.log")
	f.settings["source.files.position_file"] = filepath.Join(directory, "positions.json")
	f.settings["source.files.poll_interval"] = "20ms"
	f.settings["source.files.rotate_wait"] = "100ms"
	f.settings["destination.topic"] = f.topic
	return &tailedFiles{fixture: f, directory: directory, linesByPath: make(map[string][]string)}
}

func (f *tailedFiles) appendLines(name string, lines ...string) {
	path := filepath.Join(f.directory, name)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	f.requireNoError(err)
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	f.requireNoError(errors.Join(err, file.Close()))
	f.linesByPath[path] = append(f.linesByPath[path], lines...)
	f.lineCount += len(lines)
}

func (f *tailedFiles) appendEvents(name string, count int) {
	lines := make([]string, count)
	for index := range lines {
		lines[index] = fmt.Sprintf(`{"id":%d}`, f.lineCount+index)
	}
	f.appendLines(name, lines...)
}

// assertOrderedCopy expects the lines of each path once, in order and in one partition. It returns those partitions.
func (f *tailedFiles) assertOrderedCopy() (partitions []int32) {
	f.Helper()
	actual := make(map[string][]string)
	partitionsByPath := make(map[string]int32)
	for _, record := range f.consumeDestination(f.topic) {
		if len(record.Headers) != 1 || record.Headers[0].Key != tail.PathHeader || record.Key != nil {
			f.Fatalf("a record has the key %q and the headers %v", record.Key, record.Headers)
		}
		path := string(record.Headers[0].Value)
		if partition, found := partitionsByPath[path]; found && partition != record.Partition {
			f.Fatalf("%s is in the partitions %d and %d", path, partition, record.Partition)
		}
		partitionsByPath[path] = record.Partition
		actual[path] = append(actual[path], string(record.Value))
	}
	for path, expected := range f.linesByPath {
		if !slices.Equal(actual[path], expected) {
			f.Errorf("%s has %d lines at the destination, expected %d in order", path, len(actual[path]), len(expected))
		}
		partitions = append(partitions, partitionsByPath[path])
	}
	return slices.Compact(slices.Sorted(slices.Values(partitions)))
}

func TestTailedFilesKeepTheirOrderThroughAPauseAReloadAndARotation(t *testing.T) {
	f := newFixture(t, "franz").useTailedFiles()
	const partitionCount, fileCount = 4, 20
	f.settings["destination.new_topics.partitions"] = fmt.Sprint(partitionCount)
	f.settings["on_error"] = "pause"
	settingsFile := f.createTempFile("transforms: [{mask: 'secret?'}]")
	relay := f.startRelay(nil, "--config", settingsFile).waitForOutput(logevent.NoSourceFiles)
	relay.waitForReadiness()

	const badLine = "not JSON"
	f.appendLines("paused.log", badLine)
	for index := range fileCount {
		f.appendEvents(fmt.Sprint(index, ".log"), 500)
	}
	f.waitForRecords(f.topic, f.lineCount-1)
	f.waitUntil("only the paused file has lag", func() bool {
		sum := relay.scrapeMetrics()
		return sum("paused_partitions") == 1 && sum("lag_bytes") == float64(len(badLine)+1)
	})

	relay.waitForResponse("/readyz", http.StatusOK, "paused.log")

	f.appendEvents("paused.log", 100)
	f.writeFile(settingsFile, "transforms: []")
	relay.Signal(syscall.SIGHUP)
	f.waitForRecords(f.topic, f.lineCount)

	f.appendEvents("0.log", 5000)
	rotated := filepath.Join(f.directory, "0.log")
	f.requireNoError(os.Rename(rotated, rotated+".1"))
	f.appendEvents("0.log", 100)
	f.waitForRecords(f.topic, f.lineCount)
	f.waitUntil(
		"the rotated file is finished",
		func() bool { return relay.scrapeMetrics()("partitions") == fileCount+1 },
	)
	relay.waitForResponse("/stats", http.StatusOK, rotated)
	relay.stopGracefully()
	relay.assertOutputLacks(logevent.ConfigDrift, logevent.SourceRecordsDeleted)

	f.appendEvents("1.log", 100)
	f.relayToEnd(settings{"client": "confluent"}).assertTotal("records_written", 100)
	endOffsets, err := f.destination.ListEndOffsets(f.newContext(), f.topic)
	f.requireNoError(err)
	usedPartitions := f.assertOrderedCopy()
	if len(endOffsets) != partitionCount || len(usedPartitions) < 2 {
		f.Errorf("the files use the partitions %v of %d", usedPartitions, len(endOffsets))
	}
}

func TestBadLinesAreDeadLetteredAndReplayedWithoutTheirFiles(t *testing.T) {
	f := newFixture(t, "franz").useTailedFiles()
	f.settings["dead_letter.topic"] = f.topic + ".dead"
	f.settings["source.files.max_record_size"] = "1KiB"
	f.appendEvents("a.log", 10)
	f.appendLines("a.log", "not JSON")
	oversize := f.writeFile(filepath.Join(f.directory, "oversize.log"), strings.Repeat("x", 2000)+"\n")
	f.runCheckConnect().assertExitCode(0).waitForLine(f.topic, topicMissing)
	f.relayToEnd(settings{"transforms": "[{mask: 'secret?'}]"}).
		assertTotal("records_dead_lettered", 2).
		waitForLine(logevent.BadRecordsDeadLettered, oversize)

	// A created topic has the broker's partition count and retention, whatever the number of files.
	configs, err := f.destination.Admin.DescribeTopicConfigs(f.newContext(), f.topic)
	f.requireNoError(err)
	inheritsRetention := slices.ContainsFunc(configs[0].Configs, func(entry kadm.Config) bool {
		return entry.Key == "retention.ms" && entry.Source != kmsg.ConfigSourceDynamicTopicConfig
	})
	endOffsets, err := f.destination.ListEndOffsets(f.newContext(), f.topic)
	f.requireNoError(err)
	if !inheritsRetention || len(endOffsets) != 1 {
		f.Errorf(
			"the created topic has %d partitions; it inherits retention.ms: %t",
			len(endOffsets),
			inheritsRetention,
		)
	}

	f.requireNoError(os.RemoveAll(f.directory))
	f.startRelay(nil, "dead-letters", "list").assertExitCode(0).waitForOutput("max_record_size", "step 1 (mask)")
	f.startRelay(nil, "replay").assertExitCode(1).assertCounts(1, 0, 1) // a truncated line is never delivered
	f.assertOrderedCopy()
}
