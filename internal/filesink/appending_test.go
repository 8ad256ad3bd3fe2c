package filesink_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/filesink"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type fixture struct {
	*testing.T
	*filesink.AppendingWriter
	root string
}

func newFixture(t *testing.T, configure func(*config.File)) fixture {
	t.Helper()
	settings := config.File{
		Root:        t.TempDir(),
		Name:        "{header.dist}",
		Format:      config.FormatLines,
		MaxOpen:     3,
		IdleTimeout: time.Hour,
	}
	if configure != nil {
		configure(&settings)
	}
	writer, err := filesink.NewAppendingWriter(settings)
	kafkatest.RequireNoError(t, err)
	t.Cleanup(func() { _ = writer.Close() })
	return fixture{t, writer, settings.Root}
}

func (f fixture) write(pairs ...string) error { return f.Write(f.Context(), newRecords(f, pairs...)) }

// newRecords takes alternating file names and values.
func newRecords(t testing.TB, pairs ...string) []*transform.Record {
	var batch record.Batch
	batch.Reset("events", 2)
	for i := 0; i < len(pairs); i += 2 {
		batch.AddInput(
			int64(17+i),
			nil,
			[]byte(pairs[i+1]),
			[]transform.Header{{Key: "dist", Value: []byte(pairs[i])}},
			time.UnixMilli(1798761600000),
		)
	}
	chain, err := chain.Plan{}.Build()
	kafkatest.RequireNoError(t, errors.Join(err, chain.Apply(t.Context(), &batch)))
	return batch.Outputs()
}

func (f fixture) assertContent(name, expected string) {
	f.Helper()
	got, err := os.ReadFile(filepath.Join(f.root, name))
	if string(got) != expected {
		f.Errorf("%s contains %q, expected %q (%v)", name, got, expected, err)
	}
}

func (f fixture) countOpenFiles() (count int) {
	descriptors, _ := filepath.Glob("/proc/self/fd/*")
	if len(descriptors) == 0 {
		f.Skip("this system does not list open files")
	}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		if strings.HasPrefix(target, f.root) {
			count++
		}
	}
	return count
}

func TestFilesKeepRecordOrderWithinMaxOpen(t *testing.T) {
	f := newFixture(t, nil)
	random := rand.New(rand.NewPCG(1, 2))
	expected := make(map[string]string)
	for round := range 20 {
		var pairs []string
		for i := range random.IntN(30) {
			name := fmt.Sprintf("d%d/f%d", random.IntN(3), random.IntN(3))
			value := fmt.Sprint(round, "-", i)
			pairs = append(pairs, name, value+[]string{"", "\n"}[random.IntN(2)])
			expected[name] += value + "\n"
		}
		kafkatest.RequireNoError(t, f.write(pairs...))
		if f.countOpenFiles() > 3 {
			t.Fatalf("%d files are open", f.countOpenFiles())
		}
	}
	for name, text := range expected {
		f.assertContent(name, text)
	}
}

func TestIdleFilesAreClosed(t *testing.T) {
	f := newFixture(t, func(settings *config.File) { settings.IdleTimeout = 10 * time.Millisecond })
	kafkatest.RequireNoError(t, f.write("a", "1", "b", "2"))
	polling.WaitUntil(t, "all files are closed", func() bool { return f.countOpenFiles() == 0 })
}

func TestPartialLineIsTerminatedAndRotatedFileIsNotAppended(t *testing.T) {
	f := newFixture(t, nil)
	kafkatest.RequireNoError(t, os.WriteFile(filepath.Join(f.root, "a"), []byte("whole\nto"), 0o600))
	kafkatest.RequireNoError(t, f.write("a", "torn"))
	kafkatest.RequireNoError(t, os.Rename(filepath.Join(f.root, "a"), filepath.Join(f.root, "a.1")))
	kafkatest.RequireNoError(t, f.write("a", "next", "a", ""))
	f.assertContent("a.1", "whole\nto\ntorn\n")
	f.assertContent("a", "next\n\n")
}

func TestBadRecordIsRejectedAfterEarlierRecordsAreStored(t *testing.T) {
	for _, bad := range [][2]string{
		{"../canary", "x"},
		{"/canary", "x"},
		{"canary//b", "x"},
		{".canary", "x"},
		{"canary\x00", "x"},
		{"canary\n", "x"},
		{`canary\b`, "x"},
		{"canary\xff", "x"},
		{"", "x"},
		{strings.Repeat("canary", 50), "x"},
		{strings.Repeat("canary/", 16) + "a", "x"},
		{"good/canary", "x"},
		{"directory", "x"},
		{"out/canary", "x"},
		{"good", "canary\nlines"},
	} {
		f := newFixture(t, nil)
		outside := t.TempDir()
		kafkatest.RequireNoError(
			t,
			errors.Join(os.Symlink(outside, filepath.Join(f.root, "out")),
				os.Mkdir(filepath.Join(f.root, "directory"), 0o700)),
		)
		rejected, found := errors.AsType[*sink.RefusedError](f.write("good", "before", bad[0], bad[1], "good", "after"))
		escaped, _ := os.ReadDir(outside)
		if !found || rejected.Index != 1 || strings.Contains(rejected.Error(), "canary") || len(escaped) > 0 {
			t.Errorf("%q: got %+v, files outside the root: %v", bad, rejected, escaped)
		}
		f.assertContent("good", "before\n")
	}
}

func TestMissingRootIsAnOutage(t *testing.T) {
	f := newFixture(t, nil)
	kafkatest.RequireNoError(
		t,
		errors.Join(f.Probe(t.Context()), os.Remove(f.root)),
	) // Remove fails if Probe left a file
	err := f.write("a", "1")
	if _, rejected := errors.AsType[*sink.RefusedError](err); err == nil || rejected || f.Probe(t.Context()) == nil {
		t.Errorf("got %v", err)
	}
}

func TestJSONKeepsItsStoredFormat(t *testing.T) {
	f := newFixture(t, func(settings *config.File) { settings.Format = config.FormatJSON })
	kafkatest.RequireNoError(t, f.write("raw", "\xff\x00", "text", "two\n\"lines\""))
	f.assertContent(
		"raw",
		`{"topic":"events","partition":2,"offset":17,"timestamp":1798761600000,"key":null,"value_base64":"/wA=","headers":[{"name":"dist","value":"raw"}]}`+"\n",
	)
	f.assertContent(
		"text",
		`{"topic":"events","partition":2,"offset":19,"timestamp":1798761600000,"key":null,"value":"two\n\"lines\"","headers":[{"name":"dist","value":"text"}]}`+"\n",
	)
}
