package reader_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/checkpoint"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	pauseSettings  = "on_error: pause\nworkers: 4\ntransforms: [test]\n"
	pausedTopic    = "topics: [{match: 'ord.*', paused: true}]\n"
	failingValue   = "failing"
	misroutedValue = "misrouted"
)

// runPerGuarantee sets a step that fails failingValue, and gives misroutedValue an invalid topic.
func runPerGuarantee(t *testing.T, settings string, test func(*relaytest.Fixture)) {
	t.Helper()
	for _, guarantee := range []config.Guarantee{config.AtLeastOnce, config.ExactlyOnce} {
		t.Run(string(guarantee), func(t *testing.T) {
			text := relaytest.SingleDestination + settings + "guarantee: " + string(guarantee)
			relaytest.Run(t, text, func(f *relaytest.Fixture) {
				f.Step = applyTestStep
				test(f)
			})
		})
	}
}

func applyTestStep(input *record.Record) error {
	switch string(input.Value) {
	case failingValue:
		return errors.New("invalid value")
	case misroutedValue:
		input.Topic = "invalid name"
	}
	return nil
}

func findPartition(f *relaytest.Fixture, index int32) status.Partition {
	for _, partition := range f.Relay.Stats().Partitions {
		if partition.Partition == index {
			return partition
		}
	}
	return status.Partition{}
}

func waitForPause(f *relaytest.Fixture, offset int64) (pause *status.Pause) {
	f.Helper()
	f.WaitUntil(fmt.Sprintf("partition 0 is paused and committed at offset %d", offset), func() bool {
		pause = findPartition(f, 0).Pause
		return pause != nil && pause.Offset == offset && f.CommittedOffset(0) == offset
	})
	return pause
}

func fetchMetadata(f *relaytest.Fixture) checkpoint.CommitMetadata {
	name := kafka.TopicPartition{Topic: relaytest.Topic}
	commits, _ := f.Source.Group(relaytest.Group).FetchCommittedOffsets(f.Context(), []kafka.TopicPartition{name})
	metadata, _ := checkpoint.ParseCommitMetadata(commits[name].Metadata)
	return metadata
}

func startAndJoin(f *relaytest.Fixture) {
	f.Start()
	f.WaitUntil("the assignment", func() bool { return f.Relay.Stats().AssignmentCount > 0 })
}

func restartRelay(f *relaytest.Fixture, edit func(*config.Config)) {
	f.Helper()
	if err := f.Stop(); err != nil {
		f.Fatal(err)
	}
	if edit != nil {
		f.EditConfig(edit)
	}
	startAndJoin(f)
}

func rebalancePartitions(f *relaytest.Fixture) {
	f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsRevoked)
	f.Member().Rebalance(kafka.RebalanceListener.OnPartitionsAssigned)
}

// assertIdleAndReady first lets the watchdog take several samples.
func assertIdleAndReady(f *relaytest.Fixture) {
	f.Helper()
	time.Sleep(20 * time.Second)
	stats := f.Relay.Stats()
	if len(stats.Health.ReadinessErrors()) > 0 || stats.BufferedBytes != 0 || stats.InFlight().Records != 0 {
		f.Errorf("health %+v with %d bytes buffered and counts %+v", stats.Health, stats.BufferedBytes, stats.Counts)
	}
}

