package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	// nativeWarmUpFraction is the fraction of the input that the relay reads before its measured span starts.
	nativeWarmUpFraction = 0.125
	// A peer's warm-up ends at the first of these limits. Its CPU time per record falls for about 1,250,000 records of
	// 500 bytes, while the JIT compiler runs.
	peerWarmUpCount = 2_000_000
	peerWarmUpBytes = 1_000_000_000
	// spanEndFraction ends a span before the program has prefetched the end of the input. From then on it would
	// produce without fetching, and seem cheaper than it is.
	spanEndFraction = 0.75
	// maxSpanDuration ends the span of a program that is too slow to reach spanEndFraction by then.
	maxSpanDuration = 2 * time.Second
	// Flume's channel decouples reading from producing, so it needs a longer span.
	maxFlumeSpanDuration = 8 * time.Second
	// fileChannelWarmUpCount replaces peerWarmUpCount, which Flume's file channel would take minutes to reach.
	fileChannelWarmUpCount = 750_000
	// minRecordFraction bounds the output offsets that are transaction markers or aborted records, since progress is
	// read from end offsets.
	minRecordFraction = 0.999
)

// cost is the result of one program on one workload.
type cost struct {
	cpuMicroseconds float64 // per record read
	rate            float64 // records read per second
	peakMemory      int
	startupTime     time.Duration // until the first record reaches the destination
}

// runOptions select the optional parts of measureCost.
type runOptions struct {
	verifiesOutput bool
	profilePath    string // if set, a CPU profile of the relay is written there
}

// measureCost runs p once on in, and measures one span of its steady state.
func (b *benchmark) measureCost(ctx context.Context, in *input, p program, options runOptions) (_ cost, err error) {
	j := b.newJob(in)
	profiler, err := newProfiler(ctx, options.profilePath)
	if err != nil {
		return cost{}, err
	}
	j.ProfilerAddress = profiler.address
	run, err := b.startRun(ctx, j, in.partitionCount, p)
	if err != nil {
		return cost{}, err
	}
	defer run.close(ctx)
	first, err := run.waitForSample(ctx, func(sample) bool { return true })
	if err != nil {
		return cost{}, err
	}
	warmUpCount := nativeWarmUpFraction * float64(in.recordCount)
	if p.isPeer {
		warmUpCount = float64(min(cmp.Or(p.warmUpCount, peerWarmUpCount), peerWarmUpBytes/in.valueSize))
	}
	spanDuration := maxSpanDuration
	if p.isPeer && in.logFiles != nil {
		spanDuration = maxFlumeSpanDuration
	}
	start, err := run.waitForSample(ctx, func(s sample) bool { return in.countReadRecords(s) >= warmUpCount })
	if err != nil {
		return cost{}, err
	}
	profiler.start(ctx)
	end, err := run.waitForSample(ctx, func(s sample) bool {
		return in.countReadRecords(s) >= spanEndFraction*float64(in.recordCount) ||
			s.time.Sub(start.time) >= spanDuration
	})
	if err := errors.Join(err, profiler.wait()); err != nil {
		return cost{}, err
	}
	readCount := in.countReadRecords(end) - in.countReadRecords(start)
	result := cost{
		cpuMicroseconds: (end.cpuTime - start.cpuTime).Seconds() * 1e6 / readCount,
		rate:            readCount / end.time.Sub(start.time).Seconds(),
		peakMemory:      run.PeakMemory(),
		startupTime:     first.time.Sub(run.startTime),
	}
	if options.verifiesOutput {
		err = in.stopAndVerify(ctx, run, p)
	}
	return result, err
}

// measureUntilExit runs p on j until it exits, and returns the cost of the whole run, including startup.
func measureUntilExit(ctx context.Context, p program, j job.Job) (result cost, _ error) {
	startTime := time.Now()
	process, err := p.start(j)
	if err != nil {
		return cost{}, err
	}
	defer process.Kill()
	for !process.Exited() && retry.Sleep(ctx, 20*time.Millisecond) {
		result.peakMemory = max(result.peakMemory, process.PeakMemory())
	}
	if err := waitForSuccess(ctx, process); err != nil {
		return cost{}, err
	}
	result.rate = float64(j.RecordCount) / time.Since(startTime).Seconds()
	result.cpuMicroseconds = process.GetFinalCPUTime().Seconds() * 1e6 / float64(j.RecordCount)
	return result, nil
}

// countReadRecords returns the number of source records that correspond to the output at s.
func (in *input) countReadRecords(s sample) float64 { return float64(s.outputCount) / in.keptFraction }

// stopAndVerify stops r, which runs p, and checks all of its output.
func (in *input) stopAndVerify(ctx context.Context, r *run, p program) error {
	if p.isPeer {
		r.Kill()
	} else {
		r.Signal(syscall.SIGTERM) // commits the open transaction, if there is one
		if err := waitForSuccess(ctx, r.Process); err != nil {
			return err
		}
	}
	if in.logFiles != nil {
		return in.logFiles.verifyOutput(ctx, r, p)
	}
	recordCount, err := in.verifyOrdered(ctx, r, p.outputEdits)
	if err != nil {
		return err
	}
	endOffsets, err := r.destination.ListEndOffsets(ctx, r.outputTopic)
	if err == nil && float64(recordCount) < minRecordFraction*float64(endOffsets.Sum()) {
		err = fmt.Errorf("only %d of the %d output offsets are committed records", recordCount, endOffsets.Sum())
	}
	return err
}

// measureInterleaved runs each of programs runCount times, in an order that rotates from round to round. It returns
// the costs by program index and round. The output of the first round is verified. profileDirectory may be empty.
func (b *benchmark) measureInterleaved(
	ctx context.Context, in *input, programs []program, runCount int, profileDirectory string,
) ([][]cost, error) {
	costs := make([][]cost, len(programs))
	for round := range runCount {
		for position := range programs {
			index := (round + position) % len(programs)
			p := programs[index]
			options := runOptions{verifiesOutput: round == 0}
			if profileDirectory != "" && !p.isPeer {
				options.profilePath = formatProfilePath(profileDirectory, in.formatRowName(p), round)
			}
			c, err := b.measureCost(ctx, in, p, options)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", in.formatRowName(p), err)
			}
			costs[index] = append(costs[index], c)
		}
	}
	return costs, nil
}

// summarizeCosts returns the median of each figure of costs, except for peakMemory, which is the maximum.
func summarizeCosts(costs []cost) (summary cost) {
	var cpuMicroseconds, rates, startupTimes []float64
	for _, c := range costs {
		cpuMicroseconds = append(cpuMicroseconds, c.cpuMicroseconds)
		rates = append(rates, c.rate)
		startupTimes = append(startupTimes, float64(c.startupTime))
		summary.peakMemory = max(summary.peakMemory, c.peakMemory)
	}
	summary.cpuMicroseconds = computeMedian(cpuMicroseconds)
	summary.rate = computeMedian(rates)
	summary.startupTime = time.Duration(computeMedian(startupTimes))
	return summary
}
