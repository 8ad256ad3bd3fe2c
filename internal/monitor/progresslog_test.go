package monitor

import (
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// simulation is a Monitor without a listener, which samples a simulatedRelay in virtual time.
type simulation struct {
	*testing.T
	*simulatedRelay
	monitor *Monitor
	logs    *observer.ObservedLogs

	mutex     sync.Mutex
	published status.Snapshot
}

func runSimulation(t *testing.T, test func(*simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{T: t, simulatedRelay: newSimulatedRelay(4, "orders")}
		s.config.HTTP.Address = ""
		s.stats.Config = &s.config
		s.published = s.stats
		core, logs := observer.New(zap.InfoLevel)
		s.logs = logs
		monitor, err := Start(s.config, fakeSource(func() status.Snapshot {
			s.mutex.Lock()
			defer s.mutex.Unlock()
			return s.published
		}), new(ErrorLog), zap.New(core))
		kafkatest.RequireNoError(t, err)
		defer monitor.Close()
		s.monitor = monitor
		s.stats.Partitions = slices.Clone(s.stats.Partitions)
		test(s)
	})
}

// advanceSeconds leaves s.stats unshared, so that the test can edit it.
func (s *simulation) advanceSeconds(count int) {
	for range count {
		s.mutex.Lock()
		s.published = s.advanceOneSecond()
		s.mutex.Unlock()
		time.Sleep(time.Second)
		synctest.Wait()
	}
	s.stats.Partitions = slices.Clone(s.stats.Partitions)
	s.stats.Destinations = slices.Clone(s.stats.Destinations)
}

// assertLog advances by seconds, expects exactly these messages in that time, and returns the last one's fields.
func (s *simulation) assertLog(seconds int, expected ...string) (fields map[string]any) {
	s.Helper()
	s.advanceSeconds(seconds)
	var actual []string
	for _, entry := range s.logs.TakeAll() {
		actual = append(actual, entry.Message)
		fields = entry.ContextMap()
	}
	if !slices.Equal(actual, expected) {
		s.Fatalf("the log has %q, expected %q; the last line has %v", actual, expected, fields)
	}
	return fields
}

func (s *simulation) assertFields(actual, expected map[string]any) {
	s.Helper()
	for key, value := range expected {
		if actual[key] != value {
			s.Errorf("%s = %v, expected %v", key, actual[key], value)
		}
	}
}

func TestBacklogIsLoggedSoonAndThenEachMinuteUntilCaughtUp(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.stats.Partitions[2].Lag = 150 * 900
		s.assertFields(s.assertLog(7, logevent.RelayBehind), map[string]any{
			"records_per_second": int64(1300), "lag_records": int64(143*900 + 300), "bottleneck": "source",
			"lag_known": nil,
		})
		s.assertLog(59)
		s.assertLog(1, logevent.RelayBehind)
		s.assertLog(60, logevent.RelayBehind)
		s.assertLog(15)
		s.assertFields(s.assertLog(10, logevent.RelayCaughtUp), map[string]any{"partitions": int64(4)})
		s.assertLog(600)
	})
}

func TestBurstyTrafficDoesNotFlap(t *testing.T) {
	for seed := range uint64(10) {
		runSimulation(t, func(s *simulation) {
			s.assertLog(3, logevent.RelayCaughtUp)
			random := rand.New(rand.NewPCG(seed, 0))
			for range 50 {
				s.stats.Partitions[random.IntN(4)].Lag += random.Int64N(10 * 900)
				s.inputRate = random.Int64N(101)
				s.assertLog(11)
			}
		})
	}
}

// The total lag stays below one second of reads, and the lag in seconds stays small.
func TestOnePartitionThatDoesNotAdvanceIsBehind(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.inputRate = 0
		s.capacity = 0
		s.stats.Partitions[0].Lag = 1
		for range 20 {
			s.stats.Read.Records += 1_000_000
			s.advanceSeconds(1)
		}
		s.assertLog(0, logevent.RelayBehind)
		if s.monitor.buildReport().Bottleneck.Stage == stageNone {
			s.Error("the banner reports no bottleneck while the log says that the relay is behind")
		}
	})
}

func TestUnknownLagIsNotZero(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.inputRate = 0
		s.stats.Partitions[3].IsLagUnmeasured = true
		s.assertLog(5)
		report := s.monitor.buildReport()
		if report.Bottleneck.Stage != stageUnknown || report.Sources.IsLagKnown {
			s.Errorf("before the first measurement, the report has %+v and %+v", report.Bottleneck, report.Sources)
		}
		s.stats.Partitions[3].IsLagUnmeasured = false
		s.assertLog(1, logevent.RelayCaughtUp)

		s.isSourceDown = true
		unknown := map[string]any{"lag_known": false, "lag_records": nil, "bottleneck": "outage"}
		s.assertFields(s.assertLog(17, logevent.RelayBehind), unknown)
		partitions := s.stats.Partitions
		s.stats.Partitions = nil // the session has expired
		s.stats.Health.NotReadyReason = "joining"
		delete(unknown, "bottleneck")
		s.assertFields(s.assertLog(60, logevent.RelayBehind), unknown)

		s.isSourceDown = false
		s.stats.Partitions = partitions
		s.stats.Health = status.Health{}
		s.assertLog(2, logevent.RelayCaughtUp)
	})
}

