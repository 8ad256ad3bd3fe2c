package filesink_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
)

type contents = map[string][]string

// runInVirtualTime starts its clock at 2000-01-01T00:00:00Z.
func runInVirtualTime(t *testing.T, test func(*archive)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newArchive(t)) })
}

func advanceClock(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func TestRolledNameHasItsSuffixBeforeTheLiteralExtension(t *testing.T) {
	for _, test := range []struct {
		template    string
		compression config.FileCompression
		expected    string
	}{
		{"{header.dist}/events.log", config.FileGzip, "prod.orders/events-*.log.gz"},
		{"{header.dist}.log.gz", config.FileGzip, "prod.orders-*.log.gz"},
		{"{header.dist}", config.FileZstd, "prod.orders-*.zst"},
		{"v1.0/{header.dist}.d/all", config.FileUncompressed, "v1.0/prod.orders.d/all-*"},
	} {
		runInVirtualTime(t, func(a *archive) {
			a.settings.Name = test.template
			a.settings.Compression = test.compression
			r := a.startReplica()
			r.write("prod.orders", "1")
			r.flush()
			names := strings.Join(a.listFiles(), " ")
			if regexp.MustCompile(`20000101T000000Z-\w{10}-000001`).ReplaceAllString(names, "*") != test.expected {
				a.Errorf("%s: actual %s, expected %s", test.template, names, test.expected)
			}
		})
	}
}

func TestFileIsHiddenUntilRollIntervalOrIdleTimeout(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		a.settings.IdleTimeout = 6 * time.Minute
		r := a.startReplica()
		advanceClock(time.Minute)
		r.write("busy", "1", "idle", "2")
		advanceClock(6*time.Minute - time.Second)
		r.write("busy", "3")
		a.assertContents(nil)
		advanceClock(time.Second)
		a.assertContents(contents{"idle": {"2\n"}})
		advanceClock(4*time.Minute - time.Second)
		a.assertContents(contents{"idle": {"2\n"}})
		advanceClock(time.Second)
		a.assertContents(contents{"idle": {"2\n"}, "busy": {"1\n3\n"}})
	})
}

func TestOneWriteSpansFilesOfRollSize(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		a.settings.Compression = config.FileUncompressed
		a.settings.RollSize = 4
		a.startReplica().write("a", "1", "a", "2", "a", "long", "a", "3")
		synctest.Wait()
		a.assertContents(contents{"a": {"1\n2\n", "long\n"}})
	})
}

func TestExceedingMaxOpenIsLoggedOnlyIfANameIsUsedAgain(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		a.settings.MaxOpen = 2
		r := a.startReplica()
		for _, name := range []string{"a", "b", "c", "d"} {
			r.write(name, "1")
			advanceClock(time.Second)
		}
		a.assertContents(contents{"a": {"1\n"}, "b": {"1\n"}})
		countBeforeReuse := a.countLogs(logevent.FilesRolledEarly)
		r.write("a", "2", "c", "2", "d", "2")
		r.flush()
		a.assertContents(contents{"a": {"1\n", "2\n"}, "b": {"1\n"}, "c": {"1\n2\n"}, "d": {"1\n2\n"}})
		if countBeforeReuse != 0 || a.countLogs(logevent.FilesRolledEarly) != 1 {
			a.Errorf("%d warnings before the name was used again; logs: %v", countBeforeReuse, a.logs.All())
		}
	})
}

func TestRolledBadRecordIsRejectedAfterEarlierRecordsAreStored(t *testing.T) {
	for _, name := range []string{"out/canary", "out/canary/a", ".canary", strings.Repeat("canary", 36)} {
		runInVirtualTime(t, func(a *archive) {
			kafkatest.RequireNoError(a, os.Symlink(a.TempDir(), filepath.Join(a.settings.Root, "out")))
			r := a.startReplica()
			rejection, found := errors.AsType[*sink.RefusedError](r.tryWrite("a", "before", name, "x", "a", "after"))
			if !found || rejection.Index != 1 || strings.Contains(rejection.Error(), "canary") {
				a.Errorf("%s: actual %+v", name, rejection)
			}
			r.flush()
			a.assertContents(contents{"a": {"before\n"}})
		})
	}
}

