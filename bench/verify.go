package main

import (
	"context"
	"fmt"

	"github.com/kafkarelay/kafka-relay/bench/job"
)

// measureVerify times complete runs of a re-encoding copy under stop_at_end, and of kafka-relay verify on it.
func (b *benchmark) measureVerify(ctx context.Context) error {
	clients := b.selectClients("verify", false)
	if len(clients) == 0 {
		return nil
	}
	printHeader("verify", "copy records/s", "verify records/s", "ratio", "peak MiB")
	for _, w := range []workload{
		{name: "verify-500B", recordCount: 3_000_000, outputCompression: reencodingCodec},
		{name: "verify-100B", recordCount: 8_000_000, valueSize: 100, outputCompression: reencodingCodec},
	} {
		err := b.runWithInput(ctx, w, func(in *input) error {
			for _, client := range clients {
				if err := b.compareVerifyWithCopy(ctx, in, client); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
	}
	return nil
}

func (b *benchmark) compareVerifyWithCopy(ctx context.Context, in *input, client string) error {
	var copyRates, verifyRates, ratios []float64
	var peakMemory int
	for range b.runsPerProgram {
		j := b.newJob(in)
		copyRate, _, err := b.measureCommand(ctx, j, client, "run")
		if err != nil {
			return err
		}
		verifyRate, verifyMemory, err := b.measureCommand(ctx, j, client, "verify")
		if err != nil {
			return err
		}
		copyRates = append(copyRates, copyRate)
		verifyRates = append(verifyRates, verifyRate)
		ratios = append(ratios, verifyRate/copyRate)
		peakMemory = max(peakMemory, verifyMemory)
		deleteTopic(ctx, b.destination, j.DestinationTopic)
	}
	name := in.name + "/" + client
	ratio := computeMedian(ratios)
	fmt.Printf("| %s | %.0f | %.0f | %.2f | %d |\n",
		name, computeMedian(copyRates), computeMedian(verifyRates), ratio, peakMemory>>20)
	b.checkTarget(ratio >= 1, "%s runs at %.2f of a copy's rate, not 1", name, ratio)
	b.checkMemoryTarget(name, peakMemory)
	return nil
}

// measureCommand runs a relay command on j until it exits. rate is in records per second, including startup.
func (b *benchmark) measureCommand(
	ctx context.Context, j job.Job, client, command string,
) (rate float64, peakMemory int, _ error) {
	c, err := measureUntilExit(ctx, b.newRelay(client, settings{"stop_at_end": "true"}, command), j)
	return c.rate, c.peakMemory, err
}
