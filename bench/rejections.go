package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/bench/job"
)

const (
	rejectionCycleLength = 50_000
	rejectionCycleCount  = 16
	// rejectedPerCycle is 1% of the records, at pseudo-random indexes.
	rejectedPerCycle = rejectionCycleLength / 100
)

// rejectionCase is one way in which a broker rejects single records.
type rejectionCase struct {
	name string
	// makeInvalid changes a record so that a topic with the configs rejecting does not accept it.
	makeInvalid func(record *kgo.Record, random *rand.ChaCha8)
	// accepting are the configs of the re-encoding baseline's topic, which accepts the same input.
	rejecting, accepting settings
}

func listRejectionCases() []rejectionCase {
	const sizeKey = "max.message.bytes"
	return []rejectionCase{
		{
			name:        "no-key",
			makeInvalid: func(record *kgo.Record, _ *rand.ChaCha8) { record.Key = nil },
			rejecting:   settings{"cleanup.policy": "compact"},
		},
		{
			name:        "timestamp",
			makeInvalid: func(record *kgo.Record, _ *rand.ChaCha8) { record.Timestamp = time.Now().AddDate(0, 0, -3) },
			rejecting:   settings{"message.timestamp.before.max.ms": "86400000"},
		},
		{
			name: "too-large",
			makeInvalid: func(record *kgo.Record, random *rand.ChaCha8) {
				record.Value = make([]byte, 40_000)
				_, _ = random.Read(record.Value)
			},
			rejecting: settings{sizeKey: "39000"}, accepting: settings{sizeKey: "41000"},
		},
		// No setting that the relay reads predicts the last two, and their errors name no record.
		{
			name:        "recompressed",
			makeInvalid: func(record *kgo.Record, _ *rand.ChaCha8) { record.Value = bytes.Repeat([]byte("x"), 40_000) },
			rejecting:   settings{sizeKey: "39000", "compression.type": "uncompressed"},
			accepting:   settings{sizeKey: "41000", "compression.type": "uncompressed"},
		},
		{
			name:        "decompressed",
			makeInvalid: func(record *kgo.Record, _ *rand.ChaCha8) { record.Value = bytes.Repeat([]byte("x"), 3000) },
			rejecting:   settings{"max.decompressed.message.bytes": "2000"},
		},
	}
}

