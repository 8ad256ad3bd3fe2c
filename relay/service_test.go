package relay_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/transform"
)

// runPerGuarantee gives test a fixture whose step appends "a" to each value.
func runPerGuarantee(t *testing.T, test func(*relaytest.Fixture)) {
	t.Helper()
	for _, guarantee := range []string{"at_least_once", "exactly_once"} {
		t.Run(guarantee, func(t *testing.T) {
			settings := relaytest.SingleDestination + "transforms: [test]\nguarantee: " + guarantee
			relaytest.Run(t, settings, func(f *relaytest.Fixture) {
				f.Step = newSuffixStep("a")
				test(f)
			})
		})
	}
}

func newSuffixStep(suffix string) transform.Func {
	return func(record *transform.Record) error {
		record.Value = []byte(string(record.Value) + suffix)
		return nil
	}
}

// startAndRelayFirstRecord returns once "0a" is committed.
func startAndRelayFirstRecord(f *relaytest.Fixture) *relay.Service {
	f.Source.Append(0, "0")
	service := f.StartService()
	f.WaitForCommit()
	f.Step = newSuffixStep("b")
	return service
}

// listRelayedValues ignores the partitioning, since records without a key may be spread.
func listRelayedValues(f *relaytest.Fixture) []string {
	values := slices.Concat(f.Destination.ListValues(relaytest.Topic, 0), f.Destination.ListValues(relaytest.Topic, 1))
	return slices.Sorted(slices.Values(values))
}

func assertRelayedValues(f *relaytest.Fixture, expected ...string) {
	f.Helper()
	f.WaitForCommit()
	actual := listRelayedValues(f)
	if !slices.Equal(actual, expected) {
		f.Errorf("the destination has %q, expected %q", actual, expected)
	}
}

func setDestinationDelay(f *relaytest.Fixture, delay time.Duration) {
	for partition := range int32(relaytest.PartitionCount) {
		name := kafka.TopicPartition{Topic: relaytest.Topic, Partition: partition}
		f.Destination.SetFault(name, relaytest.Fault{Delay: delay})
	}
}

func TestReloadsUnderLoadKeepTheMemberTheCountersAndReadiness(t *testing.T) {
	runPerGuarantee(t, func(f *relaytest.Fixture) {
		service := startAndRelayFirstRecord(f)
		member := f.Member()
		setDestinationDelay(f, 30*time.Millisecond)
		recordCount := 1
		for _, suffix := range strings.Split("bcdefghij", "") {
			f.Step = newSuffixStep(suffix)
			reload := f.StartReload(service, nil)
			for remaining := 50; remaining > 0; remaining -= len(reload.Result) {
				f.Source.Append(0, strconv.Itoa(recordCount))
				recordCount++
				time.Sleep(7 * time.Millisecond)
				stats := service.Stats()
				if len(stats.Health.ReadinessErrors()) > 0 || len(stats.Partitions) != relaytest.PartitionCount {
					f.Fatalf("health = %+v with %d partitions", stats.Health, len(stats.Partitions))
				}
			}
			kafkatest.RequireNoError(f, <-reload.Result)
		}
		f.WaitForCommit()
		kafkatest.RequireNoError(f, f.Stop())

		values := listRelayedValues(f)
		suffixes := make([]byte, recordCount)
		for _, value := range values {
			id, _ := strconv.Atoi(value[:len(value)-1])
			suffixes[id] = value[len(value)-1]
		}
		if len(values) != recordCount || !slices.IsSorted(suffixes) ||
			string(slices.Compact(suffixes)) != "abcdefghij" {
			f.Errorf("%d records were relayed as %q", recordCount, values)
		}
		stats := service.Stats()
		if f.Member() != member || stats.Relayed.Records != int64(recordCount) || stats.InFlight().Records != 0 {
			f.Errorf("member kept: %t, counts = %+v", f.Member() == member, stats.Counts)
		}
	})
}

