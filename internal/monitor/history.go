package monitor

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/cputime"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	sampleInterval = time.Second
	// maxSampleCount is the length of the history.
	maxSampleCount = 300
	// rateSampleCount is the length of the window over which rates and the bottleneck are computed.
	rateSampleCount = 6
)

// sample is the part of a snapshot that rates and charts need. Its counts and durations are cumulative.
type sample struct {
	time           time.Time
	readCount      int64
	readBytes      int64
	completedCount int64 // relayed, filtered, skipped and dead-lettered records
	badCount       int64 // see countBadRecords
	badCountByStep map[string]int64
	ackedCount     int64
	lag            int64  // without that of paused partitions and open transactions, which no throughput reduces
	totalLag       *int64 // nil if it is unknown
	cpuTime        time.Duration
	blockedTime    time.Duration // readers' waits for memory and for transactions
	rateLimitTime  time.Duration
	workersInSteps int
	stepTimes      []time.Duration
	producers      []producerState
}

func newSample(stats status.Snapshot) sample {
	s := sample{
		time:           time.Now(),
		readCount:      stats.Read.Records,
		readBytes:      stats.Read.Bytes,
		ackedCount:     stats.Acknowledged.Records,
		badCount:       countBadRecords(stats.Counts),
		badCountByStep: sumByStep(stats.BadRecords, func(string) bool { return true }),
		cpuTime:        cputime.Read(),
		blockedTime:    stats.MemoryWait + stats.TransactionWait,
		rateLimitTime:  stats.RateLimitWait,
		workersInSteps: stats.WorkersInSteps,
		producers:      listProducers(stats),
	}
	s.completedCount = s.badCount + stats.SkippedBySetting + stats.Relayed.Records + stats.Filtered.Records
	for _, partition := range stats.Partitions {
		if partition.Pause == nil {
			s.lag += partition.Lag - partition.UnstableLag
		}
	}
	if isTotalLagKnown(stats) {
		s.totalLag = new(sumLag(stats))
	}
	for _, step := range stats.Steps {
		s.stepTimes = append(s.stepTimes, step.Time)
	}
	return s
}

func computeFill(usedBytes, limitBytes int) float64 {
	return min(float64(usedBytes)/float64(limitBytes), 1)
}

func (m *Monitor) runSampler(ctx context.Context) {
	logger := progressLogger{log: m.log}
	for retry.Sleep(ctx, sampleInterval) {
		stats := m.source.Stats()
		m.history.addSample(stats)
		m.history.setProgress(logger.update(m.newAnalyzer(stats), time.Now()))
	}
}

func (m *Monitor) newAnalyzer(stats status.Snapshot) analyzer {
	m.history.mutex.Lock()
	defer m.history.mutex.Unlock()
	recent := slices.Clone(m.history.samples.getLatest(rateSampleCount))
	return analyzer{m.resolveConfig(stats), stats, recent, m.history.progress}
}

// history retains the latest maxSampleCount samples, so that a newly opened status page can chart them.
type history struct {
	mutex    sync.Mutex
	samples  window
	progress progress // at the latest sample
}

func (h *history) addSample(stats status.Snapshot) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.samples = append(h.samples.getLatest(maxSampleCount-1), newSample(stats))
}

func (h *history) setProgress(latest progress) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.progress = latest
}

func (h *history) copySamples() window {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	return slices.Clone(h.samples)
}

// window is one or more consecutive samples, oldest first.
type window []sample

// getLatest returns up to count samples from the end of w.
func (w window) getLatest(count int) window { return w[max(len(w)-count, 0):] }

// trimToCounter returns the latest consecutive samples, which may be none, in which a counter exists and does not
// decrease. A reload restarts the counters of steps and producers.
func (w window) trimToCounter(getValue func(sample) (value int64, exists bool)) window {
	next := int64(math.MaxInt64)
	for index, s := range slices.Backward(w) {
		value, exists := getValue(s)
		if !exists || value > next {
			return w[index+1:]
		}
		next = value
	}
	return w
}

// computeRate returns the increase per second of the counter that getValue selects.
func (w window) computeRate(getValue func(sample) float64) float64 {
	if len(w) < 2 {
		return 0
	}
	last := w[len(w)-1]
	return (getValue(last) - getValue(w[0])) / last.time.Sub(w[0].time).Seconds()
}

func (w window) computeMean(getValue func(sample) float64) (mean float64) {
	for _, s := range w {
		mean += getValue(s) / float64(len(w))
	}
	return mean
}

func (w window) computeReadRate() float64 {
	return w.computeRate(func(s sample) float64 { return float64(s.readCount) })
}

func (w window) computeCompletionRate() float64 {
	return w.computeRate(func(s sample) float64 { return float64(s.completedCount) })
}

// chartSeries is the response of /history: the samples in the columnar form that the charts take.
type chartSeries struct {
	Times        []int64     `json:"time"`
	ReadRates    []float64   `json:"intake"`
	WriteRates   []float64   `json:"written"`
	Lags         []*int64    `json:"lag"`          // null where it is unknown
	Destinations []string    `json:"destinations"` // by producer
	QueueFills   [][]float64 `json:"fill"`         // by producer, in percent
	AckRates     [][]float64 `json:"drain"`        // by producer
}

func (w window) buildChartSeries() chartSeries {
	producers := w[len(w)-1].producers
	emptyColumns := slices.Repeat([][]float64{{}}, len(producers))
	series := chartSeries{
		[]int64{},
		[]float64{},
		[]float64{},
		[]*int64{},
		[]string{},
		emptyColumns,
		slices.Clone(emptyColumns),
	}
	for _, p := range producers {
		series.Destinations = append(series.Destinations, p.destination)
	}
	for end := 1; end < len(w); end++ {
		// A moving average, because batches would show as spikes in one-second rates.
		recent := w[:end+1].getLatest(rateSampleCount)
		series.Times = append(series.Times, w[end].time.UnixMilli())
		series.ReadRates = append(series.ReadRates, roundToTenth(recent.computeReadRate()))
		writeRate := recent.computeRate(func(s sample) float64 { return float64(s.ackedCount) })
		series.WriteRates = append(series.WriteRates, roundToTenth(writeRate))
		series.Lags = append(series.Lags, w[end].totalLag)
		for i, p := range producers {
			queueFill := recent.computeQueueFill(p.producerKey)
			series.QueueFills[i] = append(series.QueueFills[i], roundToTenth(100*queueFill))
			series.AckRates[i] = append(series.AckRates[i], roundToTenth(recent.computeAckRate(p.producerKey)))
		}
	}
	return series
}

func roundToTenth(value float64) float64 { return math.Round(value*10) / 10 }
