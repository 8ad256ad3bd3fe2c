package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	syncedGroupCount = 5
	// maxGroupOffset bounds the offsets that the synced groups commit. Every source partition has more records.
	maxGroupOffset = 300
)

// cpuPair is the CPU time of a copy without sync.groups, and of one with it.
type cpuPair [2]time.Duration

// syncComparison is two relays that copy the same topics, the second with sync.groups. They run concurrently, because
// the machine's speed varies more between two runs than their CPU times differ.
type syncComparison struct {
	source, destination *kafkatest.Cluster
	sourceTopics        []string
	groups              []string
	relays              [2]*kafkatest.Process
	outputTopics        [2][]string
}

// measureSyncCost measures the CPU time that sync.groups adds to a plain copy, with a backlog and with live traffic.
func (b *benchmark) measureSyncCost(ctx context.Context) error {
	columns := []string{"CPU ms without sync.groups", "with it", "each ratio", "median ratio"}
	w := workload{name: "sync-backlog"}
	clients := b.selectClients(w.name, false)
	err := b.runScenario(ctx, clients, w, append([]string{w.name}, columns...), func(in *input, client string) error {
		return b.reportSyncCost(w.name, client, func() (cpuPair, error) {
			return b.runSyncComparison(ctx, client, []string{in.name}, func(c *syncComparison) (cpuPair, error) {
				return c.waitForOutput(ctx, in.recordCount) // includes the start
			})
		})
	})
	if err != nil {
		return err
	}
	const name = "sync-live"
	for index, client := range b.selectClients(name, false) {
		if index == 0 {
			printHeader(append([]string{name}, columns...)...)
		}
		err := b.reportSyncCost(name, client, func() (cpuPair, error) { return b.measureLiveSyncCost(ctx, client) })
		if err != nil {
			return fmt.Errorf("%s/%s: %w", name, client, err)
		}
	}
	return nil
}

// reportSyncCost calls measure once for each run, prints a table row, and checks the target.
func (b *benchmark) reportSyncCost(scenario, client string, measure func() (cpuPair, error)) error {
	var baselines, candidates, ratios []float64
	for range b.runsPerProgram {
		cpuTimes, err := measure()
		if err != nil {
			return err
		}
		baselines = append(baselines, cpuTimes[0].Seconds()*1e3)
		candidates = append(candidates, cpuTimes[1].Seconds()*1e3)
		ratios = append(ratios, cpuTimes[1].Seconds()/cpuTimes[0].Seconds())
	}
	ratiosText := strings.Trim(fmt.Sprintf("%.3f", ratios), "[]")
	ratio := computeMedian(ratios)
	fmt.Printf("| %s | %.0f | %.0f | %s | %.3f |\n",
		client, computeMedian(baselines), computeMedian(candidates), ratiosText, ratio)
	b.checkTarget(ratio < 1.05, "%s/%s takes %.3fx the CPU of a plain copy, not under 1.05x", scenario, client, ratio)
	return nil
}

// measureLiveSyncCost returns the CPU times for three intervals of 5,000 records/s in 30 topics, excluding the start.
func (b *benchmark) measureLiveSyncCost(ctx context.Context, client string) (cpuPair, error) {
	const recordInterval = time.Second / 5000
	set := newTopicSet(b, 60, 2)
	set.topics = formatTopicNames(b.newRunName(), set.topics) // the previous run's may still be being deleted
	defer set.deleteTopics(ctx)
	if err := set.createChunk(ctx, b.source, set.topics); err != nil {
		return cpuPair{}, err
	}
	if err := set.appendRecords(ctx, maxGroupOffset, 0); err != nil {
		return cpuPair{}, err
	}
	return b.runSyncComparison(ctx, client, set.topics, func(c *syncComparison) (cpuPair, error) {
		if _, err := c.waitForOutput(ctx, set.countSourceRecords()); err != nil {
			return cpuPair{}, err
		}
		start := cpuPair{c.relays[0].CPUTime(), c.relays[1].CPUTime()}
		recordsPerPartition := int(3*syncInterval/recordInterval) / set.partitionCount
		if err := set.appendRecords(ctx, recordsPerPartition, recordInterval); err != nil {
			return cpuPair{}, err
		}
		end, err := c.waitForOutput(ctx, set.countSourceRecords())
		return cpuPair{end[0] - start[0], end[1] - start[1]}, err
	})
}

