package forwarding

import (
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/mapsweep"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/ratelimit"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// rejectionPause is how long a topic is not forwarded after a rejected batch. Further rejections are likely,
// and under exactly_once the same batch is fetched again, where it must be decoded to apply on_error.
const rejectionPause = 10 * time.Minute

// Forwarder holds the forwarding state of a run. It is safe for concurrent use.
type Forwarder struct {
	config   *config.Config
	plan     chain.Plan
	cache    *topics.MetadataCache
	limits   memory.Limits
	decoders sync.Pool // of *recordbatch.Decoder

	sampleLimiter *ratelimit.RateLimiter
	sampleBatches sync.Pool // of *record.Batch

	mutex   sync.Mutex
	topics  map[*topics.Source]*Topic
	sweeper mapsweep.Sweeper[*topics.Source, *Topic]
}

// New takes the user's plan, and the cache that maps source topics to destination topics.
func New(cfg *config.Config, plan chain.Plan, cache *topics.MetadataCache, limits memory.Limits) *Forwarder {
	f := &Forwarder{config: cfg, plan: plan, cache: cache, limits: limits, topics: make(map[*topics.Source]*Topic)}
	f.sampleLimiter = ratelimit.NewByteLimiter(sampledBytesPerSecond, time.Second)
	f.decoders.New = func() any { return recordbatch.NewDecoder(limits.SourceBatch) }
	return f
}

// Topic returns the state of source.
func (f *Forwarder) Topic(source *topics.Source) *Topic {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	topic := f.topics[source]
	if topic == nil {
		f.sweeper.Sweep(f.topics, func(t *Topic) bool { return !f.cache.Exists(t.source) })
		topic = f.newTopic(source)
		f.topics[source] = topic
	}
	return topic
}

// Snapshot returns the state of the topics that have been assigned, by name.
func (f *Forwarder) Snapshot() map[string]status.Forwarding {
	f.mutex.Lock()
	current := slices.Collect(maps.Values(f.topics))
	f.mutex.Unlock()
	snapshot := make(map[string]status.Forwarding, len(current))
	for _, topic := range current {
		if f.cache.Exists(topic.source) {
			snapshot[topic.source.Name] = topic.snapshot()
		}
	}
	return snapshot
}

// decodeBatch adds the records of batch to target, and calls use while they are valid.
func (f *Forwarder) decodeBatch(batch recordbatch.Batch, target *record.Batch, use func()) error {
	decoder := f.decoders.Get().(*recordbatch.Decoder)
	defer f.decoders.Put(decoder)
	defer decoder.Recycle()
	if err := decoder.Open(batch, batch.BaseOffset); err != nil {
		return err
	}
	if err := decoder.ReadRecords(target, math.MaxInt, math.MaxInt); err != nil {
		return err
	}
	use()
	return nil
}
