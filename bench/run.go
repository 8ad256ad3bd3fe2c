package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/bench/peers"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// run is a running program, whose progress is read from the end offsets of its output topic.
type run struct {
	*kafkatest.Process
	destination    *kafkatest.Cluster
	outputTopic    string
	startTime      time.Time
	stateDirectory string // empty unless the source is log files
}

// sample is the progress of a run at one instant.
type sample struct {
	time        time.Time
	cpuTime     time.Duration
	outputCount int64
}

// newRunName returns a name that no topic or group has yet.
func (b *benchmark) newRunName() string {
	b.runCount++
	return fmt.Sprint("run", b.runCount)
}

// newJob returns a job that relays in to a new output topic, without a proxy.
func (b *benchmark) newJob(in *input) job.Job {
	j := job.Job{
		Source:           b.source.Address,
		Destination:      b.destination.Address,
		SourceTopic:      in.name,
		DestinationTopic: b.newRunName() + "." + in.name,
		Compression:      in.outputCompression,
		PeerCompression:  cmp.Or(b.peerCompression, peers.SelectCheapestCompression(in.valueSize)),
		Transform:        in.transform,
		Format:           in.format,
		RecordCount:      in.recordCount,
		RegistryURL:      in.registryURL,
	}
	if in.logFiles != nil {
		j.LogDirectory = in.logFiles.directory
	}
	return j
}

// startRun creates the output topic of j and starts p. The caller must call close.
func (b *benchmark) startRun(ctx context.Context, j job.Job, partitionCount int32, p program) (_ *run, err error) {
	if err := b.destination.CreateTopic(ctx, j.DestinationTopic, partitionCount, nil); err != nil {
		return nil, err
	}
	r := &run{destination: b.destination, outputTopic: j.DestinationTopic, startTime: time.Now()}
	if j.LogDirectory != "" {
		if r.stateDirectory, err = os.MkdirTemp("", "kafka-relay-state-"); err != nil {
			return nil, err
		}
		j.StateDirectory = r.stateDirectory
	}
	r.Process, err = p.start(j)
	return r, err
}

func (r *run) close(ctx context.Context) {
	r.Kill()
	deleteTopic(ctx, r.destination, r.outputTopic)
	_ = os.RemoveAll(r.stateDirectory)
}

// runInTemporaryDirectory calls use with a new directory, and deletes the directory afterwards.
func runInTemporaryDirectory(use func(directory string) error) error {
	directory, err := os.MkdirTemp("", "kafka-relay-files-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(directory) }()
	return use(directory)
}

// deleteTopic frees disk space. A failure does not affect any result.
func deleteTopic(ctx context.Context, cluster *kafkatest.Cluster, topic string) {
	_, _ = cluster.Admin.DeleteTopic(ctx, topic)
}

// waitForSample returns the first sample that satisfies condition and directly follows an append.
// Records are appended in batches, so sampling at any other time would distort a rate.
func (r *run) waitForSample(ctx context.Context, condition func(sample) bool) (sample, error) {
	const stallTimeout = time.Minute
	lastAppendTime := time.Now()
	for previousCount := int64(-1); ; {
		endOffsets, err := r.destination.ListEndOffsets(ctx, r.outputTopic)
		current := sample{time: time.Now(), outputCount: endOffsets.Sum()}
		if err == nil && previousCount >= 0 && current.outputCount > previousCount {
			if condition(current) {
				current.cpuTime = r.CPUTime()
				return current, nil
			}
			lastAppendTime = current.time
		}
		if err == nil {
			previousCount = current.outputCount
		}
		if r.Exited() || time.Since(lastAppendTime) > stallTimeout || !retry.Sleep(ctx, 25*time.Millisecond) {
			output := r.Output()
			return current, fmt.Errorf("the program exited or stalled at %d records; its output ends with:\n%s",
				current.outputCount, output[max(len(output)-3000, 0):])
		}
	}
}

// measureRate returns the output records per second over duration, after warmUp, and the CPU time per record.
func (r *run) measureRate(ctx context.Context, warmUp, duration time.Duration) (float64, time.Duration, error) {
	var previous, current sample
	for _, delay := range []time.Duration{0, warmUp, duration} {
		previous = current
		sampleTime := time.Now().Add(delay)
		var err error
		if current, err = r.waitForSample(ctx, func(s sample) bool { return s.time.After(sampleTime) }); err != nil {
			return 0, 0, err
		}
		// Count the whole produce request, whose partitions are appended at slightly different times.
		retry.Sleep(ctx, 100*time.Millisecond)
		endOffsets, err := r.destination.ListEndOffsets(ctx, r.outputTopic)
		if err != nil {
			return 0, 0, err
		}
		current.outputCount = endOffsets.Sum()
	}
	recordCount := current.outputCount - previous.outputCount
	rate := float64(recordCount) / current.time.Sub(previous.time).Seconds()
	return rate, (current.cpuTime - previous.cpuTime) / time.Duration(recordCount), nil
}

// waitForSuccess waits for process to exit, and returns an error unless its exit code is 0.
func waitForSuccess(ctx context.Context, process *kafkatest.Process) error {
	if code, err := process.Wait(ctx); err != nil || code != 0 {
		return errors.Join(err, fmt.Errorf("the relay exited with code %d; its output:\n%s", code, process.Output()))
	}
	return nil
}

// computeQuantile returns the nearest-rank quantile of values, which it sorts in place.
func computeQuantile(values []float64, quantile float64) float64 {
	slices.Sort(values)
	return values[int(quantile*float64(len(values)-1)+0.5)]
}

func computeMedian(values []float64) float64 { return computeQuantile(values, 0.5) }
