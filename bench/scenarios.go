package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// pairCount is how many times two programs alternate. Their difference is far smaller than the noise of a single run.
const pairCount = 5

// The columns of the tables that show the results of compareCosts.
const (
	cpuRatioColumn  = "x CPU per record"
	rateRatioColumn = "x records/s"
)

// runScenario loads w, prints a table header of columns, and calls measure for each of clients.
// It does nothing if clients is empty.
func (b *benchmark) runScenario(
	ctx context.Context, clients []string, w workload, columns []string, measure func(in *input, client string) error,
) error {
	if len(clients) == 0 {
		return nil
	}
	return b.runWithInput(ctx, w, func(in *input) error {
		printHeader(columns...)
		for _, client := range clients {
			if err := measure(in, client); err != nil {
				return fmt.Errorf("%s/%s: %w", w.name, client, err)
			}
		}
		return nil
	})
}

// newDistWorkload returns a re-encoding copy whose records have a dist header with one of two values.
func newDistWorkload(name string) workload {
	return workload{
		name: name, recordCount: 3_000_000, distValues: []string{"clicks", "views"}, outputCompression: reencodingCodec,
	}
}

// compareCosts runs baseline and candidate alternately, and returns the median ratios of candidate to baseline.
func (b *benchmark) compareCosts(
	ctx context.Context, in *input, baseline, candidate program,
) (cpuRatio, rateRatio float64, err error) {
	costs, err := b.measureInterleaved(ctx, in, []program{baseline, candidate}, pairCount, "")
	if err != nil {
		return 0, 0, err
	}
	var cpuRatios, rateRatios []float64
	for pair := range pairCount {
		cpuRatios = append(cpuRatios, costs[1][pair].cpuMicroseconds/costs[0][pair].cpuMicroseconds)
		rateRatios = append(rateRatios, costs[1][pair].rate/costs[0][pair].rate)
	}
	return computeMedian(cpuRatios), computeMedian(rateRatios), nil
}

// measureExactlyOnce compares the two guarantees.
func (b *benchmark) measureExactlyOnce(ctx context.Context) error {
	w := workload{name: "exactly-once"}
	columns := []string{"exactly once", cpuRatioColumn, rateRatioColumn}
	return b.runScenario(ctx, b.selectClients(w.name, false), w, columns, func(in *input, client string) error {
		transactional := b.newRelay(client, settings{"guarantee": "exactly_once"})
		cpuRatio, rateRatio, err := b.compareCosts(ctx, in, b.newRelay(client, nil), transactional)
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.2f | %.2f |\n", client, cpuRatio, rateRatio)
		b.checkTarget(rateRatio >= 0.8,
			"exactly-once/%s has %.2f of the throughput of at-least-once, not 0.8", client, rateRatio)
		return nil
	})
}

// measureCPUOverhead compares the relay that newCandidate returns with a copy of w, which must set
// outputCompression so that both re-encode every batch.
func (b *benchmark) measureCPUOverhead(
	ctx context.Context, w workload, newCandidate func(in *input, client string) program,
) error {
	columns := []string{w.name, cpuRatioColumn, rateRatioColumn}
	return b.runScenario(ctx, b.selectClients(w.name, false), w, columns, func(in *input, client string) error {
		cpuRatio, rateRatio, err := b.compareCosts(ctx, in, b.newRelay(client, nil), newCandidate(in, client))
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %.3f | %.3f |\n", client, cpuRatio, rateRatio)
		b.checkTarget(cpuRatio < 1.1,
			"%s/%s takes %.3fx the CPU of a re-encoding copy, not under 1.1x", w.name, client, cpuRatio)
		return nil
	})
}

// measureRouting splits every batch between two producer pools. Both write to the job's output topic.
func (b *benchmark) measureRouting(ctx context.Context) error {
	const routes = `[{to: a, when: 'headers.dist == "clicks"'}, {to: b, otherwise: true}]`
	return b.measureCPUOverhead(ctx, newDistWorkload("routing"), func(_ *input, client string) program {
		return program{name: "routes-" + client, start: func(j job.Job) (*kafkatest.Process, error) {
			destination := fmt.Sprintf("{brokers: %q, topic: %s, compression: %s}",
				j.Destination, j.DestinationTopic, j.Compression)
			destinations := fmt.Sprintf("{a: %[1]s, b: %[1]s}", destination)
			return b.newRelay(client, newRoutingSettings(destinations, routes)).start(j)
		}}
	})
}

// measureWorkers runs a CPU-bound step on a topic with one partition, with one worker and then with two.
func (b *benchmark) measureWorkers(ctx context.Context) error {
	// The filter passes every record unchanged, so the output can be verified.
	const transforms = `[{filter: 'not (value matches "(\\w+\\W+){3}#")'}]`
	w := workload{name: "workers", partitionCount: 1, recordCount: 300_000}
	columns := []string{w.name, "records/s with one", "with two", "ratio"}
	return b.runScenario(ctx, b.selectClients(w.name, true), w, columns, func(in *input, client string) error {
		var rates [2]float64
		for i := range rates {
			relay := b.newRelay(client, settings{"workers": strconv.Itoa(i + 1), "transforms": transforms})
			run, err := b.startRun(ctx, b.newJob(in), 1, relay)
			if err != nil {
				return err
			}
			rates[i], _, err = run.measureRate(ctx, time.Second, 3*time.Second)
			run.Kill()
			_, verifyErr := in.verifyOrdered(ctx, run, outputEdits{})
			err = errors.Join(err, verifyErr)
			run.close(ctx)
			if err != nil {
				return err
			}
		}
		speedup := rates[1] / rates[0]
		fmt.Printf("| %s | %.0f | %.0f | %.2f |\n", client, rates[0], rates[1], speedup)
		b.checkTarget(speedup >= 1.6, "workers/%s: two are %.2fx as fast as one, not 1.6x", client, speedup)
		return nil
	})
}
