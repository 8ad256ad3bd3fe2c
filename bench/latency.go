package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// latencyResult is the result of one run at a low record rate.
type latencyResult struct{ medianMs, p99Ms, idlePercent float64 }

func (b *benchmark) measureLatency(ctx context.Context) error {
	for i, client := range b.selectClients("latency", true) {
		if i == 0 {
			printHeader("latency at 1,000 records/s", "median ms", "p99 ms", "idle, % of a core")
		}
		var medians, p99s, idlePercents []float64
		for range b.runsPerProgram {
			result, err := b.measureClientLatency(ctx, client)
			if err != nil {
				return fmt.Errorf("latency/%s: %w", client, err)
			}
			medians = append(medians, result.medianMs)
			p99s = append(p99s, result.p99Ms)
			idlePercents = append(idlePercents, result.idlePercent)
		}
		p99 := computeMedian(p99s)
		idlePercent := computeMedian(idlePercents)
		fmt.Printf("| %s | %.1f | %.1f | %.2f |\n", client, computeMedian(medians), p99, idlePercent)
		b.checkTarget(p99 <= 25, "latency/%s: p99 is %.1f ms, not within 25", client, p99)
		b.checkTarget(idlePercent < 1, "latency/%s: idling takes %.2f%% of a core, not under 1%%", client, idlePercent)
	}
	return nil
}

// measureClientLatency measures the relay's latency at a low record rate, and then its CPU usage while idle.
func (b *benchmark) measureClientLatency(ctx context.Context, client string) (result latencyResult, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	in := &input{workload: workload{name: fmt.Sprint("latency-", b.runCount)}.withDefaults()}
	if err := b.source.CreateTopic(ctx, in.name, in.partitionCount, nil); err != nil {
		return result, err
	}
	run, err := b.startRun(ctx, b.newJob(in), in.partitionCount, b.newRelay(client, nil))
	if err != nil {
		return result, err
	}
	defer run.close(ctx)
	consumer, err := kgo.NewClient(kgo.SeedBrokers(b.destination.Address), kgo.ConsumeTopics(run.outputTopic))
	if err != nil {
		return result, err
	}
	defer consumer.Close()
	latenciesMs, err := b.sampleLatencies(ctx, in, consumer)
	if err != nil {
		return result, err
	}

	const idleDuration = 10 * time.Second
	initialCPUTime := run.CPUTime()
	if !retry.Sleep(ctx, idleDuration) || run.Exited() {
		return result, fmt.Errorf("the relay exited or the measurement was interrupted; its output:\n%s", run.Output())
	}
	return latencyResult{
		medianMs:    computeMedian(latenciesMs),
		p99Ms:       computeQuantile(latenciesMs, 0.99),
		idlePercent: 100 * (run.CPUTime() - initialCPUTime).Seconds() / idleDuration.Seconds(),
	}, nil
}

// sampleLatencies produces one record per millisecond to the source, and times each until consumer receives it.
func (b *benchmark) sampleLatencies(ctx context.Context, in *input, consumer *kgo.Client) ([]float64, error) {
	const warmUpCount = 5000
	const totalCount = warmUpCount + 10_000
	var latenciesMs []float64
	startTime := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return b.source.ProduceRecords(ctx, in.name, func(yield func(*kgo.Record) bool) {
			for id := range totalCount {
				record := in.newRecord(uint64(id), startTime)
				retry.Sleep(ctx, time.Until(startTime.Add(time.Duration(id)*time.Millisecond)))
				sendTime := binary.AppendVarint(nil, int64(time.Since(startTime)))
				record.Headers = []kgo.RecordHeader{{Key: "sent", Value: sendTime}}
				if !yield(&record) {
					return
				}
			}
		}, kgo.ProducerLinger(0))
	})
	group.Go(func() error {
		for len(latenciesMs) < totalCount {
			fetches := consumer.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			for record := range fetches.RecordsAll() {
				sendTime, _ := binary.Varint(record.Headers[0].Value)
				latenciesMs = append(latenciesMs, (time.Since(startTime)-time.Duration(sendTime)).Seconds()*1000)
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return latenciesMs[warmUpCount:], nil
}
