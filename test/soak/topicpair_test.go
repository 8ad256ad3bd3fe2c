package soak

import (
	"context"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

const minBatchBytes = 6 << 10 // of a batch of produceBatches

// topicPair is an input and an output topic of one partition each, and the relay between them.
type topicPair struct {
	*testing.T
	environment
	input, output string
	proxy         *kafkatest.FaultProxy
	stream        history.Stream
	producer      *kafkatest.BatchProducer
	recordCount   int
	relay         *kafkatest.Process
}

func newTopicPair(t *testing.T, shared environment, name string, proxyIndex int) *topicPair {
	t.Helper()
	p := &topicPair{
		T:           t,
		environment: shared,
		input:       name + ".input",
		output:      name + ".output",
		proxy:       shared.proxies[proxyIndex],
		stream:      history.Stream{Partitions: 1, RandomPadding: 80},
	}
	t.Cleanup(p.proxy.ClearFaults)
	for _, topic := range []string{p.input, p.output} {
		err := p.cluster.CreateTopic(t.Context(), topic, 1, map[string]string{"min.insync.replicas": "1"})
		kafkatest.RequireNoError(t, err)
	}
	p.resetProducer()
	return p
}

func (p *topicPair) newContext() context.Context {
	ctx, cancel := context.WithTimeout(p.Context(), polling.Timeout)
	p.Cleanup(cancel)
	return ctx
}

// resetProducer continues the stream with a new producer id.
func (p *topicPair) resetProducer() {
	producer, err := p.cluster.NewBatchProducer(p.input)
	kafkatest.RequireNoError(p, err)
	p.Cleanup(producer.Close)
	p.producer = producer
}

func (p *topicPair) produceBatches(count int) {
	p.Helper()
	for range count {
		records := slices.Collect(p.stream.Records(p.recordCount, p.recordCount+forwardedBatchRecords))
		_, err := p.producer.ProduceBatch(p.newContext(), kgo.Lz4Compression(), records)
		kafkatest.RequireNoError(p, err)
		p.recordCount += len(records)
	}
}

func (p *topicPair) startRelay(extra map[string]string) {
	p.Helper()
	settings := map[string]string{
		"source.brokers":         p.proxy.Address,
		"source.topics":          p.input,
		"source.group":           p.input,
		"source.commit_interval": "200ms",
		"source.session_timeout": polling.Timeout.String(), // outlasts a pause of the proxy
		"destination.brokers":    p.proxy.Address,
		"destination.topic":      p.output,
		"destination.batch_size": "16KiB", // less than two batches, so queued ones are not merged
	}
	maps.Copy(settings, extra)
	p.relay = p.startProcess(p.T, settings)
}

func (p *topicPair) waitForPause(paused <-chan struct{}) {
	p.Helper()
	select {
	case <-paused:
	case <-time.After(polling.Timeout):
		p.Fatalf("the relay of %s has sent no Produce request", p.input)
	}
}

func (p *topicPair) waitForZeroLag() {
	p.Helper()
	polling.WaitUntil(p, "the lag of "+p.input+" is 0", func() bool {
		if p.relay.Exited() {
			p.Fatalf("the relay of %s exited unexpectedly", p.input)
		}
		ends, err := p.cluster.ListEndOffsets(p.Context(), p.input)
		committed, _ := p.cluster.FetchCommittedOffsets(p.Context(), p.input, p.input)
		return err == nil && maps.Equal(ends, committed)
	})
}

// assertOutput expects each record for which isExpected is true or nil exactly once, and in order.
func (p *topicPair) assertOutput(isExpected func(id int) bool) {
	p.Helper()
	verifier := p.stream.NewVerifier(p.recordCount, isExpected)
	kafkatest.RequireNoError(p, p.cluster.ConsumeRecords(p.newContext(), p.output, verifier.Observe))
	result := verifier.Result()
	if result != (history.VerificationResult{}) {
		p.Errorf("%s is not an exact copy: %+v", p.output, result)
	}
}

func (p *topicPair) assertSomeForwarded() {
	p.Helper()
	counts, err := p.relay.FetchForwardingCounts(p.newContext(), p.input)
	kafkatest.RequireNoError(p, err)
	if counts.Forwarded == 0 {
		p.Errorf("no record of %s was forwarded", p.input)
	}
}

// requestReplicas starts a reassignment of topic to these node ids.
func (p *topicPair) requestReplicas(topic string, replicas ...int32) {
	p.Helper()
	var assignments kadm.AlterPartitionAssignmentsReq
	assignments.Assign(topic, 0, replicas)
	results, err := p.cluster.Admin.AlterPartitionAssignments(p.newContext(), assignments)
	kafkatest.RequireNoError(p, errors.Join(err, results.Error()))
}

// assignReplicas returns once the first of replicas is the leader of topic, and exactly these are in sync.
func (p *topicPair) assignReplicas(topic string, replicas ...int32) {
	p.Helper()
	p.requestReplicas(topic, replicas...)
	polling.WaitUntil(p, "the reassignment of "+topic+" is complete", func() bool {
		metadata, err := p.cluster.Admin.Metadata(p.Context(), topic)
		isInSync := err == nil && len(metadata.Topics[topic].Partitions[0].ISR) == len(replicas)
		return isInSync && p.electLeader(kadm.ElectPreferredReplica, topic, replicas[0])
	})
}

// electLeader requests an election, and reports whether node is the leader of topic.
func (p *topicPair) electLeader(how kadm.ElectLeadersHow, topic string, node int32) bool {
	_, _ = p.cluster.Admin.ElectLeaders(p.Context(), how, kadm.TopicsSet{topic: {0: {}}}) // fails if none is needed
	leader, err := p.cluster.FetchLeader(p.Context(), topic)
	return err == nil && leader == node
}