// measureRejections compares exactly_once with 1% of the records rejected, and with none of the same records rejected.
// A topic with rejections is re-encoded, so there are two baselines: one that forwards, and one that re-encodes.
func (b *benchmark) measureRejections(ctx context.Context) error {
	hasHeader := false
	for _, c := range listRejectionCases() {
		name := "rejections-" + c.name
		clients := b.selectClients(name, false)
		if len(clients) == 0 || clients[0] != "franz" { // librdkafka must abort at each rejection
			continue
		}
		if !hasHeader {
			printHeader("1% rejected", "on_error", "CPU µs per record", "x re-encoded", "x forwarded")
			hasHeader = true
		}
		if err := b.measureRejectionCase(ctx, name, c); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (b *benchmark) measureRejectionCase(ctx context.Context, name string, c rejectionCase) error {
	defer deleteTopic(ctx, b.source, name)
	all, valid, err := b.loadRejectionInput(ctx, name, c)
	if err != nil {
		return err
	}
	const forwarded, reencoded, firstCandidate = 0, 1, 2
	runs := []completeRun{
		forwarded: {expected: all},
		reencoded: {expected: all, topicConfigs: c.accepting, compression: reencodingCodec},
		{expected: valid, topicConfigs: c.rejecting, onError: "skip"},
		{expected: valid, topicConfigs: c.rejecting, onError: "dead_letter"},
	}
	// A run without records measures what the relay spends to start and to stop.
	idleTime, err := b.measureCompleteRun(ctx, completeRun{expected: all, startsAtEnd: true}, false)
	if err != nil {
		return err
	}
	microseconds := make([][]float64, len(runs))
	for round := range b.runsPerProgram {
		for index, r := range runs {
			cpuTime, err := b.measureCompleteRun(ctx, r, round == 0)
			if err != nil {
				return err
			}
			microseconds[index] = append(microseconds[index], (cpuTime-idleTime).Seconds()*1e6/float64(all.recordCount))
		}
	}
	for index := firstCandidate; index < len(runs); index++ {
		cost := computeMedian(microseconds[index])
		ratio := cost / computeMedian(microseconds[reencoded])
		fmt.Printf("| %s | %s | %.2f | %.2f | %.1f |\n",
			c.name, runs[index].onError, cost, ratio, cost/computeMedian(microseconds[forwarded]))
		b.checkTarget(ratio <= 2, "%s under %s takes %.2fx the CPU of a re-encoding copy, not at most 2x",
			name, runs[index].onError, ratio)
	}
	return nil
}

// loadRejectionInput fills the source topic name. It returns the expected outputs with and without the invalid records.
func (b *benchmark) loadRejectionInput(ctx context.Context, name string, c rejectionCase) (all, valid *input, _ error) {
	newInput := func(countPerCycle int) *input {
		w := workload{name: name, recordCount: countPerCycle * rejectionCycleCount}
		return &input{workload: w.withDefaults(), expected: expectedOutput{}}
	}
	all = newInput(rejectionCycleLength)
	valid = newInput(rejectionCycleLength - rejectedPerCycle)
	random := rand.NewChaCha8([32]byte{})
	ranks := rand.New(random).Perm(rejectionCycleLength)
	startTime := time.Now().Add(-time.Hour)
	cycle := make([]kgo.Record, rejectionCycleLength)
	for id := range cycle {
		cycle[id] = all.newRecord(uint64(id), startTime)
		owners := []*input{all, valid}
		if ranks[id] < rejectedPerCycle {
			c.makeInvalid(&cycle[id], random)
			owners = owners[:1]
		}
		checksum := computeChecksum(&cycle[id])
		for _, in := range owners {
			key := in.getOrderingKey(&cycle[id])
			in.expected[key] = append(in.expected[key], [2]uint32{checksum, checksum})
		}
	}
	return all, valid, all.produceCycles(ctx, b.source, cycle)
}

// completeRun is a run of the relay under exactly_once and stop_at_end.
type completeRun struct {
	expected             *input
	topicConfigs         settings // of the output topic
	compression, onError string
	startsAtEnd          bool
}

// measureCompleteRun returns the CPU time of the whole process.
func (b *benchmark) measureCompleteRun(ctx context.Context, r completeRun, verifiesOutput bool) (time.Duration, error) {
	j := b.newJob(r.expected)
	j.Compression = r.compression
	overrides := settings{
		"guarantee": "exactly_once", "stop_at_end": "true", "on_error": r.onError,
		"destination.allow_mismatch": "retention",
	}
	if r.onError == "dead_letter" {
		overrides["dead_letter.topic"] = j.DestinationTopic + ".dead"
		defer deleteTopic(ctx, b.source, j.DestinationTopic+".dead")
	}
	if r.startsAtEnd {
		overrides["source.start"] = "latest"
	}
	if err := b.destination.CreateTopic(
		ctx,
		j.DestinationTopic,
		r.expected.partitionCount,
		r.topicConfigs,
	); err != nil {
		return 0, err
	}
	process, err := b.newRelay("franz", overrides).start(j)
	if err != nil {
		return 0, err
	}
	output := &run{Process: process, destination: b.destination, outputTopic: j.DestinationTopic}
	defer output.close(ctx)
	runCtx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	if err := waitForSuccess(runCtx, process); err != nil {
		return 0, err
	}
	if verifiesOutput {
		err = b.verifyCompleteRun(ctx, r, j, output)
	}
	return process.GetFinalCPUTime(), err
}

// verifyCompleteRun checks that each valid record was written once and in order, and each dead letter once.
func (b *benchmark) verifyCompleteRun(ctx context.Context, r completeRun, j job.Job, output *run) error {
	recordCount, err := r.expected.verifyOrdered(ctx, output, outputEdits{})
	if err == nil && recordCount != r.expected.recordCount {
		err = fmt.Errorf("the output has %d records, expected %d", recordCount, r.expected.recordCount)
	}
	if err != nil || r.onError != "dead_letter" {
		return err
	}
	const expectedCount = rejectedPerCycle * rejectionCycleCount
	deadLetterCount := 0
	origins := make(map[string]bool)
	err = b.source.ConsumeRecords(ctx, j.DestinationTopic+".dead", func(record *kgo.Record) {
		deadLetterCount++
		for _, header := range record.Headers {
			if header.Key == "relay.error.origin" {
				origins[string(header.Value)] = true
			}
		}
	})
	if err == nil && (deadLetterCount != expectedCount || len(origins) != expectedCount) {
		err = fmt.Errorf("%d dead letters of %d records, expected %d", deadLetterCount, len(origins), expectedCount)
	}
	return err
}
