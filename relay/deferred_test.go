package relay_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

const (
	archiveDestination = "archive: {file: {root: 's3://bucket'}}"
	archiveSettings    = "destinations: {" + archiveDestination + "}\n"
)

func runWithArchive(t *testing.T, settings string, test func(*relaytest.Fixture, *relaytest.Archive)) {
	t.Helper()
	relaytest.Run(t, settings, func(f *relaytest.Fixture) { test(f, f.AddArchive()) })
}

// startAndSpool returns once the archive has acknowledged the values "0" to "9" of partition 0.
func startAndSpool(f *relaytest.Fixture) {
	f.Source.Append(0, relaytest.Sequence(0, 10)...)
	f.Start()
	f.WaitUntil("the records are acknowledged", func() bool { return f.Relay.Stats().Relayed.Records == 10 })
}

func assertObjects(f *relaytest.Fixture, archive *relaytest.Archive, expected ...[]string) {
	f.Helper()
	actual := archive.ListObjects()
	if !slices.EqualFunc(actual, expected, slices.Equal) {
		f.Errorf("the archive has %q, expected %q", actual, expected)
	}
}

func assertCommittedOffset(f *relaytest.Fixture, expected int64) {
	f.Helper()
	actual := f.CommittedOffset(0)
	if actual != expected {
		f.Errorf("committed offset = %d, expected %d", actual, expected)
	}
}

func TestCommitWaitsForTheUploadWithoutHoldingMemory(t *testing.T) {
	runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		archive.UploadDelay.Store(int64(time.Minute))
		startAndSpool(f)
		time.Sleep(relaytest.RollInterval + 10*time.Second)
		f.Source.Append(0, "next file")
		time.Sleep(30 * time.Second)
		stats := f.Relay.Stats()
		if stats.BufferedBytes != 0 || stats.Partitions[0].Lag != 0 || stats.Destinations[0].SpooledBytes != 11 {
			f.Errorf("buffered bytes = %d, lag = %d, spooled bytes = %d; expected 0, 0 and 11",
				stats.BufferedBytes, stats.Partitions[0].Lag, stats.Destinations[0].SpooledBytes)
		}
		assertCommittedOffset(f, 0)
		time.Sleep(30 * time.Second)
		assertObjects(f, archive, relaytest.Sequence(0, 10))
		assertCommittedOffset(f, 10)
		if f.Logs.FilterMessage(logevent.RelayStuck).Len() > 0 {
			f.Error("the wait for a roll was reported as a stall")
		}
		archive.UploadDelay.Store(0)
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestDrainRequestsTheRollAndWaitsForIt(t *testing.T) {
	for name, drain := range map[string]func(*relaytest.Fixture){
		"stop":       func(f *relaytest.Fixture) { kafkatest.RequireNoError(f, f.Stop()) },
		"revocation": func(f *relaytest.Fixture) { f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsRevoked) },
	} {
		t.Run(name, func(t *testing.T) {
			runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
				archive.UploadDelay.Store(int64(5 * time.Second))
				startAndSpool(f)
				drain(f)
				assertObjects(f, archive, relaytest.Sequence(0, 10))
				assertCommittedOffset(f, 10)
			})
		})
	}
}

func TestReloadRequestsTheRollAndDuplicatesNothing(t *testing.T) {
	runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		f.Source.Append(0, "0")
		service := f.StartService()
		f.WaitUntil("the record is acknowledged", func() bool { return service.Stats().Relayed.Records == 1 })
		reload := f.StartReload(service, nil)
		f.WaitUntil("the reload has ended", func() bool { return len(reload.Result) > 0 })
		kafkatest.RequireNoError(f, <-reload.Result)
		f.Source.Append(0, "1")
		f.WaitUntil("the record is acknowledged", func() bool { return service.Stats().Relayed.Records == 2 })
		kafkatest.RequireNoError(f, f.Stop())
		assertObjects(f, archive, []string{"0"}, []string{"1"})
	})
}

func TestStopAtEndRollsOnceAndWaitsForASlowUpload(t *testing.T) {
	runWithArchive(t, archiveSettings+"stop_at_end: true", func(f *relaytest.Fixture, archive *relaytest.Archive) {
		archive.UploadDelay.Store(int64(time.Minute))
		f.Source.FetchDelay.Store(int64(time.Second))
		f.Source.Append(0, "a")
		f.Source.Append(1, relaytest.Sequence(0, 60)...)
		f.Start()
		kafkatest.RequireNoError(f, f.Wait())
		objects := archive.ListObjects()
		if len(objects) != 1 || len(objects[0]) != 61 {
			f.Errorf("the archive has %q, expected one object with 61 values", objects)
		}
	})
}

func TestPauseAtABadRecordCommitsItsOffsetWithoutWaitingForTheRoll(t *testing.T) {
	runWithArchive(t, archiveSettings+"on_error: pause", func(f *relaytest.Fixture, archive *relaytest.Archive) {
		archive.UploadDelay.Store(int64(20 * time.Second))
		f.Source.Append(0, "0", "1", relaytest.RejectedValue, "3")
		f.Start()
		time.Sleep(15 * time.Second)
		assertCommittedOffset(f, 0)
		time.Sleep(15 * time.Second)
		assertCommittedOffset(f, 2)
		assertObjects(f, archive, []string{"0", "1"})
	})
}

