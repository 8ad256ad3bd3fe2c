package cli_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/transform"
)

// logDirectory is the working directory of a relay from in/*.log to out/files.log.
type logDirectory struct{ *testing.T }

func newLogDirectory(t *testing.T) logDirectory {
	t.Helper()
	t.Chdir(t.TempDir())
	kafkatest.RequireNoError(t, errors.Join(os.Mkdir("in", 0o700), os.Mkdir("out", 0o700)))
	t.Setenv("RELAY_SOURCE_FILES_PATHS", "in/*.log")
	t.Setenv("RELAY_SOURCE_FILES_POSITION_FILE", "state/positions.json")
	t.Setenv("RELAY_SOURCE_FILES_MAX_RECORD_SIZE", "1KiB")
	t.Setenv("RELAY_DESTINATIONS_DISK_FILE_ROOT", "out")
	t.Setenv("RELAY_STOP_AT_END", "true")
	t.Setenv("RELAY_HTTP_ADDRESS", "off")
	return logDirectory{t}
}

func (d logDirectory) appendText(name, text string) {
	d.Helper()
	file, err := os.OpenFile(filepath.Join("in", name), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	kafkatest.RequireNoError(d.T, err)
	_, err = file.WriteString(text)
	kafkatest.RequireNoError(d.T, errors.Join(err, file.Close()))
}

func (logDirectory) readOutput() string {
	text, _ := os.ReadFile("out/files.log")
	return string(text)
}

func (d logDirectory) assertOutput(expected string) {
	d.Helper()
	actual := d.readOutput()
	if actual != expected {
		d.Fatalf("the output is %.200q, expected %.200q", actual, expected)
	}
}

// assertOnlyFile checks the only partition that the lag command reports.
func (d logDirectory) assertOnlyFile(state lag.State, position, lagBytes int) {
	d.Helper()
	text := runCommand(d.T, 0, "lag", "--json")
	report := decodeJSON[lag.Report](d.T, text)
	if len(report.Partitions) != 1 || report.Unit != lag.UnitBytes || report.Lag != int64(lagBytes) ||
		report.Partitions[0].State != state || *report.Partitions[0].Committed != int64(position) {
		d.Fatalf("expected one file in state %s at %d with a lag of %d bytes:\n%s", state, position, lagBytes, text)
	}
}

// startRelay runs a relay without stop_at_end, until stop is called or the test ends.
func (d logDirectory) startRelay(plugins ...cli.Plugin) (stop func()) {
	d.Setenv("RELAY_STOP_AT_END", "")
	ctx, cancel := context.WithCancel(d.Context())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		var out outputRecorder
		code := cli.Execute(ctx, nil, nil, &out, &out, plugins...)
		if code != 0 {
			d.Errorf("the relay exited %d:\n%s", code, &out.text)
		}
	}()
	stop = func() {
		cancel()
		<-exited
	}
	d.Cleanup(stop)
	return stop
}

func TestFilesResumeAfterTheLastCompleteLine(t *testing.T) {
	d := newLogDirectory(t)
	t.Setenv("RELAY_TRANSFORMS", "[{mask: 'secret?'}]")
	const firstLine = `{"secret":"canary"}` + "\r\n"
	d.appendText("a.log", firstLine+`{"id":`)
	d.assertOnlyFile(lag.StateOK, 0, len(firstLine))
	assertRun(t, "check --connect", 0)
	if _, err := os.Stat("state"); err == nil {
		t.Fatal("a read-only command has created the position file's directory")
	}
	assertRun(t, "run", 0, logevent.LastLineIncomplete)
	d.assertOnlyFile(lag.StateOK, len(firstLine), 0)
	d.appendText("a.log", "2}\n")
	assertRun(t, "run", 0)
	d.assertOutput(`{"secret":"****"}` + "\n" + `{"id":2}` + "\n")
}

func TestStartLatestAppliesOnlyWithoutAPositionFile(t *testing.T) {
	d := newLogDirectory(t)
	t.Setenv("RELAY_SOURCE_START", "latest")
	d.appendText("a.log", "old\n")
	assertRun(t, "run", 0)
	d.appendText("b.log", "new\n")
	assertRun(t, "run", 0)
	d.assertOutput("new\n")
}