func TestPauseIsReportedOnceAndKeptUntilItsRecordIsSkipped(t *testing.T) {
	for _, badValue := range []string{failingValue, misroutedValue, relaytest.RejectedValue} {
		runPerGuarantee(t, pauseSettings, func(f *relaytest.Fixture) {
			f.Source.Append(0, "a", badValue, "b", "c", "d")
			startAndJoin(f)
			pause := waitForPause(f, 1)
			abortCount := f.Relay.Stats().AbortedTransactions
			rebalancePartitions(f)
			f.Source.Append(0, "e")
			f.Source.Append(1, "other")
			assertIdleAndReady(f)
			stats := f.Relay.Stats()
			reasons := stats.Health.PausedReasons
			if len(reasons) != 1 || !strings.Contains(reasons[0], "orders/0/1") || pause.Cause == "" {
				f.Errorf("%s: health %+v for %+v", badValue, stats.Health, pause)
			}
			if stats.Partitions[0].Lag != 5 || f.CommittedOffset(1) != 1 || stats.Failed.Records != 1 ||
				stats.AbortedTransactions != abortCount {
				f.Errorf("%s: partitions %+v and counts %+v", badValue, stats.Partitions, stats.Counts)
			}
			lines := f.Logs.FilterMessage(logevent.PausedAtBadRecord).All()
			if len(lines) != 1 || lines[0].ContextMap()["record"] != "orders/0/1" {
				f.Errorf("%s: log lines %+v, expected one for orders/0/1", badValue, lines)
			}

			restartRelay(f, nil)
			restored := waitForPause(f, 1)
			metadata := fetchMetadata(f)
			if restored.Since.UnixMilli() != pause.Since.UnixMilli() || !metadata.Halted ||
				metadata.PausedSince != pause.Since.UnixMilli() || metadata.PausedStep != pause.Step {
				f.Errorf("%s: %+v with metadata %+v, expected %+v", badValue, restored, metadata, pause)
			}
			f.AssertValues(f.Destination, relaytest.Topic, "a")

			restartRelay(f, func(cfg *config.Config) { cfg.SkipRecords = config.SkipRecords{"orders/0/1"} })
			f.WaitForCommit()
			f.AssertValues(f.Destination, relaytest.Topic, "a", "b", "c", "d", "e")
			metadata = fetchMetadata(f)
			if metadata.Halted || metadata.PausedSince != 0 || f.Relay.Health().PausedReasons != nil {
				f.Errorf("%s: metadata %+v and health %+v after the skip", badValue, metadata, f.Relay.Health())
			}
		})
	}
}

// pauseModel predicts what a relay under on_error: pause delivers.
type pauseModel struct {
	*relaytest.Fixture
	random  *rand.Rand
	skipped config.SkipRecords
}

func (m *pauseModel) appendRecords(partition int32) {
	badValues := []string{failingValue, misroutedValue, relaytest.RejectedValue}
	for range m.random.IntN(30) {
		value := strconv.Itoa(len(m.Source.ListValues(relaytest.Topic, partition)))
		if m.random.IntN(15) == 0 {
			value = badValues[m.random.IntN(len(badValues))]
		}
		m.Source.Append(partition, value)
	}
}

func formatLocation(partition int32, offset int64) string {
	return fmt.Sprintf("%s/%d/%d", relaytest.Topic, partition, offset)
}

// predictDelivery returns the values before the first bad record that is not skipped, and the offset at which they end.
func (m *pauseModel) predictDelivery(partition int32) (values []string, endOffset int64, isPaused bool) {
	for _, value := range m.Source.ListValues(relaytest.Topic, partition) {
		if _, err := strconv.Atoi(value); err == nil {
			values = append(values, value)
		} else if !slices.Contains(m.skipped, formatLocation(partition, endOffset)) {
			return values, endOffset, true
		}
		endOffset++
	}
	return values, endOffset, false
}

func (m *pauseModel) applyRandomEvent() {
	partition := m.random.Int32N(relaytest.PartitionCount)
	switch m.random.IntN(6) {
	case 0:
		restartRelay(m.Fixture, nil)
	case 1:
		rebalancePartitions(m.Fixture)
	case 2:
		if _, offset, ok := m.predictDelivery(partition); ok {
			m.skipped = append(m.skipped, formatLocation(partition, offset))
			restartRelay(m.Fixture, func(cfg *config.Config) { cfg.SkipRecords = m.skipped })
		}
	case 3:
		delay := time.Duration(m.random.IntN(100)) * time.Millisecond
		name := kafka.TopicPartition{Topic: relaytest.Topic, Partition: partition}
		m.Destination.SetFault(name, relaytest.Fault{Delay: delay})
	default:
		m.appendRecords(partition)
	}
}

