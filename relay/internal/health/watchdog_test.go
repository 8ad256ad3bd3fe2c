package health

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/destination"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func newTestWatchdog() *Watchdog {
	cfg := config.Default()
	return NewWatchdog(&cfg, zap.NewNop())
}

func TestOnlyAnActivityWithoutProgressHangs(t *testing.T) {
	healthy := newTestWatchdog()
	hung := newTestWatchdog()
	start := time.Now()
	for elapsed := time.Duration(0); elapsed < time.Hour; elapsed += runstate.ProgressInterval {
		advancing := Heartbeat{Activity: "advancing", Count: int64(elapsed)}
		healthy.CheckLiveness([]Heartbeat{advancing, {}}, []Heartbeat{advancing, {}}, start.Add(elapsed))
		hung.CheckLiveness(nil, []Heartbeat{advancing, {Activity: "blocked"}}, start.Add(elapsed))
		if healthy.Health(nil).LivenessError != "" {
			t.Fatalf("after %s: %+v", elapsed, healthy.Health(nil))
		}
		if strings.Contains(hung.Health(nil).LivenessError, "blocked") != (elapsed > readerTimeout) {
			t.Fatalf("after %s: %+v", elapsed, hung.Health(nil))
		}
	}
}

func TestPartitionIsStuckOnlyIfItsStageHasStalled(t *testing.T) {
	const long = time.Minute
	for name, test := range map[string]struct {
		stage      inflight.Stage
		nextOffset int64
		wait       time.Duration
		throttled  bool
		expected   string
	}{
		"idle":           {stage: inflight.StageIdle},
		"finished":       {stage: inflight.StageFinished},
		"advancing":      {stage: inflight.StageDestination, nextOffset: 1},
		"slow":           {stage: inflight.StageDestination, wait: time.Second},
		"quota":          {stage: inflight.StageDestination, wait: long, throttled: true},
		"behind a quota": {stage: inflight.StageWorker, wait: long, throttled: true},
		"endless quota":  {stage: inflight.StageDestination, wait: time.Hour, throttled: true, expected: "second"},
		"frozen":         {stage: inflight.StageDestination, wait: long, expected: "second"},
		"dead letters":   {stage: inflight.StageDeadLetter, expected: logevent.NotAcknowledging},
		"fetch":          {stage: inflight.StageFetch, expected: logevent.FetchStalled},
		"blocked":        {stage: inflight.StageBlocked, expected: "given reason"},
	} {
		watchdog := newTestWatchdog()
		assignment := new(inflight.Assignment)
		for sampleIndex, offset := range []int64{0, test.nextOffset} {
			watchdog.CheckProgress(Sample{
				Partitions: map[*inflight.Assignment]inflight.Progress{assignment: {
					Offset:    offset,
					Stage:     test.stage,
					Reason:    "given reason",
					Submitted: []int64{1, 1},
					Completed: []int64{1, 0},
				}},
				Targets: []destination.Status{
					{
						Description: "first",
					},
					{Description: "second", Endpoints: []destination.EndpointStatus{
						{Destination: status.Destination{MaxResponseWait: test.wait}, Throttled: test.throttled},
					}},
				},
				DeadLetterWait: long,
			})
			reasons := strings.Join(watchdog.Health(nil).StuckReasons, "\n")
			isStuck := sampleIndex == 1 && test.expected != ""
			if (reasons != "") != isStuck || isStuck && !strings.Contains(reasons, test.expected) ||
				strings.Contains(reasons, "first") {
				t.Errorf("%s: sample %d gives %q, expected %q", name, sampleIndex, reasons, test.expected)
			}
			if watchdog.IsStalled(0) || watchdog.IsStalled(1) != isStuck {
				t.Errorf("%s: sample %d marks the wrong targets as stalled", name, sampleIndex)
			}
		}
	}
}

func TestPossibleCauseIsReportedOnlyWithAStall(t *testing.T) {
	watchdog := newTestWatchdog()
	sample := Sample{PossibleCause: errors.New("b (attempt 1)\nb (attempt 2)")}
	watchdog.CheckProgress(sample)
	if reasons := watchdog.Health(nil).StuckReasons; reasons != nil {
		t.Errorf("without a stall, reasons = %q", reasons)
	}
	sample.RetriedError = errors.New("a")
	watchdog.CheckProgress(sample)
	reasons := watchdog.Health(retry.MarkPermanent(errors.New("c"))).StuckReasons
	if !slices.Equal(reasons, []string{"a", "b (attempt 1)", "c"}) {
		t.Errorf("reasons = %q", reasons)
	}
}

func TestHeldAndStuckPartitionsShareOneList(t *testing.T) {
	watchdog := newTestWatchdog()
	assignment := new(inflight.Assignment)
	assignment.Partition = kafka.TopicPartition{Topic: "t", Partition: 1}
	for range 2 {
		watchdog.CheckProgress(Sample{
			Partitions: map[*inflight.Assignment]inflight.Progress{assignment: {Stage: inflight.StageFetch}},
			Held:       []kafka.TopicPartition{{Topic: "t", Partition: 2}, {Topic: "t"}, assignment.Partition},
		})
	}
	lists := slices.DeleteFunc(watchdog.Health(nil).StuckReasons, func(reason string) bool {
		return !strings.HasPrefix(reason, logevent.HeldPartitionList)
	})
	if !slices.Equal(lists, []string{logevent.HeldPartitionList + "t[0-2]"}) {
		t.Errorf("lists = %q, expected one of t[0-2]", lists)
	}
}
