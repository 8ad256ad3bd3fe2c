// Package twoway has the steps that keep two relays in opposite directions from copying records in a cycle.
package twoway

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

const (
	// originHeader has one value, "cluster id/topic", for each topic that a record has been in. The topic
	// is included because applications copy headers into other topics, and those records are new.
	originHeader = "relay.origin_topic"
	// hopsHeader is on a record whose topic was renamed, where originHeader cannot detect a cycle. It lists the ids of
	// the clusters that the record has been relayed through, then the topic that it was written to: "A,B/a.orders".
	hopsHeader = "relay.hops"
)

// hop is the source and destination of one batch.
type hop struct {
	sourceTopic, sourceID, destinationID string
	defaultTopic                         string // unless steps name another
	location                             []byte // "sourceID/sourceTopic"
	// rejectsReplicas is false for a topic in source.topics, which is relayed on purpose.
	rejectsReplicas bool
	stepsSetTopic   bool
}

// clusters identifies both sides, once the relay has connected.
type clusters struct {
	config    *config.Config
	loadCache func() *topics.MetadataCache
}

// AddSteps returns plan between the two steps. They call loadCache only when they are applied.
func AddSteps(plan chain.Plan, cfg *config.Config, loadCache func() *topics.MetadataCache) chain.Plan {
	sides := clusters{config: cfg, loadCache: loadCache}
	return plan.WithOuterSteps("two_way", loopFilter{sides}, provenanceHeaderStep{sides})
}

func (c clusters) newHop(batch *record.Batch) hop {
	cache := c.loadCache()
	destination := cache.Destination(c.config.Destination.Name)
	h := hop{sourceID: cache.SourceClusterInfo().ID, destinationID: destination.ClusterInfo().ID}
	h.sourceTopic, _ = batch.Partition()
	h.defaultTopic = destination.DefaultTopic(h.sourceTopic)
	h.stepsSetTopic = destination.StepsSetTopic(h.sourceTopic)
	h.location = []byte(h.sourceID + "/" + h.sourceTopic)
	h.rejectsReplicas = h.sourceID != h.destinationID && !slices.Contains(c.config.Source.Topics, h.sourceTopic)
	return h
}

// parseEarlierHops returns the ids in input's hopsHeader before the source's, each followed by a comma.
// It returns nil unless a relay wrote input to the source topic.
func (h *hop) parseEarlierHops(input *record.Record) []byte {
	value, _ := input.Header(hopsHeader)
	ids, found := bytes.CutSuffix(value, h.location)
	if !found || !bytes.HasSuffix(ids, []byte(",")) {
		return nil
	}
	return ids
}

// closesCycle reports whether input has already been in topic at the destination, or is a renamed replica from
// that cluster.
func (h *hop) closesCycle(input *record.Record, topic string) bool {
	for _, header := range input.Headers {
		if header.Key != originHeader {
			continue
		}
		id, visitedTopic, _ := bytes.CutLast(header.Value, []byte("/"))
		if string(id) == h.destinationID && string(visitedTopic) == topic {
			return true
		}
	}
	for ids := h.parseEarlierHops(input); h.rejectsReplicas && len(ids) > 0; {
		var id []byte
		id, ids, _ = bytes.Cut(ids, []byte(","))
		if string(id) == h.destinationID {
			return true
		}
	}
	return false
}

// setHopsHeader takes the topic that output goes to.
func (h *hop) setHopsHeader(output, input *record.Record, topic string) {
	output.DeleteHeader(hopsHeader)
	earlierIDs := h.parseEarlierHops(input)
	if earlierIDs == nil && topic == h.sourceTopic {
		return
	}
	value := output.Scratch(len(earlierIDs) + len(h.sourceID) + len(h.destinationID) + len(topic) + len(",/"))
	value = append(value, earlierIDs...)
	for _, part := range [...]string{h.sourceID, ",", h.destinationID, "/", topic} {
		value = append(value, part...)
	}
	output.AddHeader(hopsHeader, value)
}

// loopFilter is the first step, so that the user's steps never see a record that is returning to its origin.
type loopFilter struct{ clusters }

func (f loopFilter) Apply(_ context.Context, batch *record.Batch) error {
	if batch.InputHeaderCount() == 0 {
		return nil
	}
	batchHop := f.newHop(batch)
	if batchHop.stepsSetTopic {
		return nil // where a record goes is not known until the steps have run
	}
	for output := range batch.All() {
		if batchHop.closesCycle(output, batchHop.defaultTopic) {
			output.Drop()
		}
	}
	return nil
}

// provenanceHeaderStep is the last step, so that no other can remove the headers.
type provenanceHeaderStep struct{ clusters }

func (s provenanceHeaderStep) Apply(_ context.Context, batch *record.Batch) error {
	batchHop := s.newHop(batch)
	inputs := batch.Inputs()
	for output := range batch.All() {
		for batch.InputOffset(&inputs[0]) < batch.InputOffset(output) {
			inputs = inputs[1:]
		}
		input := &inputs[0]
		topic := cmp.Or(output.Topic, batchHop.defaultTopic)
		if batchHop.closesCycle(input, topic) {
			output.Drop()
			continue
		}
		batchHop.setHopsHeader(output, input, topic)
		output.DeleteHeader(originHeader)
		for _, header := range input.Headers {
			if header.Key == originHeader {
				output.AddHeader(originHeader, header.Value)
			}
		}
		output.AddHeader(originHeader, batchHop.location)
	}
	return nil
}
