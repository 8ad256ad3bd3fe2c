package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/bench/job"
)

// measureWorkloads compares the relay with the peers on each selected workload.
func (b *benchmark) measureWorkloads(ctx context.Context) error {
	for _, w := range listWorkloads() {
		programs := b.selectPrograms(w)
		if len(programs) == 0 || b.isQuick && !w.isQuick && b.onlyPattern == "" {
			continue
		}
		err := b.runWithInput(ctx, w, func(in *input) error {
			costs, err := b.measureInterleaved(ctx, in, programs, b.runsPerProgram, b.profileDirectory)
			if err == nil {
				b.reportCosts(in, programs, costs)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// selectPrograms returns the programs that can run w and match -only. All variants of w share the runs of a peer.
func (b *benchmark) selectPrograms(w workload) (programs []program) {
	variants := append([]variant{{minLead: w.minLead}}, w.variants...)
	for _, peer := range b.listPeers(w) {
		isSelected := slices.ContainsFunc(variants, func(v variant) bool {
			return b.filter.MatchString(w.formatRowName(program{name: peer.name, variant: v}))
		})
		if isSelected && (!peer.isCopyOnly || w.transform == "") {
			programs = append(programs, peer)
		}
	}
	for _, v := range variants {
		for _, client := range listClients() {
			relay := b.newRelay(client, v.overrides)
			relay.variant = v
			if b.filter.MatchString(w.formatRowName(relay)) {
				programs = append(programs, relay)
			}
		}
	}
	return programs
}

// formatRowName returns the name that -only matches, such as copy-stamp/relay-franz.
func (w workload) formatRowName(p program) string { return w.name + p.nameSuffix + "/" + p.name }

// reportCosts prints a Markdown table of costs, which are by program index and round. It checks each target whose
// programs were measured.
func (b *benchmark) reportCosts(in *input, programs []program, costs [][]cost) {
	bestPeerCPU := math.Inf(1)
	for i, p := range programs {
		if p.isPeer {
			bestPeerCPU = min(bestPeerCPU, summarizeCosts(costs[i]).cpuMicroseconds)
		}
	}
	printHeader(in.name, "CPU µs/record", "each run", "lead over best peer", "records/s", "MB/s", "peak MiB",
		"start-up s")
	for i, p := range programs {
		c := summarizeCosts(costs[i])
		name := in.formatRowName(p)
		var leadText string
		if !p.isPeer {
			b.checkMemoryTarget(name, c.peakMemory)
		}
		if !p.isPeer && !math.IsInf(bestPeerCPU, 0) {
			lead := bestPeerCPU / c.cpuMicroseconds
			leadText = fmt.Sprintf("%.2f", lead)
			minLead := in.selectMinLead(p)
			b.checkTarget(lead >= minLead,
				"%s does %.2fx the records per CPU-second of the best peer, not %gx", name, lead, minLead)
		}
		var runTexts []string
		for _, runCost := range costs[i] {
			runTexts = append(runTexts, fmt.Sprintf("%.3f", runCost.cpuMicroseconds))
		}
		fmt.Printf("| %s | %.3f | %s | %s | %.0f | %.0f | %d | %.1f |\n", name, c.cpuMicroseconds,
			strings.Join(runTexts, " "), leadText, c.rate, c.rate*in.meanRecordBytes/1e6, c.peakMemory>>20,
			c.startupTime.Seconds())
	}
}

// selectMinLead returns the target of relay. Client confluent has one only for masking JSON.
func (w workload) selectMinLead(relay program) float64 {
	switch {
	case relay.name == "relay-franz":
		return max(relay.minLead, 1)
	case w.transform == job.Mask && w.format == "":
		return 1
	default:
		return 0
	}
}

// printHeader prints a blank line and the header of a Markdown table.
func printHeader(columns ...string) {
	fmt.Printf("\n| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat("---|", len(columns)))
}
