package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	isolationWarmUp   = 4 * time.Second
	isolationBaseline = 8 * time.Second
	// isolationOnset is the part of an outage in which the relay detects it.
	isolationOnset = 8 * time.Second
	// maxIsolationRate bounds a topic's records per second: each of 12 partitions writes 64 KiB per round trip.
	maxIsolationRate = 36_000
)

// isolationScenario relays two topics with a backlog over separate slow links, so that they compete for a full memory
// budget. The link of the affected topic then stops responding.
type isolationScenario struct {
	healthy, affected         *input
	healthyLink, affectedLink *kafkatest.FaultProxy
}

func (b *benchmark) measureIsolation(ctx context.Context) error {
	const name = "isolation"
	clients := b.selectClients(name, false)
	if len(clients) == 0 {
		return nil
	}
	if b.outageDuration <= isolationOnset {
		return fmt.Errorf("-outage is %s, and must exceed %s", b.outageDuration, isolationOnset)
	}
	// The affected topic's route leads back to the source cluster, since each cluster has one proxy.
	s := isolationScenario{healthyLink: <-b.destination.Proxies, affectedLink: <-b.source.Proxies}
	defer func() {
		s.healthyLink.ClearFaults()
		s.affectedLink.ClearFaults()
		b.destination.Proxies <- s.healthyLink
		b.source.Proxies <- s.affectedLink
	}()
	newWorkload := func(topic string, outageDuration time.Duration) workload {
		duration := isolationWarmUp + isolationBaseline + outageDuration + 5*time.Second
		return workload{name: topic, recordCount: int(duration.Seconds() * maxIsolationRate)}
	}
	columns := []string{name, "records/s before", "x in the outage", "x after its onset", "peak MiB"}
	return b.runWithInput(ctx, newWorkload(name+"-affected", 0), func(affected *input) error {
		s.affected = affected
		w := newWorkload(name, b.outageDuration)
		return b.runScenario(ctx, clients, w, columns, func(healthy *input, client string) error {
			s.healthy = healthy
			return b.measureOutage(ctx, s, client)
		})
	})
}

func (b *benchmark) measureOutage(ctx context.Context, s isolationScenario, client string) error {
	j := b.newJob(s.healthy)
	affectedRun := &run{destination: b.source, outputTopic: j.DestinationTopic + "-affected"}
	if err := b.source.CreateTopic(ctx, affectedRun.outputTopic, s.affected.partitionCount, nil); err != nil {
		return err
	}
	defer deleteTopic(ctx, b.source, affectedRun.outputTopic)
	const destination = "{brokers: %q, topic: %s, producers: 4, batch_size: 64KiB}"
	overrides := newRoutingSettings(
		fmt.Sprintf("{healthy: "+destination+", affected: "+destination+"}",
			s.healthyLink.Address, j.DestinationTopic, s.affectedLink.Address, affectedRun.outputTopic),
		fmt.Sprintf("[{to: healthy, when: 'topic == %q'}, {to: affected, otherwise: true}]", s.healthy.name))
	j.SourceTopic += "," + s.affected.name
	s.healthyLink.SetLatency(slowLinkRoundTrip)
	s.affectedLink.SetLatency(slowLinkRoundTrip)
	healthyRun, err := b.startRun(ctx, j, s.healthy.partitionCount, b.newRelay(client, overrides))
	if err != nil {
		return err
	}
	defer healthyRun.close(ctx)
	affectedRun.Process = healthyRun.Process

	normalRate, _, err := healthyRun.measureRate(ctx, isolationWarmUp, isolationBaseline)
	if err != nil {
		return err
	}
	s.affectedLink.PauseTraffic()
	rates, err := healthyRun.measureOutageRates(ctx, b.outageDuration)
	if err != nil {
		return err
	}
	s.affectedLink.ClearFaults()
	if err := s.verifyCatchUp(ctx, affectedRun); err != nil {
		return err
	}
	peakBytes := healthyRun.PeakMemory()
	healthyRun.Kill()
	if _, err := s.healthy.verifyOrdered(ctx, healthyRun, outputEdits{}); err != nil {
		return err
	}

	overall := rates.overall / normalRate
	afterOnset := rates.afterOnset / normalRate
	fmt.Printf("| %s | %.0f | %.2f | %.2f | %d |\n", client, normalRate, overall, afterOnset, peakBytes>>20)
	const minRatio, minRepresentativeOutage = 0.9, 5 * time.Minute // the onset dominates a shorter one
	b.checkTarget(afterOnset >= minRatio && (overall >= minRatio || b.outageDuration < minRepresentativeOutage),
		"isolation/%s: the healthy topic keeps %.2f of its rate, and %.2f after the onset, not 0.9",
		client, overall, afterOnset)
	b.checkMemoryTarget("isolation/"+client, peakBytes)
	return nil
}

// outageRates are in records per second.
type outageRates struct{ overall, afterOnset float64 }

// measureOutageRates samples at fixed times, unlike measureRate, since the output may stop.
func (r *run) measureOutageRates(ctx context.Context, duration time.Duration) (outageRates, error) {
	var samples []sample
	for _, delay := range []time.Duration{0, isolationOnset, duration - isolationOnset} {
		retry.Sleep(ctx, delay)
		endOffsets, err := r.destination.ListEndOffsets(ctx, r.outputTopic)
		if err != nil {
			return outageRates{}, err
		}
		samples = append(samples, sample{time: time.Now(), outputCount: endOffsets.Sum()})
	}
	computeRateSince := func(start sample) float64 {
		return float64(samples[2].outputCount-start.outputCount) / samples[2].time.Sub(start.time).Seconds()
	}
	return outageRates{overall: computeRateSince(samples[0]), afterOnset: computeRateSince(samples[1])}, nil
}

// verifyCatchUp waits for all records of the affected topic, and checks that each has arrived once and in order.
func (s isolationScenario) verifyCatchUp(ctx context.Context, r *run) error {
	_, err := r.waitForSample(ctx, func(current sample) bool {
		return current.outputCount >= int64(s.affected.recordCount)
	})
	if err != nil {
		return err
	}
	recordCount, err := s.affected.verifyOrdered(ctx, r, outputEdits{})
	if recordCount != s.affected.recordCount {
		const format = "%s has %d records, not %d"
		err = errors.Join(err, fmt.Errorf(format, r.outputTopic, recordCount, s.affected.recordCount))
	}
	return err
}