func TestDelayContinuesWhenTheLagBecomesUnknown(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.assertLog(3, logevent.RelayCaughtUp)
		s.isDestinationDown = true
		s.assertLog(10)
		s.isSourceDown = true
		s.assertLog(7, logevent.RelayBehind)
	})
}

func TestNewlyAssignedBacklogIsNeverGreen(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		partitions := s.stats.Partitions
		s.stats.Partitions = nil
		s.advanceSeconds(10)
		s.stats.Partitions = partitions
		s.stats.Partitions[0].Lag = 1_000_000
		for second := range 10 {
			s.advanceSeconds(1)
			if s.monitor.buildReport().Bottleneck.Stage == stageNone {
				s.Fatalf("the banner reports no bottleneck after %d s", second+1)
			}
		}
	})
}

func TestStandbyAndStuckRelaysHaveNotCaughtUp(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.stats.Health.StuckReasons = []string{"a selected topic cannot be created"}
		s.assertLog(100)
		s.stats.Health = status.Health{}
		s.stats.Partitions = nil
		s.assertLog(100)
	})
}

func TestPausedPartitionsAreNamedAndAreNotBehind(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.assertLog(3, logevent.RelayCaughtUp)
		s.stats.Partitions[1].Pause = &status.Pause{Reason: status.PausedAtBadRecord}
		s.assertFields(s.assertLog(300, logevent.CaughtUpExceptBlocked),
			map[string]any{"paused": "orders[1]", "partitions": int64(3)})
		banner := s.monitor.buildReport().Bottleneck
		if banner.Stage != stagePaused || extractNumbers(banner.Advice) != "1 4" {
			s.Errorf("banner = %+v, expected 1 of 4 partitions paused and no bottleneck", banner)
		}
		s.stats.Partitions[1].Pause = nil
		s.assertLog(40, logevent.RelayBehind, logevent.RelayCaughtUp)
	})
}

func TestOpenTransactionIsNamedAndDoesNotFlap(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.inputRate = 0
		for minute := range 5 {
			s.stats.Partitions[0].Lag += 500
			s.stats.Partitions[0].UnstableLag = 500 // the previous transaction has been committed
			if minute > 0 {
				s.assertLog(60)
				continue
			}
			s.assertFields(s.assertLog(60, logevent.CaughtUpExceptBlocked),
				map[string]any{"in_open_transaction": "orders[0]"})
		}
	})
}

func TestLongCommitIntervalOfExactlyOnceIsNotBehind(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.config.Guarantee = config.ExactlyOnce
		s.config.Source.CommitInterval = 30 * time.Second
		for range 10 {
			s.capacity = 0
			s.advanceSeconds(29)
			s.capacity = 1_000_000
			s.advanceSeconds(1)
		}
		s.assertLog(0, logevent.RelayCaughtUp)
	})
}

func TestBannerReportsAnOutageBeforeHealthDoes(t *testing.T) {
	for _, backlog := range []int64{0, 1_000_000} {
		for _, isSource := range []bool{true, false} {
			runSimulation(t, func(s *simulation) {
				s.stats.Partitions[0].Lag = backlog
				s.advanceSeconds(10)
				s.isSourceDown = isSource
				s.isDestinationDown = !isSource
				s.advanceSeconds(3)
				expected := map[bool][2]availability{
					true: {availabilityDown, availabilityUp}, false: {availabilityUp, availabilityDown},
				}[isSource]
				for range 20 {
					banner := s.monitor.buildReport().Bottleneck
					if strings.Contains(banner.Advice, "source.readers") {
						s.Fatalf("banner = %+v in an outage", banner)
					}
					s.advanceSeconds(1)
					r := s.monitor.buildReport()
					actual := [2]availability{r.Sources.State, r.Sinks.Destinations[0].State}
					if r.Bottleneck.Stage != stageOutage || actual != expected || r.Sources.IsLagKnown == isSource {
						s.Fatalf(
							"banner = %+v, states = %v, lag_known = %t",
							r.Bottleneck,
							actual,
							r.Sources.IsLagKnown,
						)
					}
				}
			})
		}
	}
}

func TestSlowResponsesAreNoOutage(t *testing.T) {
	for name, edit := range map[string]func(*simulation){
		"a destination quota": func(s *simulation) {
			s.isDestinationDown = true
			s.stats.Health.ThrottledBy = []string{s.config.Destination.Side.String()}
		},
		"a source quota": func(s *simulation) {
			s.isSourceDown = true
			s.stats.Health.ThrottledBy = []string{config.SideSource.String()}
		},
		"linger": func(s *simulation) {
			s.isDestinationDown = true
			s.config.Destination.Linger = 10 * time.Second
		},
	} {
		runSimulation(t, func(s *simulation) {
			edit(s)
			s.advanceSeconds(10)
			banner := s.monitor.buildReport().Bottleneck
			if banner.Stage == stageOutage {
				s.Errorf("%s: banner = %+v", name, banner)
			}
		})
	}
}

func TestReloadThatRestartsCountersGivesNoNegativeRate(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.stats.Partitions[0].Lag = 1_000_000
		s.advanceSeconds(20)
		s.stats.Destinations[0].Producers = make([]status.Producer, 4)
		s.stats.Steps = make([]step.Snapshot, 2)
		s.advanceSeconds(2)
		actual := s.monitor.buildReport().Sinks.RecordsPerSecond
		if actual != 1300 {
			s.Errorf("records_per_second = %v, expected 1300", actual)
		}
	})
}
