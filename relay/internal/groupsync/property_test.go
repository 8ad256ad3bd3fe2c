package groupsync_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
	"github.com/kafkarelay/kafka-relay/transform"
)

const (
	seedCount = 3
	// sourceEnd is the length of a history. There is a consumer group at each offset up to it.
	sourceEnd = 60
	// stepSettings give an input any number of outputs, of which the destination rejects some.
	stepSettings = "transforms: [{split: items}, test]\non_error: skip\n"
)

// history applies random events to one partition. Each output's value is "OFFSET.INDEX", with its source offset.
type history struct {
	*relaytest.Fixture
	random   *rand.Rand
	hasSteps bool
	link     *link // of the latest relay
	// maxOffsets has the highest destination offset that each group has had, by its source offset.
	maxOffsets [sourceEnd + 1]int64
}

func formatGroupName(sourceOffset int) string { return fmt.Sprint(group, sourceOffset) }

// runHistories calls check after each seed's history, which has the events that listEvents returns.
func runHistories(t *testing.T, listEvents func(*history) []func(), check func(*history)) {
	for name, settings := range map[string]string{"copy": "", "steps": stepSettings} {
		for seed := range uint64(seedCount) {
			t.Run(fmt.Sprint(name, "/", seed), func(t *testing.T) {
				runPerGuarantee(t, syncSettings+settings, func(f *relaytest.Fixture) {
					h := &history{Fixture: f, random: rand.New(rand.NewPCG(seed, 0)), hasSteps: settings != ""}
					h.run(listEvents(h))
					check(h)
				})
			})
		}
	}
}

func (h *history) run(events []func()) {
	h.Step = func(record *transform.Record) error {
		record.Value = []byte(strings.Trim(string(record.Value), `"`))
		return nil
	}
	h.Destination.RejectsBeforeAppend.Store(h.random.IntN(2) == 0)
	for offset := range sourceEnd + 1 {
		commitOffset(h.Source, formatGroupName(offset), int64(offset))
	}
	h.start()
	for len(h.Source.ListValues(relaytest.Topic, 0)) < sourceEnd {
		h.appendAndWait()
		events[h.random.IntN(len(events))]()
		h.sampleOffsets()
	}
	h.WaitForCommit()
	time.Sleep(interval)
	h.sampleOffsets()
}

// link carries one relay's idempotent writes to the relayed topic.
type link struct {
	isCut   atomic.Bool
	delayed chan func() // the requests since the cut
}

type linkedProducer struct {
	producerpool.Producer
	link *link
}

func (p linkedProducer) Produce(batches []producerpool.ProducerBatch) {
	if !p.link.isCut.Load() || batches[0].TopicPartition.Topic != relaytest.Topic {
		p.Producer.Produce(batches)
		return
	}
	batches = []producerpool.ProducerBatch{batches[0]} // only partition 0 has records
	batches[0].Records = slices.Clone(batches[0].Records)
	p.link.delayed <- func() { p.Producer.Produce(batches) }
}

func (l *link) wrapProducers(clients *client.Factory) {
	for name, destination := range clients.Destinations {
		open := destination.Producer
		destination.Producer = func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
			producer, err := open(report)
			return linkedProducer{producer, l}, err
		}
		clients.Destinations[name] = destination
	}
}

func (h *history) start() {
	h.link = &link{delayed: make(chan func(), sourceEnd)}
	h.EditClients = h.link.wrapProducers
	h.Start()
	h.WaitUntil("the partitions are assigned", func() bool { return len(h.Relay.Stats().Partitions) > 0 })
}

func (h *history) sampleOffsets() {
	for offset := range h.maxOffsets {
		h.maxOffsets[offset] = max(h.maxOffsets[offset], fetchOffset(h.Fixture, h.Destination, formatGroupName(offset)))
	}
}

// appendAndWait also appends gaps, as compaction and transactions leave them.
func (h *history) appendAndWait() {
	start := len(h.Source.ListValues(relaytest.Topic, 0))
	end := min(start+1+h.random.IntN(6), sourceEnd)
	for offset := start; offset < end; offset++ {
		value := fmt.Sprint(offset, ".0")
		if h.hasSteps {
			items := make([]string, h.random.IntN(4))
			for index := range items {
				items[index] = fmt.Sprintf(`"%d.%d"`, offset, index)
				if h.random.IntN(12) == 0 {
					items[index] = strconv.Quote(relaytest.RejectedValue)
				}
			}
			value = `{"items":[` + strings.Join(items, ",") + `]}`
		}
		if h.random.IntN(6) == 0 {
			value = relaytest.Gap
		}
		h.Source.Append(0, value)
	}
	time.Sleep(time.Duration(h.random.Int64N(int64(interval * 3 / 4))))
}

func (h *history) restart() {
	stopRelay(h.Fixture)
	h.start()
}