func TestNamesThatAStoreCannotHoldAreRejectedWithoutIO(t *testing.T) {
	longName := strings.Repeat(strings.Repeat("a", 199)+"/", 4) + "b"
	for _, test := range []struct {
		root, template, name string
		isValid              bool
	}{
		{"/logs", "{header.dist}-{time:%H:%M}", "a:b", true},
		{"hdfs:///logs", "{header.dist}-{time:%H%M}", "a", true},
		{"hdfs:///logs", "{header.dist}", "a:b", false},
		{"s3://bucket/logs", "{header.dist}", longName, true},
		{"s3://bucket/" + strings.Repeat("p", 200), "{header.dist}", longName, false},
	} {
		resolver, err := filesink.NewPathResolver(config.File{Root: test.root, Name: test.template, RollSize: 1})
		kafkatest.RequireNoError(t, err)
		_, err = resolver.Resolve(newRecords(t, test.name, "1")[0])
		if (err == nil) != test.isValid {
			t.Errorf("%+v: actual %v", test, err)
		}
	}
	if _, err := filesink.NewPathResolver(config.File{Root: "hdfs:///logs", Name: "{time:%H:%M}"}); err == nil {
		t.Error("a time format with a colon is accepted for HDFS")
	}
}

func TestMissingRootIsAnOutageOfRolledFiles(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		r := a.startReplica()
		kafkatest.RequireNoError(a, r.Probe(a.Context()))
		r.write("a", "1")
		unmounted := a.settings.Root + "-unmounted"
		kafkatest.RequireNoError(a, os.Rename(a.settings.Root, unmounted))
		for _, err := range []error{r.tryWrite("a", "2"), r.tryWrite("b", "2"), r.Probe(a.Context())} {
			_, isRejection := errors.AsType[*sink.RefusedError](err)
			if err == nil || isRejection {
				a.Errorf("actual %v, expected an outage", err)
			}
		}
		advanceClock(time.Minute)
		kafkatest.RequireNoError(a, os.Rename(unmounted, a.settings.Root))
		r.write("a", "2")
		r.flush()
		a.assertContents(contents{"a": {"1\n", "2\n"}})
	})
}

func TestCanceledProbeRemovesItsFile(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		r := a.startReplica()
		ctx, cancel := context.WithCancel(a.Context())
		defer cancel()
		r.failWhen(func(operation, _ string) bool {
			if operation == "append" {
				cancel()
			}
			return operation == "append"
		})
		if err := r.Probe(ctx); !errors.Is(err, errInjected) || a.listFiles() != nil {
			a.Errorf("Probe returned %v and left %q, expected errInjected and no file", err, a.listFiles())
		}
	})
}

func TestRetriesDuringAPartialOutageAddNoDuplicates(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		r := a.startReplica()
		r.failWhen(
			func(operation, name string) bool { return operation == "append" && strings.Contains(name, "-full") },
		)
		for range 5 {
			if err := r.tryWrite("a", "1", "full", "2"); !errors.Is(err, errInjected) {
				a.Fatalf("actual %v", err)
			}
		}
		r.failWhen(nil)
		r.write("a", "1", "full", "2", "a", "3")
		r.write("a", "1")
		r.flush()
		a.assertContents(contents{"a": {"1\n3\n1\n"}, "full": {"2\n"}})
	})
}

func TestFilesThatCannotBeCompletedBecomeAnOutage(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		a.settings.RollSize = 1
		r := a.startReplica()
		r.failWhen(func(operation, _ string) bool { return operation == "rename" })
		fileCount := 0
		for fileCount < 100 && r.tryWrite("a", "1") == nil {
			fileCount++
		}
		ctx, cancel := context.WithTimeout(a.Context(), time.Minute)
		defer cancel()
		err := r.Flush(ctx)
		if fileCount != 64 || !errors.Is(err, errInjected) || a.countLogs(logevent.FileCompletionRetrying) == 0 {
			a.Errorf("%d files were acknowledged; Flush returned %v", fileCount, err)
		}
		r.failWhen(nil)
		r.flush()
		if len(a.listFiles()) != fileCount {
			a.Errorf("%d files are complete, expected %d", len(a.listFiles()), fileCount)
		}
	})
}