// assertDelivery requires a prefix of the predicted values, or all of them.
func (m *pauseModel) assertDelivery(isComplete bool) {
	m.Helper()
	for partition := range int32(relaytest.PartitionCount) {
		expected, endOffset, _ := m.predictDelivery(partition)
		actual := m.Destination.ListValues(relaytest.Topic, partition)
		committed := m.CommittedOffset(partition)
		if !isComplete {
			expected = expected[:min(len(actual), len(expected))]
			endOffset = min(committed, endOffset)
		}
		if !slices.Equal(actual, expected) || committed != endOffset {
			m.Fatalf("partition %d has %q at offset %d, expected %q at offset %d",
				partition, actual, committed, expected, endOffset)
		}
	}
}

func TestRandomRestartsAndRebalancesDeliverExactlyTheRecordsBeforeAPause(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			runPerGuarantee(t, pauseSettings, func(f *relaytest.Fixture) {
				model := &pauseModel{Fixture: f, random: rand.New(rand.NewPCG(seed, 0))}
				f.Destination.RejectsBeforeAppend.Store(seed%2 == 0)
				f.Step = func(input *record.Record) error { // the delays reorder the batches among the workers
					time.Sleep(time.Duration((uint64(input.Source().Offset)*7+seed)%11) * time.Millisecond)
					return applyTestStep(input)
				}
				startAndJoin(f)
				for range 30 {
					model.applyRandomEvent()
					time.Sleep(time.Duration(model.random.IntN(400)) * time.Millisecond)
					model.assertDelivery(false)
				}
				assertIdleAndReady(f)
				model.assertDelivery(true)
				for partition := range int32(relaytest.PartitionCount) {
					_, offset, isPaused := model.predictDelivery(partition)
					pause := findPartition(f, partition).Pause
					if (pause != nil) != isPaused || isPaused && pause.Offset != offset {
						f.Errorf("partition %d has pause %+v, expected %t at offset %d",
							partition, pause, isPaused, offset)
					}
				}
			})
		})
	}
}

// With a backlog that fills the budget, at_least_once discards the batch with the bad record.
func TestPartitionThatIsHeldAtItsBadRecordIsPausedAfterTheOutage(t *testing.T) {
	runPerGuarantee(t, pauseSettings+"memory_limit: 96MiB\n", func(f *relaytest.Fixture) {
		down := kafka.TopicPartition{Topic: relaytest.Topic}
		values := slices.Repeat([]string{strings.Repeat("x", 200<<10)}, 31) // the last shares the bad record's batch
		f.Destination.SetFault(down, relaytest.Fault{Delay: time.Hour})
		f.Source.Append(0, append(slices.Clone(values), failingValue, "later")...)
		f.Source.Append(1, "other")
		f.Start()
		f.WaitUntil("a hold", func() bool { return f.Logs.FilterMessage(logevent.PartitionsHeld).Len() > 0 })
		f.Destination.SetFault(down, relaytest.Fault{})
		waitForPause(f, 31)
		assertIdleAndReady(f)
		deliveredCount := len(f.Destination.ListValues(relaytest.Topic, 0))
		if deliveredCount != len(values) {
			f.Errorf("%d records were delivered, expected %d", deliveredCount, len(values))
		}
	})
}

// Both batches of partition 0 leave the steps during a slow commit. The second is pinned, to look up its topic.
func TestPinnedBatchAfterABadRecordIsNotDelivered(t *testing.T) {
	runPerGuarantee(t, pauseSettings, func(f *relaytest.Fixture) {
		f.Step = func(input *record.Record) error {
			if input.Source().Partition == 0 {
				time.Sleep(200 * time.Millisecond)
			}
			return applyTestStep(input)
		}
		slow := kafka.TopicPartition{Topic: relaytest.Topic, Partition: 1}
		f.Destination.SetFault(slow, relaytest.Fault{Delay: 2 * time.Second})
		f.Source.Append(0, "a", failingValue, "b", "c", misroutedValue)
		f.Source.Append(1, "slow")
		f.Start()
		waitForPause(f, 1)
		assertIdleAndReady(f)
		f.AssertValues(f.Destination, relaytest.Topic, "a")
	})
}