func (h *history) rebalance() {
	h.Member().Rebalance(kafka.RebalanceListener.OnPartitionsRevoked)
	h.Member().Rebalance(kafka.RebalanceListener.OnPartitionsAssigned)
}

// moveToReplica starts the next owner first, so that either relay may be the first to begin a round.
func (h *history) moveToReplica() {
	h.WaitForCommit()
	time.Sleep(interval) // both relays own the partition until the first revocation, so its state must be current
	previous := h.Fixture
	h.Fixture = previous.Fork()
	h.start()
	h.Member().Rebalance(kafka.RebalanceListener.OnPartitionsRevoked)
	h.appendAndWait()
	previous.Member().Rebalance(kafka.RebalanceListener.OnPartitionsRevoked)
	h.Member().Rebalance(kafka.RebalanceListener.OnPartitionsAssigned)
	h.appendAndWait()
	stopRelay(previous)
}

// crash loses the state writes, and possibly the commits, of the last records.
func (h *history) crash() {
	statePartition := kafka.TopicPartition{Topic: syncstate.FormatTopicName(relaytest.Group)}
	h.Destination.SetFault(statePartition, relaytest.Fault{Err: errors.New("the process has been killed")})
	h.appendAndWait()
	h.Member().IsFenced.Store(true)
	h.appendAndWait()
	_ = h.Stop()
	h.Destination.SetFault(statePartition, relaytest.Fault{})
	h.start()
}

// runZombie has the previous owner append one batch after the next owner has relayed later records.
func (h *history) runZombie() {
	zombie := h.Fixture
	zombieLink := h.link
	zombieLink.isCut.Store(true)
	zombie.Member().IsFenced.Store(true)
	h.Fixture = zombie.Fork()
	h.start()
	h.appendAndWait()
	h.appendAndWait()
	time.Sleep(interval)
	if len(zombieLink.delayed) > 0 {
		(<-zombieLink.delayed)()
	}
	for range 8 {
		time.Sleep(interval / 8)
		h.sampleOffsets()
	}
	_ = zombie.Stop()
}

// loseCommitResponses applies commits, and reports them as failed.
func (h *history) loseCommitResponses() {
	hook := func(apply func()) error {
		apply()
		return errors.New("the request has timed out")
	}
	for _, cluster := range []*relaytest.Cluster{h.Source, h.Destination} {
		cluster.CommitHook.Store(&hook)
		defer cluster.CommitHook.Store(nil)
	}
	h.appendAndWait()
}

func (h *history) loseAssignment() {
	h.Member().Rebalance(kafka.RebalanceListener.OnPartitionsLost)
	h.Member().Rebalance(kafka.RebalanceListener.OnPartitionsAssigned)
}

// listUnconsumed returns the destination's values whose source offset is at least sourceOffset.
func (h *history) listUnconsumed(sourceOffset int) []string {
	return slices.DeleteFunc(listValuesFrom(h.Destination, 0), func(value string) bool {
		prefix, _, _ := strings.Cut(value, ".")
		offset, err := strconv.Atoi(prefix)
		if err != nil {
			h.Fatal(err)
		}
		return offset < sourceOffset
	})
}

func TestTranslationIsExactThroughRestartsAndRebalances(t *testing.T) {
	listEvents := func(h *history) []func() { return []func(){func() {}, h.restart, h.rebalance, h.moveToReplica} }
	runHistories(t, listEvents, func(h *history) {
		for offset, maxOffset := range h.maxOffsets {
			actual := fetchOffset(h.Fixture, h.Destination, formatGroupName(offset))
			received := listValuesFrom(h.Destination, actual)
			if actual != maxOffset || !slices.Equal(received, h.listUnconsumed(offset)) {
				h.Fatalf("source offset %d is translated to %d, and was to %d, in %q",
					offset, actual, maxOffset, h.Destination.ListValues(relaytest.Topic, 0))
			}
		}
	})
}

func TestNoTranslationSkipsARecordThroughCrashesAndZombies(t *testing.T) {
	listEvents := func(h *history) []func() {
		return []func(){h.moveToReplica, h.crash, h.runZombie, h.loseCommitResponses, h.loseAssignment}
	}
	runHistories(t, listEvents, func(h *history) {
		for offset, maxOffset := range h.maxOffsets {
			received := listValuesFrom(h.Destination, maxOffset)
			for _, value := range h.listUnconsumed(offset) {
				if !slices.Contains(received, value) {
					h.Fatalf("source offset %d was translated to %d, which skips %s in %q",
						offset, maxOffset, value, h.Destination.ListValues(relaytest.Topic, 0))
				}
			}
		}
		last := fetchOffset(h.Fixture, h.Destination, formatGroupName(sourceEnd))
		if last < h.maxOffsets[sourceEnd/2] || last == 0 {
			h.Errorf("the end of the source is translated to %d", last)
		}
	})
}