func TestReplicaRecoversOnlyTheFilesOfACrashedWriter(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		crashing := a.startReplica()
		crashing.write("a", "1")
		a.settings.Compression = config.FileZstd // recovery uses the codec of the file
		a.startReplica().write("b", "2")
		advanceClock(recoveryTimeout)
		a.assertContents(nil)
		crashing.crash()
		advanceClock(recoveryTimeout)
		a.assertContents(contents{"a": {"1\n"}})
	})
}

func TestWaitForRecoveryFailsUntilAPassSucceeds(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		crashing := a.startReplica()
		crashing.write("a", "1")
		crashing.crash()
		faults := a.newFileSystem(0)
		faults.shouldFail = func(operation, _ string) bool { return operation == "truncate" }
		r := a.startReplicaOn(faults)
		if err := r.WaitForRecovery(a.Context()); !errors.Is(err, errInjected) {
			a.Errorf("actual %v, expected errInjected", err)
		}
		r.failWhen(nil)
		advanceClock(recoveryTimeout)
		kafkatest.RequireNoError(a, r.WaitForRecovery(a.Context()))
		a.assertContents(contents{"a": {"1\n"}})
	})
}

func TestWaitForRecoveryFailsWhileALockCanBeThatOfACrashedWriter(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		faults := a.newFileSystem(0)
		faults.lockTimeout = time.Minute
		beforeLock := a.startReplicaOn(faults)
		a.startReplica().write("a", "1")
		afterLock := a.startReplicaOn(faults)
		advanceClock(faults.lockTimeout - time.Second)
		kafkatest.RequireNoError(a, beforeLock.WaitForRecovery(a.Context()))
		if afterLock.WaitForRecovery(a.Context()) == nil {
			a.Error("recovery was complete before the lock could expire")
		}
		advanceClock(time.Second)
		kafkatest.RequireNoError(a, afterLock.WaitForRecovery(a.Context()))
	})
}

func TestRecoveryOfADirectoryThatIsNotLockedYetFailsNoWrite(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		r := a.startReplica()
		lockCount := 0
		r.failWhen(func(operation, _ string) bool {
			if operation == "lock" {
				lockCount++
				if lockCount == 1 {
					a.startReplica().flush()
				}
			}
			return false
		})
		r.write("a", "1")
		if lockCount != 2 {
			a.Errorf("%d directories were locked, expected 2", lockCount)
		}
	})
}

func TestWriterThatLostItsLockContinuesInANewFile(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		r := a.startReplica()
		r.write("a", "1")
		r.faults.dropLocks()
		recovering := a.newFileSystem(0)
		// The writer appends after recovery has read the file, and before it truncates it.
		var appendErr error
		recovering.shouldFail = func(operation, _ string) bool {
			if operation == "truncate" {
				appendErr = r.tryWrite("a", "2")
			}
			return false
		}
		a.startReplicaOn(recovering).flush()
		if appendErr == nil {
			a.Fatal("an append to a file in recovery was acknowledged")
		}
		r.write("a", "2")
		r.flush()
		a.assertContents(contents{"a": {"1\n", "2\n"}})
	})
}

func TestRecoveryReadsTheStoredLayoutAndKeepsUnknownFiles(t *testing.T) {
	runInVirtualTime(t, func(a *archive) {
		session := filepath.Join(a.settings.Root, ".kafka-relay", "SESSION")
		kafkatest.RequireNoError(a, os.MkdirAll(session, 0o700))
		for name, text := range map[string]string{
			"1-none-x%2Fa.log.tmp": "1\npartial", "2-none-b.log.sealed": "2\n", "3-gzip-empty.gz.tmp": "\x1f",
			"4-lz4-c.lz4.tmp": "3\n", "5-none-..%2Fd.tmp": "4\n",
		} {
			kafkatest.RequireNoError(a, os.WriteFile(filepath.Join(session, name), []byte(text), 0o600))
		}
		kafkatest.RequireNoError(a, a.startReplica().WaitForRecovery(a.Context()))
		a.assertContents(contents{"x/a.log": {"1\n"}, "b.log": {"2\n"}})
		remaining, _ := os.ReadDir(session)
		if len(remaining) != 2 || a.countLogs(logevent.FileRecoveryFailed) != 1 {
			a.Errorf("remaining files: %v; logs: %v", remaining, a.logs.All())
		}
	})
}