func TestFailingUploadIsAnOutage(t *testing.T) {
	runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		startAndSpool(f)
		archive.IsDown.Store(true)
		time.Sleep(relaytest.RollInterval + time.Minute)
		stats := f.Relay.Stats()
		reasons := strings.Join(stats.Health.StuckReasons, "\n")
		if stats.Destinations[0].Up || !strings.Contains(reasons, logevent.UploadsFailing) {
			f.Errorf("up = %t with the stuck reasons %q, expected an outage", stats.Destinations[0].Up, reasons)
		}
		assertCommittedOffset(f, 0)
		archive.IsDown.Store(false)
		f.WaitForCommit()
		f.WaitUntil("health has recovered", func() bool { return len(f.Relay.Health().StuckReasons) == 0 })
		assertObjects(f, archive, relaytest.Sequence(0, 10))
	})
}

func TestStopDuringAnOutageFailsAndCommitsNothing(t *testing.T) {
	runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		startAndSpool(f)
		archive.IsDown.Store(true)
		if f.Stop() == nil {
			f.Error("the stop succeeded although spooled records were not uploaded")
		}
		assertCommittedOffset(f, 0)
	})
}

func TestStopCommitsTheSpoolWhileAnotherDestinationIsDown(t *testing.T) {
	settings := "destinations: {" + archiveDestination + ", other: {brokers: [localhost:2]}}\n" +
		"routes: [{to: archive}, {to: other}]"
	runWithArchive(t, settings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		archive.UploadDelay.Store(int64(10 * time.Second))
		startAndSpool(f)
		f.Destination.Paused.Store(true)
		f.Source.Append(0, "unacknowledged")
		time.Sleep(time.Second)
		if f.Stop() == nil {
			f.Error("the stop succeeded although a record was not acknowledged")
		}
		assertCommittedOffset(f, 10)
	})
}

func TestFullSpoolRollsEarlyAndBlocksWritesDuringAnOutage(t *testing.T) {
	runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		archive.Limits.MaxBytes = 10
		startAndSpool(f)
		archive.IsDown.Store(true)
		f.Source.Append(0, "10")
		time.Sleep(time.Minute)
		spooledBytes := f.Relay.Stats().Destinations[0].SpooledBytes
		if spooledBytes != 10 {
			f.Errorf("spooled bytes = %d, expected 10", spooledBytes)
		}
		archive.IsDown.Store(false)
		f.WaitUntil("the write has proceeded", func() bool { return f.Relay.Stats().Relayed.Records == 11 })
		assertObjects(f, archive, relaytest.Sequence(0, 10))
	})
}

func TestLostSpoolIsFetchedAgain(t *testing.T) {
	runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		startAndSpool(f)
		archive.LoseSpools()
		f.WaitUntil("the records are spooled again", func() bool { return f.Relay.Stats().Relayed.Records == 20 })
		assertCommittedOffset(f, 0)
		kafkatest.RequireNoError(f, f.Stop())
		assertObjects(f, archive, relaytest.Sequence(0, 10))
		assertCommittedOffset(f, 10)
	})
}

func TestFailoverResendsTheSpoolOfAFailingArchive(t *testing.T) {
	settings := "destinations: {" + archiveDestination +
		", spare: {brokers: [localhost:2]}, group: {failover: [archive, spare]}}"
	runWithArchive(t, settings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
		startAndSpool(f)
		archive.IsDown.Store(true)
		time.Sleep(relaytest.RollInterval)
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic, relaytest.Sequence(0, 10)...)
		archive.IsDown.Store(false)
		time.Sleep(5 * time.Minute)
		f.Source.Append(0, "after failback")
		time.Sleep(time.Second)
		kafkatest.RequireNoError(f, f.Stop())
		assertObjects(f, archive, []string{"after failback"})
	})
}

func TestCommitNeverPassesTheUploadsThroughRandomFaults(t *testing.T) {
	for seed := range uint64(8) {
		runWithArchive(t, archiveSettings, func(f *relaytest.Fixture, archive *relaytest.Archive) {
			random := rand.New(rand.NewPCG(seed, 0))
			archive.Limits.MaxBytes = 25
			f.Source.CommitHook.Store(new(func(apply func()) error {
				apply()
				assertCommittedAreUploaded(f, archive, seed)
				return nil
			}))
			f.Start()
			time.Sleep(time.Second)
			for step := range 60 {
				for index := range random.IntN(8) {
					f.Source.Append(random.Int32N(relaytest.PartitionCount), fmt.Sprint(step, "/", index))
				}
				time.Sleep(time.Duration(random.IntN(3000)) * time.Millisecond)
				injectArchiveFault(f, archive, random)
			}
			archive.IsDown.Store(false)
			time.Sleep(relaytest.RollInterval + time.Minute)
			f.WaitForCommit()
		})
	}
}

func injectArchiveFault(f *relaytest.Fixture, archive *relaytest.Archive, random *rand.Rand) {
	archive.UploadDelay.Store(random.Int64N(int64(4 * time.Second)))
	archive.IsDown.Store(random.IntN(4) == 0)
	switch random.IntN(12) {
	case 0:
		archive.LoseSpools()
	case 1:
		f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsRevoked)
		f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsAssigned)
	case 2:
		f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsLost)
		f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsAssigned)
	}
}

func assertCommittedAreUploaded(f *relaytest.Fixture, archive *relaytest.Archive, seed uint64) {
	uploaded := slices.Concat(archive.ListObjects()...)
	for partition := range int32(relaytest.PartitionCount) {
		offset := f.CommittedOffset(partition)
		for _, value := range f.Source.ListValues(relaytest.Topic, partition)[:offset] {
			if !slices.Contains(uploaded, value) {
				f.Errorf(
					"seed %d: partition %d is committed at %d, but %q is not uploaded",
					seed,
					partition,
					offset,
					value,
				)
				return
			}
		}
	}
}
