package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/bench/peers"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/drill"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	// syncInterval is the default of sync.interval, and is also given to MirrorMaker 2.
	syncInterval = 5 * time.Second
	// failoverBacklogRounds is over three minutes of the drill's traffic. One group consumes only a quarter of it.
	failoverBacklogRounds = 2000
)

// replicator is a program that keeps the standby of a drill up to date. name is unique for each drill.
type replicator struct {
	name     string
	isPeer   bool
	start    func(d *drill.Drill, name string) (*kafkatest.Process, error)
	failOver func(ctx context.Context, d *drill.Drill, name string) error
}

// failoverCounts are the records of one run.
type failoverCounts struct {
	liveReread, idleReread, behindReread int // liveReread is the sum of three groups
	missed                               int // by all groups
}

func (c failoverCounts) sumReread() int { return c.liveReread + c.idleReread + c.behindReread }

// measureFailover runs the relay and MirrorMaker 2 through the same failover.
func (b *benchmark) measureFailover(ctx context.Context) error {
	replicators := b.selectReplicators()
	if len(replicators) == 0 {
		return nil
	}
	printHeader("failover", "reread by 3 live groups", "by the idle group", "by the group far behind", "in total",
		"missed")
	totals := make([][]float64, len(replicators))
	for range b.runsPerProgram {
		for index, r := range replicators {
			counts, err := b.runFailover(ctx, r)
			if err != nil {
				return fmt.Errorf("failover/%s: %w", r.name, err)
			}
			fmt.Printf("| %s | %d | %d | %d | %d | %d |\n",
				r.name, counts.liveReread, counts.idleReread, counts.behindReread, counts.sumReread(), counts.missed)
			totals[index] = append(totals[index], float64(counts.sumReread()))
			b.checkTarget(r.isPeer || counts.missed+counts.idleReread+counts.behindReread == 0,
				"failover/%s has %+v, and only live groups may reread", r.name, counts)
		}
	}
	peerIndex := slices.IndexFunc(replicators, func(r replicator) bool { return r.isPeer })
	for index, r := range replicators {
		if peerIndex >= 0 && !r.isPeer {
			ratio := computeMedian(totals[index]) / computeMedian(totals[peerIndex])
			fmt.Printf("\nThe median total of %s is %.3f of MirrorMaker's.\n", r.name, ratio)
			b.checkTarget(ratio <= 0.5, "failover/%s rereads %.2fx MirrorMaker's records, not 0.5x", r.name, ratio)
		}
	}
	return nil
}

// selectReplicators returns those that match -only.
func (b *benchmark) selectReplicators() (replicators []replicator) {
	if b.isQuick && b.onlyPattern == "" {
		return nil
	}
	for _, client := range b.selectClients("failover", false) {
		replicators = append(replicators, b.newRelayReplicator(client))
	}
	if b.filter.MatchString("failover/mirrormaker") {
		replicators = append(replicators, b.newMirrorMakerReplicator())
	}
	return replicators
}

func (b *benchmark) newRelayReplicator(client string) replicator {
	startRelay := func(d *drill.Drill, name string, arguments ...string) (*kafkatest.Process, error) {
		relay := b.newRelay(client, settings{
			"source.group":         name,
			"source.topic_pattern": d.TopicPattern,
			"sync.groups":          d.GroupPattern,
			"sync.interval":        syncInterval.String(),
		}, arguments...)
		return relay.start(job.Job{Source: d.Link.Address, Destination: d.Standby.Address})
	}
	return replicator{
		name:  client,
		start: func(d *drill.Drill, name string) (*kafkatest.Process, error) { return startRelay(d, name) },
		failOver: func(ctx context.Context, d *drill.Drill, name string) error {
			command, err := startRelay(d, name, "failover", "--apply")
			if err != nil {
				return err
			}
			defer command.Kill()
			return waitForSuccess(ctx, command)
		},
	}
}

func (b *benchmark) newMirrorMakerReplicator() replicator {
	return replicator{
		name:   "mirrormaker",
		isPeer: true,
		start: func(d *drill.Drill, name string) (*kafkatest.Process, error) {
			return b.peers.StartMirrorMakerWithOffsetSync(peers.OffsetSync{
				Alias: name, Source: d.Link.Address, Destination: d.Standby.Address,
				TopicPattern: d.TopicPattern, GroupPattern: d.GroupPattern, Interval: syncInterval,
			})
		},
		// MirrorMaker commits its last checkpoints within one interval, also while the source is down.
		failOver: func(ctx context.Context, _ *drill.Drill, _ string) error {
			retry.Sleep(ctx, syncInterval+time.Second)
			return ctx.Err()
		},
	}
}

// runFailover runs one drill with a new primary.
func (b *benchmark) runFailover(ctx context.Context, r replicator) (counts failoverCounts, err error) {
	name := b.newRunName()
	d, err := drill.Start(ctx, name, b.destination)
	if err != nil {
		return counts, err
	}
	defer d.Close()
	process, err := r.start(d, name)
	if err != nil {
		return counts, err
	}
	defer process.Kill()
	if err := runUntilCrash(ctx, d); err != nil {
		output := process.Output()
		return counts, fmt.Errorf("%w\nThe output of %s ends with:\n%s", err, r.name, output[max(len(output)-3000, 0):])
	}
	if err := r.failOver(ctx, d, name); err != nil {
		return counts, err
	}
	log, err := d.Finish(ctx, d.Standby)
	for _, group := range d.Groups {
		counts.missed += group.CountMissed(log)
		switch group {
		case d.Idle:
			counts.idleReread = group.CountReread()
		case d.Behind:
			counts.behindReread = group.CountReread()
		default:
			counts.liveReread += group.CountReread()
		}
	}
	return counts, err
}

// runUntilCrash crashes the primary at a random point of the sync cycle, one interval after the idle group has stopped.
func runUntilCrash(ctx context.Context, d *drill.Drill) error {
	if err := d.WarmUp(ctx, failoverBacklogRounds); err != nil {
		return err
	}
	retry.Sleep(ctx, syncInterval+rand.N(syncInterval))
	if err := d.StopIdleGroup(ctx); err != nil {
		return err
	}
	retry.Sleep(ctx, syncInterval)
	return d.CrashPrimary(ctx)
}
