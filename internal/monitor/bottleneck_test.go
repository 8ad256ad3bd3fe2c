package monitor

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// newLaggingAnalyzer returns an analyzer for a relay with 2 CPUs, 2 workers and 4 partitions, that reads 1000 records
// per second and has a lag of 5000. edit is called for each of four samples, one second apart.
func newLaggingAnalyzer(edit func(s *sample, elapsed time.Duration)) analyzer {
	a := analyzer{Config: config.Default()}
	a.CPUs = 2
	a.Workers = 2
	a.stats.Partitions = slices.Repeat([]status.Partition{{Lag: 1250}}, 4)
	for second := range int64(4) {
		s := sample{time: time.Unix(second, 0), readCount: 1000 * second, lag: 5000}
		edit(&s, time.Duration(second)*time.Second)
		a.recent = append(a.recent, s)
	}
	return a
}

// setQueueFills adds the producers of a.stats to every sample.
func (a analyzer) setQueueFills(queueFills []float64) {
	producers := listProducers(a.stats)
	for index := range producers {
		producers[index].queueFill = queueFills[index]
	}
	for index := range a.recent {
		a.recent[index].producers = producers
	}
}

// assertBottleneck expects the advice to contain detail: the setting, step or value that it is about.
func assertBottleneck(t *testing.T, a analyzer, expectedStage stage, detail string) {
	t.Helper()
	actual := a.findBottleneck()
	if actual.Stage != expectedStage || !strings.Contains(actual.Advice, detail) {
		t.Errorf("bottleneck = %+v, expected stage %s and advice with %q", actual, expectedStage, detail)
	}
}

// CPU usage is simulated, because it depends on the machine. test/ produces the other bottlenecks on real Kafka.
func TestCPUIsTheBottleneckOnlyWhileLagPersists(t *testing.T) {
	for _, test := range []struct {
		lags          []int64
		jqLoad        float64 // in CPUs
		expectedStage stage
		detail        string
	}{
		{[]int64{0, 5000, 5000, 5000}, 0.1, stageCPU, ""},
		{[]int64{0, 5000, 5000, 5000}, 1.5, stageSteps, "step 2 (jq)"},
		{[]int64{5000, 5000, 900, 5000}, 0, stageNone, ""},
	} {
		a := newLaggingAnalyzer(func(s *sample, elapsed time.Duration) {
			s.lag = test.lags[elapsed/time.Second]
			s.cpuTime = elapsed * 190 / 100
			s.stepTimes = []time.Duration{elapsed * 5 / 100, time.Duration(float64(elapsed) * test.jqLoad)}
		})
		a.stats.Steps = []step.Snapshot{{Label: "step 1 (remove)"}, {Label: "step 2 (jq)"}}
		assertBottleneck(t, a, test.expectedStage, test.detail)
	}
}

func TestCPUAdviceSuggestsFranzOnlyInAValidConfiguration(t *testing.T) {
	a := newLaggingAnalyzer(func(s *sample, elapsed time.Duration) { s.cpuTime = 2 * elapsed })
	advice := a.findBottleneck().Advice
	if strings.Contains(advice, "franz") {
		t.Errorf("advice under client franz = %q", advice)
	}
	a.Client = config.ClientConfluent
	assertBottleneck(t, a, stageCPU, "auto or franz")
	a.Source.Properties = map[string]string{"client.rack": "eu-1"}
	assertBottleneck(t, a, stageCPU, "librdkafka properties")
}

func TestAdviceNamesTheDestinationWhoseQueuesAreFull(t *testing.T) {
	remote := config.Destination{Name: "remote", Side: "destinations.remote", Producers: 1}
	logs := config.Destination{Name: "logs", Side: "destinations.logs", Producers: 1, File: config.File{Root: "/logs"}}
	producers := []status.Producer{{AckedCount: 1}}
	for detail, queueFills := range map[string][]float64{
		"destinations.remote.producers from 1 to 2": {0.9, 0.1},
		"disk of destination logs":                  {0.1, 0.9},
	} {
		a := newLaggingAnalyzer(func(*sample, time.Duration) {})
		a.stats.Destinations = []status.Destination{
			{Settings: &remote, Producers: producers}, {Settings: &logs, Producers: producers},
		}
		a.setQueueFills(queueFills)
		assertBottleneck(t, a, stageDestination, detail)
	}
}

func TestSourceIsNoBottleneckWhileReadsOutpaceCompletions(t *testing.T) {
	for completedPerSecond, expectedStage := range map[int64]stage{1000: stageSource, 100: stageUnknown} {
		a := newLaggingAnalyzer(func(s *sample, elapsed time.Duration) {
			s.completedCount = completedPerSecond * int64(elapsed/time.Second)
		})
		a.stats.Destinations = []status.Destination{{Settings: &a.Destination}}
		assertBottleneck(t, a, expectedStage, "")
	}
}

func TestAdviceUnderExactlyOnceNamesOnlyValidSettings(t *testing.T) {
	for _, test := range []struct {
		partitionCount int
		queueFills     []float64
		expectedStage  stage
		detail         string
	}{
		{4, []float64{0, 0}, stageSource, "destination.producers from 2 to 4"},
		{4, []float64{0.9, 0}, stageDestination, "destination.producers from 2 to 4"},
		{1, []float64{0.9, 0}, stageDestination, "source partitions"},
		{2, []float64{0.9, 0.9}, stageDestination, "source partitions"},
	} {
		a := newLaggingAnalyzer(func(*sample, time.Duration) {})
		a.Guarantee = config.ExactlyOnce
		a.Source.Readers = 2
		a.Destination.Producers = 2
		a.stats.Partitions = a.stats.Partitions[:test.partitionCount]
		a.stats.Destinations = []status.Destination{{Settings: &a.Destination, Producers: make([]status.Producer, 2)}}
		a.setQueueFills(test.queueFills)
		assertBottleneck(t, a, test.expectedStage, test.detail)
	}
}

func TestAdviceUnderAutoDependsOnTheStateOfThePool(t *testing.T) {
	for _, test := range []struct {
		size   int
		sizing status.PoolSizing
		detail string
	}{
		{4, status.PoolSizing{MaxSize: 16}, "up to 16"},
		{4, status.PoolSizing{MaxSize: 16, FailedSize: 8}, "8 producers"},
		{16, status.PoolSizing{MaxSize: 16}, "destination.producers to 32 and memory_limit to 512MiB"},
	} {
		a := newLaggingAnalyzer(func(*sample, time.Duration) {})
		a.stats.Destinations = []status.Destination{
			{Settings: &a.Destination, Producers: make([]status.Producer, test.size), Sizing: test.sizing},
		}
		a.setQueueFills(slices.Repeat([]float64{0.9}, test.size))
		assertBottleneck(t, a, stageDestination, test.detail)
	}
}
