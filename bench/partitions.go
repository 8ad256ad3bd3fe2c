package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	smallPartitionCount = 500
	largePartitionCount = 5000
)

// partitionCosts are the results of one relay on one topicSet.
type partitionCosts struct {
	startTime      time.Duration // until a record of every partition is at the destination
	commitCPUTime  time.Duration // to relay and commit one record in every partition
	idlePercent    float64       // of a core
	tricklePercent float64       // of a core, at 1,000 records/s over all partitions
	idleMemory     int
	recordCPUTime  time.Duration // in the backlog, including the start
	scrapeCPUTime  time.Duration // for one request to each HTTP endpoint
	peakMemory     int           // through the backlog and the scrapes
}

// measurePartitions compares 500 and 5,000 source partitions, in a few large topics and in many small ones.
func (b *benchmark) measurePartitions(ctx context.Context) error {
	for _, partitionsPerTopic := range []int{500, 5} {
		name := fmt.Sprintf("partitions-%d-per-topic", partitionsPerTopic)
		if !slices.Contains(b.selectClients(name, false), "franz") {
			continue
		}
		printHeader(name, "start s", "CPU ms per commit", "idle, % of a core", "1,000 records/s, % of a core",
			"idle MiB", "backlog, CPU µs per record", "CPU ms per scrape", "peak MiB")
		small, err := b.measurePartitionCount(ctx, newTopicSet(b, smallPartitionCount, partitionsPerTopic))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		large, err := b.measurePartitionCount(ctx, newTopicSet(b, largePartitionCount, partitionsPerTopic))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		b.checkPartitionTargets(name, small, large)
	}
	return nil
}

func (b *benchmark) checkPartitionTargets(name string, small, large partitionCosts) {
	const maxGrowth = largePartitionCount / smallPartitionCount
	checkGrowth := func(quantity string, growth float64) {
		b.checkTarget(growth <= maxGrowth, "%s: %s grows %.1fx, not within %dx", name, quantity, growth, maxGrowth)
	}
	checkGrowth("the start-up time", large.startTime.Seconds()/small.startTime.Seconds())
	checkGrowth("the CPU time per commit", large.commitCPUTime.Seconds()/small.commitCPUTime.Seconds())
	b.checkTarget(large.idlePercent < 3, "%s: idling takes %.2f%% of a core, not under 3%%", name, large.idlePercent)
	b.checkMemoryTarget(name, max(large.idleMemory, large.peakMemory))
}

func (b *benchmark) measurePartitionCount(ctx context.Context, set *topicSet) (costs partitionCosts, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute)
	defer cancel()
	defer set.deleteTopics(ctx)
	if err := set.createTopics(ctx); err != nil {
		return costs, err
	}
	if err := set.appendRecords(ctx, 1, 0); err != nil {
		return costs, err
	}
	if err := b.runRelayOn(ctx, set, costs.measureLowTraffic); err != nil {
		return costs, err
	}
	const backlogRecordsPerPartition = 300
	if err := set.appendRecords(ctx, backlogRecordsPerPartition, 0); err != nil {
		return costs, err
	}
	err := b.runRelayOn(ctx, set, func(ctx context.Context, relay *topicSetRelay) error {
		return costs.measureBacklog(ctx, relay, backlogRecordsPerPartition*set.partitionCount)
	})
	if err != nil {
		return costs, err
	}
	if err := set.verifyOutput(ctx); err != nil {
		return costs, err
	}
	fmt.Printf("| %d | %.2f | %.1f | %.2f | %.1f | %d | %.2f | %.1f | %d |\n", set.partitionCount,
		costs.startTime.Seconds(), costs.commitCPUTime.Seconds()*1e3, costs.idlePercent, costs.tricklePercent,
		costs.idleMemory>>20, costs.recordCPUTime.Seconds()*1e6, costs.scrapeCPUTime.Seconds()*1e3,
		costs.peakMemory>>20)
	return costs, nil
}

// topicSetRelay is a running relay of all topics in set.
type topicSetRelay struct {
	*kafkatest.Process
	set       *topicSet
	startedAt time.Time
}