func formatTopicNames(prefix string, topics []string) (names []string) {
	for _, topic := range topics {
		names = append(names, prefix+"."+topic)
	}
	return names
}

// runSyncComparison starts both relays, and calls measure while the groups commit. It then checks that they are synced.
func (b *benchmark) runSyncComparison(
	ctx context.Context, client string, topics []string, measure func(*syncComparison) (cpuPair, error),
) (cpuPair, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	c := &syncComparison{source: b.source, destination: b.destination, sourceTopics: topics}
	for range syncedGroupCount {
		c.groups = append(c.groups, b.newRunName())
	}
	defer c.close(ctx)
	commitCtx, stopCommits := context.WithCancel(ctx)
	defer stopCommits()
	commitResult := make(chan error, 1)
	go func() { commitResult <- c.commitEverySecond(commitCtx) }()
	for index, groups := range []string{"", strings.Join(c.groups, ",")} {
		name := b.newRunName()
		c.outputTopics[index] = formatTopicNames(name, topics)
		relay := b.newRelay(client, settings{"source.group": name, "sync.groups": groups})
		var err error
		c.relays[index], err = relay.start(job.Job{
			Source: b.source.Address, SourceTopic: strings.Join(topics, ","),
			Destination: b.destination.Address, DestinationTopic: name + ".{topic}",
		})
		if err != nil {
			return cpuPair{}, err
		}
	}
	cpuTimes, err := measure(c)
	if err == nil {
		err = c.waitForSyncedGroups(ctx)
	}
	stopCommits()
	return cpuTimes, errors.Join(err, <-commitResult)
}

func (c *syncComparison) close(ctx context.Context) {
	for index, relay := range c.relays {
		if relay != nil {
			relay.Kill()
			_, _ = c.destination.Admin.DeleteTopics(ctx, c.outputTopics[index]...) // only frees disk space
		}
	}
}

// commitEverySecond advances all offsets of all groups until ctx ends, so that every sync has to commit them.
func (c *syncComparison) commitEverySecond(ctx context.Context) error {
	partitions, err := c.source.Admin.ListEndOffsets(ctx, c.sourceTopics...)
	for offset := int64(1); err == nil && offset < maxGroupOffset; offset++ {
		var offsets kadm.Offsets
		partitions.Each(func(p kadm.ListedOffset) { offsets.AddOffset(p.Topic, p.Partition, offset, -1) })
		for _, group := range c.groups {
			err = errors.Join(err, c.source.Admin.CommitAllOffsets(ctx, group, offsets))
		}
		if !retry.Sleep(ctx, time.Second) {
			return nil
		}
	}
	return err
}

// waitForOutput returns the CPU time of each relay at the moment when it has written recordCount records.
func (c *syncComparison) waitForOutput(ctx context.Context, recordCount int) (cpuTimes cpuPair, _ error) {
	for retry.Sleep(ctx, 100*time.Millisecond) {
		for index, relay := range c.relays {
			if relay.Exited() {
				return cpuTimes, fmt.Errorf("a relay exited; its output:\n%s", relay.Output())
			}
			if cpuTimes[index] > 0 {
				continue
			}
			count, err := c.destination.SumEndOffsets(ctx, c.outputTopics[index]...)
			if err == nil && count >= recordCount {
				cpuTimes[index] = relay.CPUTime()
			}
		}
		if min(cpuTimes[0], cpuTimes[1]) > 0 {
			return cpuTimes, nil
		}
	}
	return cpuTimes, fmt.Errorf("wait for %d output records: %w", recordCount, ctx.Err())
}

func (c *syncComparison) waitForSyncedGroups(ctx context.Context) error {
	for _, group := range c.groups {
		err := polling.Poll(ctx, func() bool {
			committed, err := c.destination.FetchGroupOffsets(ctx, group)
			return err == nil && len(committed) == len(c.sourceTopics)
		})
		if err != nil {
			return fmt.Errorf("wait for the offsets of group %s on the destination: %w", group, err)
		}
	}
	return nil
}
