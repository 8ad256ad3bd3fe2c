package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	slowLinkRoundTrip = 50 * time.Millisecond
	producersKey      = "destination.producers"
	readersKey        = "source.readers"
)

// scalingScenario varies a setting that should multiply throughput over a slow link.
type scalingScenario struct {
	name                                    string
	sourcePartitions, destinationPartitions int32
	key                                     string // the slow link is to the source for readersKey
	overrides                               settings
	rebalanceDelay                          time.Duration // extra warm-up, for several readers to join the group
}

func (b *benchmark) measureSlowLinks(ctx context.Context) error {
	sourceProxy := <-b.source.Proxies
	sourceProxy.SetLatency(slowLinkRoundTrip)
	destinationProxy := <-b.destination.Proxies
	destinationProxy.SetLatency(slowLinkRoundTrip)
	for _, s := range []scalingScenario{
		{"pool", 20, 20, producersKey, nil, 0},
		{"pool-from-one-partition", 1, 20, producersKey, nil, 0},
		{"pool-unordered", 1, 1, producersKey, settings{"ordering": "none"}, 0},
		{"pool-exactly-once", 20, 20, producersKey, settings{"guarantee": "exactly_once"}, 3 * time.Second},
		{"readers", 20, 20, readersKey, nil, 3 * time.Second},
	} {
		useSlowLink := func(j *job.Job) { j.Destination = destinationProxy.Address }
		if s.key == readersKey {
			useSlowLink = func(j *job.Job) { j.Source = sourceProxy.Address }
		}
		if err := b.measureScaling(ctx, s, useSlowLink); err != nil {
			return err
		}
	}
	if err := b.measureAutoOnSlowLink(ctx, destinationProxy.Address); err != nil {
		return err
	}
	return b.measureAutoOnFastLink(ctx)
}

// measureAutoOnSlowLink compares the default pool, in the last seconds before growthDeadline, with one producer.
func (b *benchmark) measureAutoOnSlowLink(ctx context.Context, proxyAddress string) error {
	const growthDeadline, duration = 30 * time.Second, 10 * time.Second
	s := scalingScenario{name: "pool-auto", destinationPartitions: 20, key: producersKey}
	w := workload{name: s.name, partitionCount: 20, recordCount: 4_800_000}
	columns := []string{s.name, "sizes", "records/s with one", "from 20 to 30 s", "x one", "peak MiB"}
	return b.runScenario(ctx, b.selectClients(s.name, false), w, columns, func(in *input, client string) error {
		newJob := func() job.Job {
			j := b.newJob(in)
			j.Destination = proxyAddress
			return j
		}
		single, err := b.measureAtSize(ctx, in, newJob(), s, client, 1)
		if err != nil {
			return err
		}
		run, err := b.startRun(ctx, newJob(), s.destinationPartitions, b.newRelay(client, nil))
		if err != nil {
			return err
		}
		defer run.close(ctx)
		rate, _, err := run.measureRate(ctx, growthDeadline-duration, duration)
		if err != nil {
			return err
		}
		peakMemory := run.PeakMemory()
		run.Kill()
		sizes := parsePoolSizes(run.Output())
		speedup := rate / single.rate
		fmt.Printf("| %s | %v | %.0f | %.0f | %.1f | %d |\n", client, sizes, single.rate, rate, speedup, peakMemory>>20)
		b.checkTarget(speedup >= 9, "%s/%s carries %.2fx what one producer does, not 9x", s.name, client, speedup)
		b.checkTarget(slices.IsSorted(sizes), "%s/%s shrank its pool: %v", s.name, client, sizes)
		b.checkMemoryTarget(s.name+"/"+client, peakMemory)
		_, err = in.verifyOrdered(ctx, run, outputEdits{})
		return err
	})
}

