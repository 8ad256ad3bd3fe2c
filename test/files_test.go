package test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// limitFileSize sets RLIMIT_FSIZE, which has the same effect as a full disk: a write is partial, and then fails.
func (f *fixture) limitFileSize(relay process, maxBytes string) {
	setter, err := kafkatest.StartProcess(nil, "prlimit", "--pid", fmt.Sprint(relay.PID()), "--fsize="+maxBytes+":")
	f.requireNoError(err)
	process{setter, f}.assertExitCode(0)
}

func TestFullDiskIsAnOutage(t *testing.T) {
	f := newFixture(t, "franz")
	kafkatest.RequirePrograms(t, "prlimit")
	root := f.TempDir()
	f.useDestinations("", "{logs: {file: {root: %q, name: '{header.dist}.log'}}}", root)
	f.createTopic(f.source, f.topic, 4, nil)
	relay := f.startRelay(settings{"on_error": "skip"})
	f.produce(generateNumberedRecords(0, 300, "rare", "common", "common"))
	f.waitForZeroLag()
	f.limitFileSize(relay, "200000")
	f.produce(generateNumberedRecords(300, 9000, "rare", "common", "common"))
	relay.waitForResponse("/readyz", http.StatusServiceUnavailable, syscall.EFBIG.Error())
	f.limitFileSize(relay, "unlimited")
	f.waitForZeroLag()
	duplicateCount := f.assertLines(
		"rare",
		f.readLines(root, "rare.log"),
		9000,
		true,
		func(id int) bool { return id%3 == 0 },
	) +
		f.assertLines(
			"common",
			f.readLines(root, "common.log"),
			9000,
			true,
			func(id int) bool { return id%3 > 0 },
		)
	if duplicateCount > 0 {
		f.Errorf("the retries duplicated %d lines", duplicateCount)
	}
}

func TestRolledFilesSurviveAFullDiskAndSIGKILL(t *testing.T) {
	f := newFixture(t, "franz")
	kafkatest.RequirePrograms(t, "prlimit", "gzip")
	root := f.TempDir()
	assertCompleteFiles := func(recordCount int) {
		f.Helper()
		paths, _ := filepath.Glob(filepath.Join(root, "all-*.log.gz"))
		text, err := exec.CommandContext(f.Context(), "gzip", append([]string{"-dc"}, paths...)...).Output()
		f.requireNoError(err)
		f.assertLines(
			"the complete files",
			strings.Fields(string(text)),
			recordCount,
			true,
			func(int) bool { return true },
		)
	}
	f.useDestinations("", "{logs: {file: {root: %q, name: all.log, compression: gzip}}}", root)
	f.createTopic(f.source, f.topic, 4, nil)
	f.produce(generateNumberedRecords(0, 300, "any"))
	f.relayToEnd(nil)
	assertCompleteFiles(300)

	relay := f.startRelay(nil)
	f.limitFileSize(relay, "20")
	f.produce(generateNumberedRecords(300, 900, "any"))
	relay.waitForLine(syscall.EFBIG.Error())
	f.limitFileSize(relay, "unlimited")
	f.waitForZeroLag()
	relay.Kill()
	assertCompleteFiles(300)

	f.startRelay(nil).waitForLine(logevent.FilesRecovered) // with no record to relay
	assertCompleteFiles(900)
}

func TestPathsOutsideTheRootAreBadRecords(t *testing.T) {
	f := newFixture(t, "confluent")
	parent := f.TempDir()
	root := filepath.Join(parent, "root")
	f.useDestinations("", "{logs: {file: {root: %q, name: '{header.dist}.log'}}}", root)
	f.createTopic(f.source, f.topic, 4, nil)
	f.produce(generateNumberedRecords(0, 100, "good", "../up", parent+"/absolute", "link/through", "good"))
	f.settings["dead_letter.topic"] = f.topic + ".dead"
	f.settings["dead_letter.cluster"] = "source"
	f.startRelay(nil, "check", "--connect").assertExitCode(1).waitForLine("file.root", syscall.ENOENT.Error())
	f.requireNoError(os.Mkdir(root, 0o700))
	f.requireNoError(os.Symlink(parent, filepath.Join(root, "link")))
	f.relayToEnd(nil)
	duplicateCount := f.assertLines(
		"good",
		f.readLines(root, "good.log"),
		100,
		true,
		func(id int) bool { return id%5 == 0 || id%5 == 4 },
	) +
		f.assertLines(
			"the dead letters",
			f.consumeValues(f.source, f.topic+".dead"),
			100,
			true,
			func(id int) bool { return id%5 != 0 && id%5 != 4 },
		)
	siblings, _ := os.ReadDir(parent)
	if len(siblings) != 1 || duplicateCount > 0 {
		f.Errorf("%d records are duplicated, and the root's parent directory contains %v", duplicateCount, siblings)
	}
}