// runRelayOn starts a relay, calls measure, and stops the relay so that it leaves its group.
func (b *benchmark) runRelayOn(
	ctx context.Context, set *topicSet, measure func(context.Context, *topicSetRelay) error,
) (err error) {
	overrides := settings{"source.topic_pattern": set.name + "-.*", "source.group": set.name}
	relay := &topicSetRelay{set: set, startedAt: time.Now()}
	j := job.Job{Source: b.source.Address, Destination: b.destination.Address}
	if relay.Process, err = b.newRelay("franz", overrides).start(j); err != nil {
		return err
	}
	defer relay.Kill()
	if err := measure(ctx, relay); err != nil {
		return err
	}
	relay.Signal(syscall.SIGTERM)
	return waitForSuccess(ctx, relay.Process)
}

// waitForAllRecords polls countRecords until it has reached the number of records in the source.
func (r *topicSetRelay) waitForAllRecords(
	ctx context.Context, countRecords func(context.Context) (int, error),
) error {
	for {
		count, err := countRecords(ctx)
		if err == nil && count >= r.set.countSourceRecords() {
			return nil
		}
		if r.Exited() || !retry.Sleep(ctx, 100*time.Millisecond) {
			output := r.Output()
			return errors.Join(err, fmt.Errorf("the relay exited or stalled at %d records; its output ends with:\n%s",
				count, output[max(len(output)-3000, 0):]))
		}
	}
}

// measureCPU returns the relay's CPU time during action, and that as a percentage of a core.
func (r *topicSetRelay) measureCPU(action func() error) (cpuTime time.Duration, percent float64, _ error) {
	startTime := time.Now()
	initialCPUTime := r.CPUTime()
	err := action()
	cpuTime = r.CPUTime() - initialCPUTime
	return cpuTime, 100 * cpuTime.Seconds() / time.Since(startTime).Seconds(), err
}

func (c *partitionCosts) measureLowTraffic(ctx context.Context, relay *topicSetRelay) (err error) {
	set := relay.set
	if err := relay.waitForAllRecords(ctx, set.countOutputRecords); err != nil {
		return err
	}
	c.startTime = time.Since(relay.startedAt)
	if c.commitCPUTime, err = relay.measureCommits(ctx); err != nil {
		return err
	}
	_, c.tricklePercent, err = relay.measureCPU(func() error {
		return set.appendRecords(ctx, largePartitionCount/set.partitionCount, time.Millisecond)
	})
	if err != nil {
		return err
	}
	if err := relay.waitForAllRecords(ctx, set.countCommittedRecords); err != nil {
		return err
	}
	_, c.idlePercent, err = relay.measureCPU(func() error {
		retry.Sleep(ctx, config.Default().Source.RefreshInterval) // so that it includes one metadata refresh
		return ctx.Err()
	})
	c.idleMemory = relay.PeakMemory()
	return err
}

// measureCommits returns the median CPU time of relaying and committing one record in every partition.
func (r *topicSetRelay) measureCommits(ctx context.Context) (time.Duration, error) {
	const roundCount = 5
	var cpuTimes []float64
	for range roundCount {
		cpuTime, _, err := r.measureCPU(func() error {
			if err := r.set.appendRecords(ctx, 1, 0); err != nil {
				return err
			}
			return r.waitForAllRecords(ctx, r.set.countCommittedRecords)
		})
		if err != nil {
			return 0, err
		}
		cpuTimes = append(cpuTimes, float64(cpuTime))
	}
	return time.Duration(computeMedian(cpuTimes)), nil
}

func (c *partitionCosts) measureBacklog(ctx context.Context, relay *topicSetRelay, recordCount int) error {
	if err := relay.waitForAllRecords(ctx, relay.set.countCommittedRecords); err != nil {
		return err
	}
	c.recordCPUTime = relay.CPUTime() / time.Duration(recordCount)
	const scrapeCount = 10
	address := relay.FindHTTPAddress()
	cpuTime, _, err := relay.measureCPU(func() error {
		for range scrapeCount {
			if requestEndpoints(ctx, address) < len(listEndpoints()) {
				return fmt.Errorf("a request to the relay at %s failed", address)
			}
		}
		return nil
	})
	c.scrapeCPUTime = cpuTime / scrapeCount
	c.peakMemory = relay.PeakMemory()
	return err
}
