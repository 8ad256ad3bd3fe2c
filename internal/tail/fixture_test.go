package tail

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// fixture is a log directory and a minimal reader. The files that it writes get the time of its clock.
type fixture struct {
	t         *testing.T
	directory string
	options   Options
	limits    kafka.BatchLimits

	source    *Source // nil while it is stopped
	member    kafka.GroupMember
	fetcher   kafka.OrderedFetcher
	positions kafka.Offsets // fetched, for each assigned partition
	progress  map[kafka.TopicPartition]kafka.DeliveryProgress
	inFlight  []fetchedBatch
	acked     kafka.CommittedOffsets // since the last commit

	delivered     []deliveredRecord
	lostByteCount int64
}

type fetchedBatch struct {
	kafka.FetchResult
	batch *record.Batch
}

type deliveredRecord struct {
	name, value string // name is PathHeader, relative to the directory
	offset      int64
	lineBytes   string // OversizeHeader
}

func newFixture(t *testing.T) *fixture {
	directory, err := filepath.EvalSymlinks(t.TempDir())
	f := &fixture{t: t, directory: directory, limits: kafka.MaxBatchLimits()}
	f.assertNoError(err)
	f.options = Options{
		Patterns:         []string{f.resolve("*.log")},
		PositionFile:     f.resolve("state/positions.json"),
		MaxLineBytes:     1 << 20,
		MaxOpenFiles:     100,
		MultilineTimeout: time.Second,
		RotationTimeout:  5 * time.Second,
		PollInterval:     250 * time.Millisecond,
	}
	return f
}

// runWithFixture runs test in virtual time.
func runWithFixture(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC))) // after the files' real birth times
		f := newFixture(t)
		defer f.crash()
		test(f)
	})
}

func (f *fixture) assertNoError(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) resolve(name string) string { return filepath.Join(f.directory, name) }

func (f *fixture) setModTime(name string, modTime time.Time) {
	f.assertNoError(os.Chtimes(f.resolve(name), modTime, modTime))
}

