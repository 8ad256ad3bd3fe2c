package tail

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

func TestPatternsSelectFiles(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.Patterns = []string{f.resolve("logs/*/*.log"), f.resolve("[ab]/literal"), f.resolve("state/*")}
		f.options.ExcludePatterns = []string{f.resolve("logs/*/secret*"), f.resolve("a/literal.1")}
		f.options.ExcludePatterns = append(f.options.ExcludePatterns, f.resolve("logs/*/a-*.log"))
		f.start()
		selected := []string{"logs/x/1.log", "logs/y/2.log", "a/literal", "state/other"}
		ignored := []string{"logs/x/secret.log", "logs/3.log", "c/literal", "a/literal.1"}
		for _, name := range slices.Concat(ignored, selected) {
			f.appendText(name, name+"\n")
		}
		f.appendText("logs/x/a-20270109.log.gz", f.compressText("excluded\n"))
		f.relayOnce()
		f.assertDelivered(selected...)
	})
}

func TestBaseNamesOfRotatedFiles(t *testing.T) {
	for name, expected := range map[string][]string{
		"/a.log":                     nil,
		"/worker-2":                  nil,
		"/2027/01":                   nil,
		"/a.1.log":                   nil,
		"/a-20270109.log.gz":         {"/a-20270109.log", "/a.log"},
		"/a.log.gz":                  {"/a.log"},
		"/a.log.12.gz":               {"/a.log.12", "/a.log"},
		"/a.log-20270109":            {"/a.log"},
		"/a.log.2027-01-09T10:00:00": {"/a.log.2027-01", "/a.log.2027", "/a.log"},
	} {
		actual := slices.Collect(listBaseNames(name))
		if !slices.Equal(actual, expected) {
			t.Errorf("the base names of %s are %q, expected %q", name, actual, expected)
		}
	}
}

func TestUnreadablePathsAreReportedAndStopNothingElse(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.start()
		f.assertNoError(syscall.Mkfifo(f.resolve("fifo.log"), 0o644))
		f.assertNoError(os.Symlink("loop.log", f.resolve("loop.log")))
		f.assertNoError(os.Symlink("absent", f.resolve("dangling.log")))
		f.assertNoError(os.Mkdir(f.resolve("directory.log"), 0o755))
		f.appendText("app.log.1.gz", "not gzip")
		f.appendText("app.log", "one\n")
		f.relayFor(time.Second)
		f.assertDelivered("one")
		names := []string{"app.log.1.gz", "fifo.log", "loop.log"}
		if !slices.EqualFunc(f.source.ListProblems(), names, func(err error, name string) bool {
			return strings.Contains(err.Error(), f.resolve(name))
		}) {
			t.Errorf("the problems are %q, expected one for each of %q", f.source.ListProblems(), names)
		}
		for _, name := range names {
			f.removeFile(name)
		}
		f.relayOnce()
		if len(f.source.ListProblems()) > 0 {
			t.Errorf("problems remain: %q", f.source.ListProblems())
		}
	})
}

func TestStartAtEndAppliesOnlyToTheFirstStart(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.StartAtEnd = true
		f.appendText("a.log", "old\nincom")
		f.start()
		f.crash()
		f.appendText("a.log", "plete\n")
		f.appendText("b.log", "new\n")
		f.start()
		f.relayOnce()
		f.assertDelivered("incomplete", "new")
	})
}

func TestFixedFilesKeepTheirPartitionsAndReachTheirEndOffsets(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.FixedFiles = true
		f.appendText("a.log", "rotated")
		f.start()
		f.stop()
		f.renameFile("a.log", "a.log.1")
		f.appendText("a.log", "current\nincomplete")
		f.start()
		files := f.source.ListFiles()
		f.appendText("b.log", "later\n")
		f.relayPastTimeouts()
		f.assertDelivered("rotated", "current")
		f.assertFileCount(2)
		for index, info := range f.source.ListFiles() {
			if info.Committed.Offset != files[index].EndOffset {
				t.Errorf("%+v did not stop at %d", info, files[index].EndOffset)
			}
		}
	})
}

func TestIndexesAreReusedUnlessReserved(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("a.log", "a\n")
		f.appendText("b.log", "b\n")
		f.start()
		f.removeFile("a.log")
		f.removeFile("b.log")
		f.relayPastTimeouts()
		f.source.SetReservedIndexes([]int32{0})
		f.appendText("c.log", "c\n")
		f.relayOnce()
		if info, found := f.source.FindFile(1); !found || info.Path != f.resolve("c.log") {
			t.Errorf("c.log does not have index 1: %+v", f.source.ListFiles())
		}
	})
}