func TestAnOversizeLineIsABadRecordThatCanBeInspectedAndSkipped(t *testing.T) {
	d := newLogDirectory(t)
	const firstLine, location = "first\n", "files/0/6"
	remainder := strings.Repeat("x", 2000) + "\nlast\n"
	d.appendText("a.log", firstLine+remainder)
	assertRun(t, "run", 1, logevent.StoppedAtBadRecord, location, "source.files.max_record_size")
	d.assertOutput(firstLine)
	d.assertOnlyFile(lag.StateHalted, len(firstLine), len(remainder))
	assertRun(t, "lag", 0, location, "a.log")
	assertRun(t, "preview --at "+location, 1, "xxx", "source.files.max_record_size")
	t.Setenv("RELAY_SKIP_RECORDS", location)
	assertRun(t, "run", 0)
	d.assertOutput(firstLine + "last\n")
}

func TestThePositionAfterARetriedLineIsALineBoundary(t *testing.T) {
	d := newLogDirectory(t)
	longLine := strings.Repeat("x", 2000) + "\n"
	d.appendText("a.log", longLine+"blocked\n")
	assertRun(t, "run", 1, logevent.StoppedAtBadRecord)
	t.Setenv("RELAY_SOURCE_FILES_MAX_RECORD_SIZE", "")
	t.Setenv("RELAY_TRANSFORMS", "[block]")
	stop := d.startRelay(transform.Each("block", func(line *transform.Record) error {
		if string(line.Value) == "blocked" {
			return transform.Unavailable(errors.New("injected outage"))
		}
		return nil
	}))
	polling.WaitUntil(t, "the retried line is written", func() bool { return d.readOutput() == longLine })
	stop()
	d.assertOnlyFile(lag.StateOK, len(longLine), len("blocked\n"))
}

func TestPreviewReadsFilesBesideARunningRelay(t *testing.T) {
	d := newLogDirectory(t)
	var text strings.Builder
	for index := range 10_000 {
		fmt.Fprintf(&text, "line-%04d\n", index)
	}
	d.appendText("a.log", text.String())
	d.startRelay()
	polling.WaitUntil(t, "all lines are written", func() bool { return d.readOutput() == text.String() })
	assertRun(t, "run", 1, "positions.json") // the position file is locked
	latest := runCommand(t, 0, "preview", "--count", "2")
	if !strings.Contains(latest, "line-9998") || !strings.Contains(latest, "line-9999") ||
		strings.Contains(latest, "line-9997") {
		t.Errorf("expected the last two lines:\n%s", latest)
	}
	assertRun(t, "preview --at files/0/0", 0, "line-0000")
	assertRun(t, "preview --at files/0/20", 0, "line-0002")
	assertRun(t, "preview --at files/0/21", 1, "files/0/21")
	assertRun(t, "preview --at files/0/100000", 1, "files/0/100000")
	assertRun(t, "preview --at files/1/0", 2, "files[1]")
}

func TestStopAtEndFailsUnlessEachMatchingPathWasRead(t *testing.T) {
	d := newLogDirectory(t)
	assertRun(t, "run", 2, "source.files.paths")
	assertRun(t, "check --connect", 2, "source.files.paths")
	d.appendText("a.log", "line\n")
	kafkatest.RequireNoError(t, syscall.Mkfifo("in/pipe.log", 0o600))
	assertRun(t, "run", 1, logevent.CopyIncomplete, "pipe.log")
	assertRun(t, "check --connect", 1, "pipe.log")
	assertRun(t, "lag", 1, "pipe.log")
	d.assertOutput("line\n")
	t.Setenv("RELAY_SOURCE_FILES_EXCLUDE_PATHS", "in/pipe.*")
	assertRun(t, "run", 0)
}

func TestCommandsThatNeedASourceClusterRejectFiles(t *testing.T) {
	newLogDirectory(t)
	for _, commandLine := range []string{"verify", "offsets --groups a", "failover"} {
		assertRun(t, commandLine, 2, "source.files")
	}
}