// measureAutoOnFastLink relays a backlog without added latency, for long enough that a pool could grow.
func (b *benchmark) measureAutoOnFastLink(ctx context.Context) error {
	const duration = 12 * time.Second
	// With gzip the producers are the bottleneck, so their queues are as full as on a slow link.
	w := workload{name: "pool-auto-fast-link", partitionCount: 20, recordCount: 4_800_000, outputCompression: "gzip"}
	columns := []string{w.name, "sizes", "records/s"}
	return b.runScenario(ctx, b.selectClients(w.name, false), w, columns, func(in *input, client string) error {
		run, err := b.startRun(ctx, b.newJob(in), w.partitionCount, b.newRelay(client, nil))
		if err != nil {
			return err
		}
		defer run.close(ctx)
		last, err := run.waitForSample(ctx, func(s sample) bool {
			return s.time.Sub(run.startTime) > duration || s.outputCount > int64(w.recordCount)*9/10
		})
		if err != nil {
			return err
		}
		sizes := parsePoolSizes(run.Output())
		rate := float64(last.outputCount) / last.time.Sub(run.startTime).Seconds()
		fmt.Printf("| %s | %v | %.0f |\n", client, sizes, rate)
		b.checkTarget(len(sizes) == 1, "%s/%s resized its pool: %v", w.name, client, sizes)
		return nil
	})
}

// parsePoolSizes returns the initial size of the default pool, and each later one that a relay has logged.
func parsePoolSizes(log string) []int {
	defaults := config.Default()
	sizes := []int{defaults.Destination.InitialProducers()}
	pattern := regexp.MustCompile(logevent.PoolResized + `.*"producers": ?(\d+)`)
	for _, match := range pattern.FindAllStringSubmatch(log, -1) {
		size, _ := strconv.Atoi(match[1]) // the pattern admits only digits
		sizes = append(sizes, size)
	}
	return sizes
}

func (b *benchmark) measureScaling(ctx context.Context, s scalingScenario, useSlowLink func(*job.Job)) error {
	isCharted := s.name == "pool"
	clients := b.selectClients(s.name, isCharted)
	sizes := []int{1, 10}
	if isCharted && !b.isQuick {
		sizes = []int{1, 2, 4, 7, 10}
	}
	w := workload{
		name: s.name, partitionCount: s.sourcePartitions, outputPartitionCount: s.destinationPartitions,
		recordCount: 3_200_000,
	}
	columns := []string{s.name, s.key, "records/s", "x one", "CPU µs/record", "peak MiB"}
	ratesByClient := make(map[string][]float64)
	err := b.runScenario(ctx, clients, w, columns, func(in *input, client string) error {
		for _, size := range sizes {
			j := b.newJob(in)
			useSlowLink(&j)
			c, err := b.measureAtSize(ctx, in, j, s, client, size)
			if err != nil {
				return fmt.Errorf("%s=%d: %w", s.key, size, err)
			}
			ratesByClient[client] = append(ratesByClient[client], c.rate)
			speedup := c.rate / ratesByClient[client][0]
			fmt.Printf("| %s | %d | %.0f | %.1f | %.1f | %d |\n",
				client, size, c.rate, speedup, c.cpuMicroseconds, c.peakMemory>>20)
			b.checkTarget(size < 10 || speedup >= 9,
				"%s/%s: ten carry %.2fx what one does, not 9x", s.name, client, speedup)
			b.checkMemoryTarget(s.name+"/"+client, c.peakMemory)
		}
		return nil
	})
	if err != nil || !isCharted || len(clients) == 0 || b.chartPath == "" {
		return err
	}
	return os.WriteFile(b.chartPath, drawChart(sizes, ratesByClient), 0o600)
}

// measureAtSize runs j with the scenario's setting equal to size, and verifies the output.
func (b *benchmark) measureAtSize(
	ctx context.Context, in *input, j job.Job, s scalingScenario, client string, size int,
) (cost, error) {
	overrides := settings{s.key: strconv.Itoa(size)}
	maps.Copy(overrides, s.overrides)
	run, err := b.startRun(ctx, j, s.destinationPartitions, b.newRelay(client, overrides))
	if err != nil {
		return cost{}, err
	}
	defer run.close(ctx)
	duration := 5 * time.Second
	switch {
	case size == 1:
		duration *= 2 // a single connection delivers in large bursts
	case size == 10 && s.sourcePartitions > 1 && s.key != readersKey:
		duration *= 4 // to include the times at which client confluent rotates the partitions that it fetches
	}
	rate, cpuTime, err := run.measureRate(ctx, 2*time.Second+s.rebalanceDelay, duration)
	if err != nil {
		return cost{}, err
	}
	result := cost{cpuMicroseconds: cpuTime.Seconds() * 1e6, rate: rate, peakMemory: run.PeakMemory()}
	run.Kill()
	if s.overrides["ordering"] == "none" {
		return result, in.verifyUnordered(ctx, run)
	}
	_, err = in.verifyOrdered(ctx, run, outputEdits{})
	return result, err
}
