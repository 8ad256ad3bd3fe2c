package forwarding

import (
	"cmp"
	"maps"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Topic decides for the batches of one source topic. It is safe for concurrent use.
type Topic struct {
	// Routes are those that each forwarded batch takes.
	Routes chain.TopicRoutes

	forwarder    *Forwarder
	source       *topics.Source
	staticReason status.ReencodeReason
	candidates   [][]candidate // for each of Routes.Numbers

	mutex           sync.Mutex
	hasOriginHeader bool
	rejectedAt      time.Time
	// ratios has the record bytes for each compressed byte in the latest sample, by producer id.
	ratios    map[int64]float64
	reencoded map[status.ReencodeReason]int64
}

// candidate is a destination that a route can write to. topics is nil for a sink.
type candidate struct {
	settings *config.Destination
	topics   *topics.DestinationTopics
}

func (f *Forwarder) newTopic(source *topics.Source) *Topic {
	t := &Topic{
		forwarder: f,
		source:    source,
		ratios:    make(map[int64]float64),
		reencoded: make(map[status.ReencodeReason]int64),
	}
	t.Routes, t.staticReason = RouteTopic(f.config, f.plan, source.Name)
	for _, routeNumber := range t.Routes.Numbers {
		var candidates []candidate
		for _, settings := range ListCandidates(f.config, f.plan, routeNumber) {
			candidates = append(candidates, candidate{settings, f.cache.Destination(settings.Name)})
		}
		t.candidates = append(t.candidates, candidates)
	}
	return t
}

// Window is the part of a partition that a reader may forward.
type Window struct {
	Partition int32
	// A batch must lie within [MinOffset, StopOffset).
	MinOffset, StopOffset int64
	// RateLimits is the largest batch that rate_limit allows.
	RateLimits kafka.BatchLimits
}

// Admit is a [kafka.ForwardingFilter] for one partition.
func (t *Topic) Admit(batch *recordbatch.Batch, window Window) (recordBytes int) {
	if t.staticReason != "" {
		return 0
	}
	reason := t.checkBatch(batch, window)
	if reason == "" {
		recordBytes, reason = t.measureRecords(batch)
	}
	switch {
	case reason != "":
	case recordBytes > window.RateLimits.Bytes:
		reason = status.ReasonRateLimit
	case !t.fitsMemory(batch.RecordCount, recordBytes):
		reason = status.ReasonLargeBatch
	default:
		return max(recordBytes, 1)
	}
	t.countReencoded(reason, batch.RecordCount)
	return 0
}

// fitsMemory reports whether the budget could hold a batch if it had to be decoded all at once.
func (t *Topic) fitsMemory(recordCount, recordBytes int) bool {
	return recordBytes+recordCount*memory.ClientBytesPerRecord <= t.forwarder.limits.Records/2
}

// checkBatch reads only the header of batch.
func (t *Topic) checkBatch(batch *recordbatch.Batch, window Window) status.ReencodeReason {
	// A topic-level reason takes precedence, so that the metrics do not attribute a hashed topic to small batches.
	topicReason, fitReason := t.checkDestinations(window.Partition, batch)
	reason := cmp.Or(t.checkState(), topicReason)
	switch {
	case reason != "":
		return reason
	case !batch.HasFinalRecords():
		return status.ReasonFormat
	case len(batch.Data) < minBatchBytes:
		return status.ReasonSmallBatch
	case batch.BaseOffset < window.MinOffset || batch.NextOffset > window.StopOffset:
		return status.ReasonPartialBatch
	case batch.RecordCount > window.RateLimits.Records:
		return status.ReasonRateLimit
	case !t.fitsMemory(batch.RecordCount, 0):
		return status.ReasonLargeBatch
	}
	return fitReason
}

// checkState returns a reason that earlier batches have given.
func (t *Topic) checkState() status.ReencodeReason {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	switch {
	case t.hasOriginHeader:
		return status.ReasonOriginHeader
	case !t.rejectedAt.IsZero() && time.Since(t.rejectedAt) < rejectionPause:
		return status.ReasonRejection
	}
	return ""
}

// checkDestinations returns a reason that applies to the whole topic, or else one for which batch does not fit a
// destination. batch may be nil. Of a group it checks the first destination that has been reached. The group checks
// again once it has selected one.
func (t *Topic) checkDestinations(
	partition int32, batch *recordbatch.Batch,
) (topicReason, fitReason status.ReencodeReason) {
	for _, candidates := range t.candidates {
		topicReason = status.ReasonNewTopic
		for index := 0; index < len(candidates) && topicReason == status.ReasonNewTopic; index++ {
			var target *partitioner.Target
			target, topicReason = t.checkCandidate(candidates[index], partition)
			if topicReason == "" && fitReason == "" && batch != nil {
				fitReason = CheckFit(batch, candidates[index].settings, target)
			}
		}
		if topicReason != "" {
			return topicReason, ""
		}
	}
	return "", fitReason
}

// checkCandidate returns the destination topic of partition, or a reason why no batch can be forwarded there.
func (t *Topic) checkCandidate(to candidate, partition int32) (*partitioner.Target, status.ReencodeReason) {
	if to.topics == nil {
		return nil, status.ReasonSink
	}
	mapping, found := to.topics.LookUpMapping(t.source, "")
	if !found {
		return nil, status.ReasonNewTopic
	}
	if len(t.candidates) > 1 && mapping.Target.Limits.Load().Compacted {
		return nil, status.ReasonRoutes // a record without a key must be found before any route delivers it
	}
	return mapping.Target, CheckMapping(mapping, partition)
}

// Decode makes the records of an admitted batch the inputs of target, in memory of their own.
func (t *Topic) Decode(batch recordbatch.Batch, target *record.Batch) error {
	return t.forwarder.decodeBatch(batch, target, func() {
		_, byteCount := target.InputTotals()
		target.MoveInputsTo(make([]byte, 0, byteCount))
	})
}

// RecordFallback takes the reason why an admitted batch was decoded for one destination.
func (t *Topic) RecordFallback(reason status.ReencodeReason, recordCount int) {
	t.countReencoded(reason, recordCount)
	if reason == status.ReasonRejection {
		t.PauseAfterRejection()
	}
}

// PauseAfterRejection must be called when a destination rejects an admitted batch, or one of its records.
func (t *Topic) PauseAfterRejection() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.rejectedAt = time.Now()
}

func (t *Topic) countReencoded(reason status.ReencodeReason, recordCount int) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.reencoded[reason] += int64(recordCount)
}

func (t *Topic) snapshot() status.Forwarding {
	topicReason, _ := t.checkDestinations(0, nil)
	reason := cmp.Or(t.staticReason, topicReason, t.checkState())
	t.mutex.Lock()
	defer t.mutex.Unlock()
	return status.Forwarding{Reason: reason, Reencoded: maps.Clone(t.reencoded)}
}