func TestHoldEndsIfItsProbeIsRejected(t *testing.T) {
	settings := relaytest.SingleDestination + "on_error: pause\nguarantee: exactly_once"
	relaytest.Run(t, settings, func(f *relaytest.Fixture) {
		down := kafka.TopicPartition{Topic: relaytest.Topic}
		f.Destination.SetFault(down, relaytest.Fault{Delay: time.Hour})
		f.Source.Append(0, relaytest.RejectedValue)
		f.Source.Append(1, "other")
		f.Start()
		f.WaitUntil("the relay is stuck", func() bool { return len(f.Relay.Health().StuckReasons) > 0 })
		f.Destination.SetFault(down, relaytest.Fault{})
		waitForPause(f, 0)
		assertIdleAndReady(f)
	})
}

func TestRetentionEndsAPauseAtADeletedRecord(t *testing.T) {
	runPerGuarantee(t, pauseSettings, func(f *relaytest.Fixture) {
		f.Source.Append(0, "a", relaytest.RejectedValue, "deleted", "b")
		f.Start()
		waitForPause(f, 1)
		f.Source.SetPartition(kafka.TopicPartition{Topic: relaytest.Topic},
			kafkafake.PartitionState{LogStartOffset: 3, LastStableOffset: 4, HighWatermark: 4})
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic, "a", "b")
		stats := f.Relay.Stats()
		if stats.LostOffsets != 2 || stats.Health.PausedReasons != nil {
			f.Errorf("%d offsets lost, expected 2; health %+v", stats.LostOffsets, stats.Health)
		}
	})
}

func TestPausedTopicKeepsItsStartOffsetAndReportsLagAndGaps(t *testing.T) {
	runPerGuarantee(t, pausedTopic, func(f *relaytest.Fixture) {
		f.EditConfig(func(cfg *config.Config) { cfg.Source.Start.Latest = true })
		f.Source.Append(0, "old")
		startAndJoin(f)
		f.Source.Append(0, "deleted", "a", "b")
		pause := waitForPause(f, 1)
		assertIdleAndReady(f)
		stats := f.Relay.Stats()
		if pause.Reason != status.PausedBySetting || stats.Partitions[0].Lag != 3 || stats.Read.Records != 0 ||
			stats.Health.PausedReasons != nil || f.Logs.FilterMessage(logevent.TopicsPaused).Len() != 1 {
			f.Errorf("%+v with partitions %+v and health %+v", pause, stats.Partitions, stats.Health)
		}

		f.Source.SetPartition(kafka.TopicPartition{Topic: relaytest.Topic},
			kafkafake.PartitionState{LogStartOffset: 2, LastStableOffset: 4, HighWatermark: 4})
		waitForPause(f, 2)
		assertIdleAndReady(f)
		if f.Relay.Stats().LostOffsets != 1 {
			f.Errorf("%d offsets lost, expected 1", f.Relay.Stats().LostOffsets)
		}

		restartRelay(f, func(cfg *config.Config) { cfg.Topics = nil })
		f.WaitForCommit()
		f.AssertValues(f.Destination, relaytest.Topic, "a", "b")
	})
}

func assertIncomplete(f *relaytest.Fixture, expectedText string) {
	f.Helper()
	err := f.Wait()
	if !errors.Is(err, stopoffsets.ErrIncomplete) || !strings.Contains(err.Error(), expectedText) ||
		f.Relay.ReachedEnd() {
		f.Errorf("Run = %v, expected an incomplete copy that names %s", err, expectedText)
	}
}

