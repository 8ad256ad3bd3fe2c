package producerpool

import (
	"math"
	"time"
)

const (
	// settleSampleCount samples are skipped after a resize, while producers connect and partitions move.
	settleSampleCount = 3
	// A measurement ends when its standard error is below maxRelativeError, within these numbers of samples.
	minSampleCount, maxSampleCount = 4, 8
	maxRelativeError               = 0.04
	// A measurement continues after maxGapCount unusable samples, as when client: confluent rotates its partitions.
	maxGapCount = 2
	// A trial must raise the throughput by minEfficiency of the relative increase in size, and at least by minGain.
	minEfficiency, minGain = 0.25, 0.15
	// A failed trial holds the size for minHoldDuration, and each further one holdFactor times as long.
	minHoldDuration = 15 * time.Minute
	holdFactor      = 4
)

// sizingSample describes one sampleInterval.
type sizingSample struct {
	time           time.Time
	bytesPerSecond float64 // acknowledged
	// hasBacklog means that partitions which are being acknowledged have filled the pool's queues.
	hasBacklog bool
	// isLinkBound means that no other cause of a backlog is known.
	isLinkBound        bool
	busyPartitionCount int
}

// sizingPolicy decides the size of a pool from samples alone. Under a backlog it measures the throughput, doubles
// the size as a trial, and measures again. Only a failed trial reduces the size, and only to what it was before.
type sizingPolicy struct {
	size, maxSize int

	rates     []float64 // the current measurement: samples with a backlog
	gapCount  int       // consecutive samples that were not usable
	skipCount int

	// During a trial, the previous size and its throughput. Otherwise baselineSize is 0.
	baselineSize int
	baselineRate float64

	// After a failed trial, its size and the hold that follows it.
	failedSize   int
	holdDuration time.Duration
	holdEnd      time.Time
}

// observe updates p.size. A trial lasts until there is a backlog to measure it with.
func (p *sizingPolicy) observe(sample sizingSample) {
	isTrial := p.baselineSize > 0
	switch {
	case !sample.hasBacklog, !isTrial && p.computeTrialSize(sample) <= p.size:
		p.gapCount++
		p.skipCount = max(p.skipCount-1, 0)
		if p.gapCount > maxGapCount {
			p.rates = nil
			p.skipCount = max(p.skipCount, 1) // the first sample of a backlog is partial
		}
		return
	case p.skipCount > 0:
		p.skipCount--
		p.gapCount = 0
		return
	}
	p.gapCount = 0
	p.rates = append(p.rates, sample.bytesPerSecond)
	rate, isComplete := estimateRate(p.rates)
	if !isComplete {
		return
	}
	p.rates = nil
	if isTrial {
		p.endTrial(rate, sample.time)
	}
	trialSize := p.computeTrialSize(sample)
	if trialSize > p.size && rate > 0 {
		p.baselineSize = p.size
		p.baselineRate = rate
		p.size = trialSize
		p.skipCount = settleSampleCount
	}
}

// computeTrialSize returns at most p.size if no trial may start.
func (p *sizingPolicy) computeTrialSize(sample sizingSample) int {
	if !sample.isLinkBound || sample.time.Before(p.holdEnd) {
		return p.size
	}
	return min(2*p.size, p.maxSize, sample.busyPartitionCount)
}

func (p *sizingPolicy) endTrial(rate float64, now time.Time) {
	requiredGain := max(minEfficiency*(float64(p.size)/float64(p.baselineSize)-1), minGain)
	if rate >= p.baselineRate*(1+requiredGain) {
		p.failedSize = 0
	} else {
		p.failedSize = p.size
		p.size = p.baselineSize
		p.holdDuration = max(holdFactor*p.holdDuration, minHoldDuration)
		p.holdEnd = now.Add(p.holdDuration)
	}
	p.baselineSize = 0
}

// estimateRate returns the mean of rates, and whether more samples would add little.
func estimateRate(rates []float64) (mean float64, isComplete bool) {
	count := float64(len(rates))
	var squaredError float64
	for _, rate := range rates {
		mean += rate / count
	}
	for _, rate := range rates {
		squaredError += (rate - mean) * (rate - mean)
	}
	isPrecise := len(rates) >= minSampleCount && math.Sqrt(squaredError/(count-1)/count) < maxRelativeError*mean
	return mean, isPrecise || len(rates) >= maxSampleCount
}