func TestACursorCanBeRewound(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log", "one\ntwo\n")
		f.start()
		f.relayOnce()
		partition := newPartition(0)
		f.positions[partition] = f.delivered[1].offset
		f.fetcher.Unassign([]kafka.TopicPartition{partition})
		f.fetcher.Assign(map[kafka.TopicPartition]kafka.Position{partition: kafka.NewPosition(f.positions[partition])})
		f.poll()
		f.acknowledge(1)
		f.assertDelivered("one", "two", "two")
	})
}

func TestThePositionFileHasOneWriter(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log", "one\n")
		f.start()
		f.relayOnce()
		if _, err := Open(f.options); !errors.Is(err, ErrLocked) {
			t.Errorf("a second Open returned %v", err)
		}
		stored := f.readText("state/positions.json")
		f.appendText("app.log", "two\n")
		f.options.ReadOnly = true
		inspector, err := Open(f.options)
		f.assertNoError(err)
		info, _ := inspector.FindFile(0)
		if info.Committed.Offset != 4 || info.EndOffset != 8 || !errors.Is(inspector.Commit(nil), errReadOnly) {
			t.Errorf("a read-only source has %+v, or can commit", info)
		}
		f.assertNoError(inspector.Close())
		if f.readText("state/positions.json") != stored {
			t.Error("a read-only source changed the position file")
		}
	})
}

func TestAFailedCommitChangesNoOffset(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log", "one\n")
		f.start()
		commit := func(offset int64) error {
			return f.source.Commit(kafka.CommittedOffsets{newPartition(0): {Position: kafka.NewPosition(offset)}})
		}
		if commit(5) == nil {
			t.Error("an offset beyond the end was accepted")
		}
		f.assertNoError(os.Mkdir(f.options.PositionFile+temporarySuffix, 0o755))
		if commit(4) == nil || f.source.ListFiles()[0].Committed.Offset != 0 {
			t.Errorf("a commit that was not written had the result %+v", f.source.ListFiles())
		}
	})
}

// formatOnePositions is a position file of version 1, for a file whose content is "one\ntwo\n".
const formatOnePositions = `{"version":1,"partition_count":4,"min_mod_time":0,"files":[{"partition":3,
"path":"DIRECTORY/\\xff.log","origin":"DIRECTORY/app","location":"DIRECTORY/app.1","offset":4,"metadata":"m",
"device":"1","inode":"1","stored_size":8,"mod_time":1,"birth_time":1,"first_mod_time":1,"line_end":8,
"fingerprint":[{"end":8,"hash":"8907130258221289207"}]}]}`

func TestFormatOneIsReadAndWritten(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("state/positions.json", strings.ReplaceAll(formatOnePositions, "DIRECTORY", f.directory))
		f.appendText("app.1.gz", f.compressText("one\ntwo\n"))
		f.start()
		f.stop()
		f.start()
		info, _ := f.source.FindFile(3)
		if filepath.Base(info.Path) != "\xff.log" || info.Committed.Metadata != "m" {
			t.Errorf("partition 3 is %+v", info)
		}
		f.relayOnce()
		f.assertDelivered("two")
	})
}

func TestADamagedPositionFileIsAnErrorAndIsKept(t *testing.T) {
	valid := strings.ReplaceAll(formatOnePositions, "DIRECTORY", "/logs")
	for _, text := range []string{
		"", "{}", `{"version":1}`, valid[:len(valid)/2],
		strings.Replace(valid, `"version":1`, `"version":2`, 1),
		strings.Replace(valid, `"offset":4`, `"offset":9`, 1),
		strings.Replace(valid, `"partition":3`, `"partition":4`, 1),
	} {
		runWithFixture(t, func(f *fixture) {
			f.appendText("state/positions.json", text)
			if _, err := Open(f.options); !errors.Is(err, ErrDamaged) || f.readText("state/positions.json") != text {
				t.Errorf("Open returned %v for %q, or changed it", err, text)
			}
		})
	}
}

func TestFilesKeepTheirPositionsWhileThePatternsDirectoryIsMissing(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.Patterns = []string{f.resolve("volume/*/*.log")}
		f.appendText("volume/a/app.log", "one\n")
		f.start()
		f.relayOnce()
		f.stop()
		f.appendText("volume/a/app.log", "two\n")
		f.renameFile("volume/a/app.log", "volume/a/app.log.1")
		f.renameFile("volume", "unmounted")
		time.Sleep(time.Hour)
		f.start()
		f.relayPastTimeouts()
		problemCount := len(f.source.ListProblems())
		f.renameFile("unmounted", "volume")
		f.relayPastTimeouts()
		f.assertDelivered("one", "two")
		f.assertNoError(os.RemoveAll(f.resolve("volume/a"))) // as after the deletion of a pod
		f.relayPastTimeouts()
		if problemCount != 1 || len(f.source.ListProblems()) > 0 || len(f.source.files) > 0 {
			t.Errorf("%d problems were reported, and %q remain with %d files; expected 1, and none",
				problemCount, f.source.ListProblems(), len(f.source.files))
		}
	})
}