func TestStopAtEndRelaysTheOtherPartitionsAndFailsWhileOneIsPaused(t *testing.T) {
	runPerGuarantee(t, pauseSettings+"stop_at_end: true\n", func(f *relaytest.Fixture) {
		f.Source.Append(0, "a", failingValue, "b")
		f.Source.Append(1, relaytest.Sequence(0, 50)...)
		f.Source.FetchDelay.Store(int64(time.Second))
		f.Start()
		assertIncomplete(f, "orders/0/1")
		if f.CommittedOffset(0) != 1 || f.CommittedOffset(1) != 50 {
			f.Errorf("offsets %d and %d, expected 1 and 50", f.CommittedOffset(0), f.CommittedOffset(1))
		}

		f.Step = func(*record.Record) error { return nil } // the stored pause must not end the next run
		f.Start()
		if err := f.Wait(); err != nil {
			f.Error(err)
		}
		f.AssertValues(f.Destination, relaytest.Topic, "a", failingValue, "b")
	})
	runPerGuarantee(t, pausedTopic+"stop_at_end: true\n", func(f *relaytest.Fixture) {
		f.Source.Append(0, "a")
		f.Start()
		assertIncomplete(f, "orders[0]")
	})
}

// firstPartitionListener leaves all partitions but the first to another member.
type firstPartitionListener struct{ kafka.RebalanceListener }

func (l firstPartitionListener) OnPartitionsAssigned(partitions []kafka.TopicPartition) {
	l.RebalanceListener.OnPartitionsAssigned(partitions[:1])
}

func TestStopAtEndTakesOverAPartitionThatAnotherMemberHasPaused(t *testing.T) {
	settings := relaytest.SingleDestination + pauseSettings + "stop_at_end: true\n"
	relaytest.Run(t, settings, func(f *relaytest.Fixture) {
		f.Step = applyTestStep
		f.Source.Append(0, "a", failingValue)
		f.Source.Append(1, failingValue)
		f.EditClients = func(clients *client.Factory) {
			openMember := clients.GroupMember
			clients.GroupMember = func(readerIndex int, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
				if f.Member() == nil {
					listener = firstPartitionListener{listener}
				}
				return openMember(readerIndex, listener)
			}
		}
		f.Start()
		assertIncomplete(f, "orders/1/0")
		f.AssertValues(f.Destination, relaytest.Topic, "a")
	})
}

func TestSkipRecordsSkipsOnlyItsEntriesBeforeAnyStep(t *testing.T) {
	const settings = "transforms: [test]\ndead_letter: {topic: dead-letters}\nerror_limit: 1/1m\n" +
		"skip_records: [orders/0/5, orders/0/01, orders/0/3, orders/0/4, orders/0/99, orders/2/0, order/0/0]\n"
	runPerGuarantee(t, settings, func(f *relaytest.Fixture) {
		var stepCount atomic.Int64
		f.Step = func(*record.Record) error {
			stepCount.Add(1)
			return nil
		}
		f.Source.Append(0, relaytest.Sequence(0, 7)...)
		f.Source.Append(1, relaytest.Sequence(0, 7)...)
		f.Start()
		f.WaitForCommit()
		assertIdleAndReady(f)
		f.AssertValues(f.Destination, relaytest.Topic, "0", "2", "6")
		counts := f.Relay.Stats().Counts
		if counts.SkippedBySetting != 4 || counts.Skipped != (status.RecordTotals{Records: 4, Bytes: 4}) ||
			counts.Relayed.Records != 10 || counts.Failed.Records != 0 || stepCount.Load() != 10 {
			f.Errorf("counts %+v after %d calls of the step", counts, stepCount.Load())
		}
		skips := f.Logs.FilterMessage(logevent.RecordsSkippedBySetting)
		warnings := f.Logs.FilterMessage(logevent.SkipRecordsUnmatched)
		if skips.FilterField(zap.Int64s("offsets", []int64{3, 4, 5})).Len() != 1 ||
			warnings.FilterField(zap.Strings("entries", []string{"orders/2/0", "order/0/0"})).Len() != 1 {
			f.Errorf("log lines %+v and %+v", skips.All(), warnings.All())
		}
	})
}