func TestReloadWaitsForADestinationWhileOtherPartitionsFlow(t *testing.T) {
	settings := "destination: {brokers: [localhost:2], partitioning: preserve}\ntransforms: [test]"
	relaytest.Run(t, settings, func(f *relaytest.Fixture) {
		f.Step = newSuffixStep("a")
		service := startAndRelayFirstRecord(f)
		f.Destination.SetFault(kafka.TopicPartition{Topic: relaytest.Topic}, relaytest.Fault{Delay: time.Hour})
		f.Source.Append(0, "1")
		time.Sleep(time.Second)

		reload := f.StartReload(service, nil)
		time.Sleep(10 * time.Second)
		f.Source.Append(1, "2")
		time.Sleep(3 * time.Second)
		if f.CommittedOffset(1) != 1 {
			f.Error("the pending reload has stopped partition 1")
		}
		time.Sleep(10 * time.Minute)
		if len(reload.Result) > 0 || !strings.Contains(reload.Cause.Err().Error(), logevent.NotAcknowledging) {
			f.Fatalf("the reload is not waiting for the destination: %v", reload.Cause.Err())
		}
		setDestinationDelay(f, 0)
		kafkatest.RequireNoError(f, <-reload.Result)
		f.Source.Append(0, "3")
		assertRelayedValues(f, "0a", "1a", "2a", "3b")
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestOutageDuringTheDrainOfAReloadDuplicatesNothing(t *testing.T) {
	for name, setOutage := range map[string]func(*relaytest.Fixture, bool){
		"destination": func(f *relaytest.Fixture, isDown bool) { f.Destination.Paused.Store(isDown) },
		"coordinator": func(f *relaytest.Fixture, isDown bool) {
			var hook *func(apply func()) error
			if isDown {
				hook = new(func(func()) error { return errors.New("no coordinator") })
			}
			f.Source.CommitHook.Store(hook)
			f.Destination.CommitHook.Store(hook)
		},
	} {
		// The outage begins in each phase of the reload.
		for delay := time.Duration(0); delay < 400*time.Millisecond; delay += 50 * time.Millisecond {
			t.Run(name+"/"+delay.String(), func(t *testing.T) {
				runPerGuarantee(t, func(f *relaytest.Fixture) {
					service := startAndRelayFirstRecord(f)
					setDestinationDelay(f, 100*time.Millisecond)
					f.Source.FetchDelay.Store(int64(20 * time.Millisecond))
					f.Source.Append(0, relaytest.Sequence(1, 200)...)
					time.Sleep(300 * time.Millisecond)
					reload := f.StartReload(service, nil)
					time.Sleep(delay)
					setOutage(f, true)
					time.Sleep(time.Minute)
					setOutage(f, false)
					kafkatest.RequireNoError(f, <-reload.Result)
					f.WaitForCommit()
					kafkatest.RequireNoError(f, f.Stop())
					// The fake producer drops a write that is abandoned, where a broker may have appended it.
					errorCount := f.Logs.FilterMessageSnippet(logevent.PreviousRunFailed).Len()
					if len(listRelayedValues(f)) != 200 || errorCount > 0 {
						f.Errorf("%d drains failed, and the destination has %q", errorCount, listRelayedValues(f))
					}
				})
			})
		}
	}
}

func TestSettingsThatFailAgainstTheClustersLeaveThePreviousOnes(t *testing.T) {
	for name, edit := range map[string]func(*config.Config){
		"missing source topic": func(cfg *config.Config) { cfg.Source.Topics = []string{relaytest.Topic, "missing"} },
		"missing destination topic": func(cfg *config.Config) {
			cfg.Destination.Topic = "missing"
			cfg.Destination.CreateTopics = false
		},
	} {
		t.Run(name, func(t *testing.T) {
			runPerGuarantee(t, func(f *relaytest.Fixture) {
				service := startAndRelayFirstRecord(f)
				err := <-f.StartReload(service, edit).Result
				if err == nil || !strings.Contains(err.Error(), "missing") {
					f.Errorf("Replace returned %v", err)
				}
				f.Source.Append(0, "1")
				assertRelayedValues(f, "0a", "1a")
				if service.Stats().AssignmentCount != 1 {
					f.Errorf("the reader was assigned partitions %d times", service.Stats().AssignmentCount)
				}
				kafkatest.RequireNoError(f, f.Stop())
			})
		})
	}
}

func TestReloadChangesTheSubscriptionOfTheSameMember(t *testing.T) {
	runPerGuarantee(t, func(f *relaytest.Fixture) {
		service := startAndRelayFirstRecord(f)
		member := f.Member()
		f.Source.PutTopic(kafka.Topic{Name: "payments", PartitionCount: 1}, nil)
		addTopic := func(cfg *config.Config) { cfg.Source.Topics = []string{relaytest.Topic, "payments"} }
		kafkatest.RequireNoError(f, <-f.StartReload(service, addTopic).Result)
		f.Source.Append(0, "1")
		assertRelayedValues(f, "0a", "1b")
		if f.Member() != member || len(service.Stats().Partitions) != relaytest.PartitionCount+1 {
			f.Errorf("member kept: %t, partitions = %v", f.Member() == member, service.Stats().Partitions)
		}
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestReloadThatAddsADeniedTopicLeavesThePreviousSettings(t *testing.T) {
	errDenied := errors.New("denied")
	for _, method := range []string{"CheckReadable", "CheckWritable"} {
		t.Run(method, func(t *testing.T) {
			runPerGuarantee(t, func(f *relaytest.Fixture) {
				service := startAndRelayFirstRecord(f)
				f.Source.PutTopic(kafka.Topic{Name: "payments", PartitionCount: 1}, nil)
				f.Source.SetError(method, errDenied)
				f.Destination.SetError(method, errDenied)
				addTopic := func(cfg *config.Config) { cfg.Source.Topics = []string{relaytest.Topic, "payments"} }
				if err := <-f.StartReload(service, addTopic).Result; !errors.Is(err, errDenied) {
					f.Errorf("Replace returned %v", err)
				}
				f.Source.Append(0, "1")
				assertRelayedValues(f, "0a", "1a")
				kafkatest.RequireNoError(f, f.Stop())
			})
		})
	}
}

// deniedOffsetsAdmin fails each request for the offsets of payments once isDenied is set, as a missing ACL does.
type deniedOffsetsAdmin struct {
	kafka.Admin
	isDenied atomic.Bool
}

func (a *deniedOffsetsAdmin) FetchCommittedOffsets(
	ctx context.Context, partitions []kafka.TopicPartition,
) (kafka.CommittedOffsets, error) {
	if a.isDenied.Load() && slices.Contains(partitions, kafka.TopicPartition{Topic: "payments"}) {
		return nil, errors.New("denied")
	}
	return a.Admin.FetchCommittedOffsets(ctx, partitions)
}

func TestReloadRemovesATopicWhoseACLWasRevoked(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination+"transforms: [test]", func(f *relaytest.Fixture) {
		admin := &deniedOffsetsAdmin{Admin: f.Source}
		f.EditClients = func(clients *client.Factory) {
			clients.SourceAdmin = func() (kafka.Admin, error) { return admin, nil }
		}
		f.Source.PutTopic(kafka.Topic{Name: "payments", PartitionCount: 1}, nil)
		f.EditConfig(func(cfg *config.Config) { cfg.Source.Topics = []string{relaytest.Topic, "payments"} })
		f.Step = newSuffixStep("a")
		service := startAndRelayFirstRecord(f)
		admin.isDenied.Store(true)
		reload := f.StartReload(service, func(cfg *config.Config) { cfg.Source.Topics = []string{relaytest.Topic} })
		f.WaitUntil("the reload has ended", func() bool { return len(reload.Result) > 0 })
		kafkatest.RequireNoError(f, <-reload.Result)
		f.Source.Append(0, "1")
		assertRelayedValues(f, "0a", "1b")
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestReloadSkipsARecordThatPausesOrHangs(t *testing.T) {
	for name, handleBadRecord := range map[string]func() error{
		"pause": func() error { return errors.New("invalid") },
		"hang": func() error {
			time.Sleep(30 * time.Minute)
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			runPerGuarantee(t, func(f *relaytest.Fixture) {
				f.EditConfig(func(cfg *config.Config) { cfg.OnError = config.OnErrorPause })
				f.Step = func(record *transform.Record) error {
					if string(record.Value) == "bad" {
						return handleBadRecord()
					}
					return nil
				}
				f.Source.Append(0, "0", "bad", "2", "3", "4")
				service := f.StartService()
				time.Sleep(10 * time.Second)
				skipRecord := func(cfg *config.Config) { cfg.SkipRecords = config.SkipRecords{"orders/0/1"} }
				kafkatest.RequireNoError(f, <-f.StartReload(service, skipRecord).Result)
				f.WaitForCommit()
				time.Sleep(time.Hour) // the previous relay's step returns
				assertRelayedValues(f, "0", "2", "3", "4")
				kafkatest.RequireNoError(f, f.Stop())
			})
		})
	}
}

func TestStopAtEachPhaseOfAReloadIsClean(t *testing.T) {
	for delay := time.Duration(0); delay < 800*time.Millisecond; delay += 50 * time.Millisecond {
		t.Run(delay.String(), func(t *testing.T) {
			runPerGuarantee(t, func(f *relaytest.Fixture) {
				service := startAndRelayFirstRecord(f)
				setDestinationDelay(f, 50*time.Millisecond)
				f.Source.FetchDelay.Store(int64(20 * time.Millisecond))
				f.Source.Append(0, relaytest.Sequence(1, 300)...)
				time.Sleep(300 * time.Millisecond)
				reload := f.StartReload(service, nil)
				time.Sleep(delay)
				reload.Cancel()
				kafkatest.RequireNoError(f, f.Stop())
				if err := <-reload.Result; err != nil && !errors.Is(err, context.Canceled) {
					f.Error(err)
				}
				if int64(len(listRelayedValues(f))) != f.CommittedOffset(0) || service.Health().NotReadyReason == "" {
					f.Errorf("committed %d of %d, health = %+v",
						f.CommittedOffset(0), len(listRelayedValues(f)), service.Health())
				}
			})
		})
	}
}

// unreachableAdmin is a cluster that does not respond before isUp is set.
type unreachableAdmin struct {
	kafka.Admin
	isUp *atomic.Bool
}

func (a unreachableAdmin) DescribeCluster(ctx context.Context) (kafka.ClusterInfo, error) {
	if !a.isUp.Load() {
		return kafka.ClusterInfo{}, errors.New("unreachable")
	}
	return a.Admin.DescribeCluster(ctx)
}

func TestReloadBeforeTheStartWritesNothingWithThePreviousSteps(t *testing.T) {
	runPerGuarantee(t, func(f *relaytest.Fixture) {
		var isUp [2]atomic.Bool // for each relay
		setAdmin := func(index int) {
			f.EditClients = func(clients *client.Factory) {
				admin := unreachableAdmin{f.Source, &isUp[index]}
				clients.SourceAdmin = func() (kafka.Admin, error) { return admin, nil }
			}
		}
		f.Source.Append(0, "0")
		setAdmin(0)
		service := f.StartService()
		time.Sleep(time.Minute)
		setAdmin(1)
		f.Step = newSuffixStep("b")
		reload := f.StartReload(service, nil)
		for index := range isUp {
			time.Sleep(time.Minute)
			isUp[index].Store(true)
		}
		kafkatest.RequireNoError(f, <-reload.Result)
		assertRelayedValues(f, "0b")
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestReloadReplacesAStepWhoseDependencyIsDown(t *testing.T) {
	runPerGuarantee(t, func(f *relaytest.Fixture) {
		f.Step = func(*transform.Record) error { return transform.Unavailable(errors.New("down")) }
		f.Source.Append(0, "0")
		service := f.StartService()
		time.Sleep(time.Minute)
		f.Step = newSuffixStep("b")
		kafkatest.RequireNoError(f, <-f.StartReload(service, nil).Result)
		assertRelayedValues(f, "0b")
		kafkatest.RequireNoError(f, f.Stop())
	})
}

func TestReplacedRelaysAreGarbageCollected(t *testing.T) {
	runPerGuarantee(t, func(f *relaytest.Fixture) {
		service := startAndRelayFirstRecord(f)
		var replaced []weak.Pointer[config.Config]
		for range 5 {
			replaced = append(replaced, weak.Make(service.Stats().Config))
			kafkatest.RequireNoError(f, <-f.StartReload(service, nil).Result)
			time.Sleep(time.Minute) // for the timers of drain_timeout
		}
		service.Health()
		runtime.GC()
		runtime.GC() // sync.Pool keeps its items for one cycle
		for index, pointer := range replaced {
			if pointer.Value() != nil {
				f.Errorf("the settings of relay %d are still reachable", index)
			}
		}
		kafkatest.RequireNoError(f, f.Stop())
	})
}
