package main

import (
	"context"
	"fmt"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// measureJSONSchema compares masking between decode and encode, which validates, with masking plain JSON.
func (b *benchmark) measureJSONSchema(ctx context.Context) error {
	for _, w := range []workload{
		{name: "json-schema-500B", transform: job.Mask, recordCount: 2_000_000},
		{name: "json-schema-10KB", transform: job.Mask, recordCount: 150_000, valueSize: 10_000},
	} {
		clients := b.selectClients(w.name, false)
		if len(clients) == 0 {
			continue
		}
		plainWorkload := w
		plainWorkload.name += "-plain"
		w.format = schema.JSON
		columns := []string{w.name, "CPU µs/record, plain", "with JSON Schema", cpuRatioColumn}
		err := b.runWithInput(ctx, plainWorkload, func(plain *input) error {
			return b.runScenario(ctx, clients, w, columns, func(framed *input, client string) error {
				return b.compareWithPlainJSON(ctx, plain, framed, client)
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// compareWithPlainJSON runs the relay on plain and framed alternately, and checks the median ratio of its CPU times.
func (b *benchmark) compareWithPlainJSON(ctx context.Context, plain, framed *input, client string) error {
	var cpuMicroseconds [2][]float64
	var ratios []float64
	for round := range b.runsPerProgram {
		for i, in := range []*input{plain, framed} {
			c, err := b.measureCost(ctx, in, b.newRelay(client, nil), runOptions{verifiesOutput: round == 0})
			if err != nil {
				return err
			}
			cpuMicroseconds[i] = append(cpuMicroseconds[i], c.cpuMicroseconds)
		}
		ratios = append(ratios, cpuMicroseconds[1][round]/cpuMicroseconds[0][round])
	}
	ratio := computeMedian(ratios)
	fmt.Printf("| %s | %.3f | %.3f | %.2f |\n",
		client, computeMedian(cpuMicroseconds[0]), computeMedian(cpuMicroseconds[1]), ratio)
	b.checkTarget(ratio <= 2, "%s/%s takes %.2fx the CPU of plain JSON, not at most 2x", framed.name, client, ratio)
	return nil
}