func (f *fixture) appendText(name, text string) {
	time.Sleep(time.Millisecond)
	f.assertNoError(os.MkdirAll(filepath.Dir(f.resolve(name)), 0o755))
	descriptor, err := os.OpenFile(f.resolve(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	f.assertNoError(err)
	_, err = descriptor.WriteString(text)
	f.assertNoError(err)
	f.assertNoError(descriptor.Close())
	f.setModTime(name, time.Now())
}

func (f *fixture) readText(name string) string {
	data, err := os.ReadFile(f.resolve(name))
	f.assertNoError(err)
	return string(data)
}

func (f *fixture) renameFile(from, to string) {
	f.assertNoError(os.Rename(f.resolve(from), f.resolve(to)))
}

func (f *fixture) removeFile(name string) { f.assertNoError(os.Remove(f.resolve(name))) }

func (f *fixture) copyFile(from, to string) { f.appendText(to, f.readText(from)) }

func (f *fixture) truncateFile(name string) {
	f.assertNoError(os.Truncate(f.resolve(name), 0))
	f.setModTime(name, time.Now())
}

func (f *fixture) compressText(text string) string {
	var compressed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	f.assertNoError(err)
	_, err = writer.Write([]byte(text))
	f.assertNoError(err)
	f.assertNoError(writer.Close())
	return compressed.String()
}

// compressFile keeps the modification time, as gzip does. It calls onStep after each intermediate state.
func (f *fixture) compressFile(name string, onStep func()) {
	info, err := os.Stat(f.resolve(name))
	f.assertNoError(err)
	compressed := f.compressText(f.readText(name))
	for _, part := range []string{compressed[:len(compressed)/2], compressed[len(compressed)/2:]} {
		f.appendText(name+".gz", part)
		onStep()
	}
	f.setModTime(name+".gz", info.ModTime())
	f.removeFile(name)
}

func (f *fixture) start() {
	f.t.Helper()
	var err error
	f.source, err = Open(f.options)
	f.assertNoError(err)
	f.positions = make(kafka.Offsets)
	f.acked = make(kafka.CommittedOffsets)
	f.progress = make(map[kafka.TopicPartition]kafka.DeliveryProgress)
	f.fetcher = f.source.NewFetcher()
	f.fetcher.SetProgressFinder(func(name kafka.TopicPartition) kafka.DeliveryProgress { return f.progress[name] })
	f.member = f.source.NewMember(f)
	f.assertNoError(f.member.Subscribe([]string{Topic}))
	f.assertNoError(f.member.PollGroupEvents(0))
}

// crash discards the batches in flight, and saves nothing.
func (f *fixture) crash() {
	if f.source != nil {
		f.assertNoError(f.source.closeFiles())
	}
	f.source = nil
	f.inFlight = nil
}

func (f *fixture) stop() {
	f.acknowledge(len(f.inFlight))
	f.commit()
	f.fetcher.Close()
	f.member.Close()
	f.assertNoError(f.source.Close())
	f.source = nil
}

func (f *fixture) OnGroupJoined() {}

func (f *fixture) OnPartitionsLost([]kafka.TopicPartition) { f.t.Error("partitions were lost") }

func (f *fixture) OnPartitionsAssigned(partitions []kafka.TopicPartition) {
	for _, partition := range partitions {
		info, found := f.source.FindFile(partition.Partition)
		_, isAssigned := f.positions[partition]
		if !found || isAssigned || partition.Partition >= f.source.PartitionCount() {
			f.t.Fatalf("%s is unknown, or was assigned twice", partition)
		}
		f.positions[partition] = info.Committed.Offset
		f.progress[partition] = kafka.DeliveryProgress{Offset: info.Committed.Offset, CanAdvance: true}
		f.fetcher.Assign(map[kafka.TopicPartition]kafka.Position{partition: info.Committed.Position})
	}
}

func (f *fixture) OnPartitionsRevoked(partitions []kafka.TopicPartition) {
	f.fetcher.Unassign(partitions)
	for _, partition := range partitions {
		delete(f.positions, partition)
		delete(f.progress, partition)
	}
}

// poll is one iteration of a reader's loop.
func (f *fixture) poll() (found bool) {
	f.assertNoError(f.member.PollGroupEvents(0))
	batch := new(record.Batch)
	result, found, err := f.fetcher.Fetch(batch, f.limits, 0)
	f.assertNoError(err)
	if f.source.openFiles.files.Len() > f.options.MaxOpenFiles+1 {
		f.t.Fatalf("%d files are open, but MaxOpenFiles is %d", f.source.openFiles.files.Len(), f.options.MaxOpenFiles)
	}
	if !found {
		return false
	}
	position, isAssigned := f.positions[result.Partition]
	if !isAssigned || result.Next.Offset <= position || len(batch.Inputs()) > f.limits.Records {
		f.t.Fatalf("fetched %+v with %d records at offset %d", result, len(batch.Inputs()), position)
	}
	f.lostByteCount += max(result.LogStartOffset-position, 0)
	f.positions[result.Partition] = result.Next.Offset
	f.inFlight = append(f.inFlight, fetchedBatch{FetchResult: result, batch: batch})
	return true
}

// acknowledge delivers the oldest batchCount batches in flight.
func (f *fixture) acknowledge(batchCount int) {
	for _, fetched := range f.inFlight[:batchCount] {
		for _, input := range fetched.batch.Inputs() {
			path, _ := input.Header(PathHeader)
			lineBytes, _ := input.Header(OversizeHeader)
			if input.Value == nil {
				f.t.Fatalf("%s has a tombstone", path)
			}
			f.delivered = append(f.delivered, deliveredRecord{
				name:      string(path[len(f.directory)+1:]),
				value:     string(input.Value),
				offset:    input.Source().Offset,
				lineBytes: string(lineBytes),
			})
		}
		f.acked[fetched.Partition] = kafka.OffsetAndMetadata{Position: fetched.Next}
		f.progress[fetched.Partition] = kafka.DeliveryProgress{Offset: fetched.Next.Offset, CanAdvance: true}
		fetched.Release()
	}
	f.inFlight = f.inFlight[batchCount:]
}

func (f *fixture) commit() {
	if len(f.acked) > 0 {
		f.assertNoError(f.member.Commit(f.t.Context(), f.acked))
		clear(f.acked)
	}
}

// scanWithoutFetching is a reader under backpressure.
func (f *fixture) scanWithoutFetching() {
	time.Sleep(time.Until(f.source.nextScanAt))
	f.assertNoError(f.member.PollGroupEvents(0))
}

// relayFor delivers and commits all that can be fetched, in each scan for duration.
func (f *fixture) relayFor(duration time.Duration) {
	for deadline := time.Now().Add(duration); time.Now().Before(deadline); {
		f.scanWithoutFetching()
		for f.poll() || len(f.inFlight) > 0 {
			f.acknowledge(len(f.inFlight))
		}
		f.commit()
	}
}

func (f *fixture) relayOnce() { f.relayFor(time.Nanosecond) }

// relayPastTimeouts lets every rotated or missing file finish.
func (f *fixture) relayPastTimeouts() { f.relayFor(2 * f.options.RotationTimeout) }

// assertDelivered checks the values since its last call.
func (f *fixture) assertDelivered(expected ...string) {
	f.t.Helper()
	var values []string
	for _, delivered := range f.delivered {
		values = append(values, delivered.value)
	}
	if !slices.Equal(values, expected) {
		f.t.Fatalf("delivered %d values %.300s, expected %d values %.300s",
			len(values), fmt.Sprintf("%q", values), len(expected), fmt.Sprintf("%q", expected))
	}
	f.delivered = nil
}

func (f *fixture) assertLostByteCount(expected int) {
	f.t.Helper()
	if f.lostByteCount != int64(expected) {
		f.t.Errorf("%d bytes were reported as lost, expected %d", f.lostByteCount, expected)
	}
}

func (f *fixture) assertFileCount(expected int) {
	f.t.Helper()
	if len(f.source.ListFiles()) != expected || len(f.positions) != expected {
		f.t.Errorf(
			"the files are %+v, and %d are assigned; expected %d",
			f.source.ListFiles(),
			len(f.positions),
			expected,
		)
	}
}
