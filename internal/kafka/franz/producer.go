package franz

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

const (
	// A producer's requests are sized to take about targetRequestDuration. On a slow link the responses then arrive
	// separately, so one partition keeps the link busy while the pool builds another's next batch.
	targetRequestDuration = 50 * time.Millisecond
	minRequestBytes       = 128 << 10
	maxRequestBytes       = 2 << 20
)

// producerFactory is the state that a pool's producers share, so that memory use does not grow with their number.
type producerFactory struct {
	cluster  adapter.Cluster
	options  adapter.ProducerOptions
	encoders sync.Pool // of *recordbatch.Encoder
	buffers  *memory.BufferPool
}

func newProducerFactory(cluster adapter.Cluster, options adapter.ProducerOptions) *producerFactory {
	const maxIdleBytes = 4 << 20
	factory := &producerFactory{cluster: cluster, options: options, buffers: memory.NewBufferPool(maxIdleBytes)}
	factory.encoders.New = func() any { return new(recordbatch.Encoder) }
	return factory
}

// NewProducerFactory returns the constructor of a pool's idempotent producers.
func NewProducerFactory(cluster adapter.Cluster, options adapter.ProducerOptions) producerpool.ProducerFactory {
	factory := newProducerFactory(cluster, options)
	return func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
		return factory.newProducer(report, nil)
	}
}

// producer implements [producerpool.Producer]. Each group of batches is delivered by a task of its own. The pool has
// at most one batch of a partition in flight, so the tasks need no order among themselves.
type producer struct {
	*producerFactory
	client        *kgo.Client
	clientOptions []kgo.Opt
	report        func(producerpool.DeliveryReport)
	session       *producerSession
	requestBytes  atomic.Int64
	permit        producerpool.Permit // nil unless SetPermit was called

	ctx    context.Context //nolint:containedctx // ends the tasks at Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mutex sync.Mutex
	links map[brokerRoute]*brokerLink
	// laggingClient has the connections of the lagging partitions. It is nil until there is one.
	laggingClient *kgo.Client
}

// outgoingBatch is a batch whose outcome is not known yet.
// From its first attempt on it keeps its bytes, by which a broker recognizes a duplicate.
type outgoingBatch struct {
	recordbatch.Batch
	partition    *producerPartition
	isForwarded  bool
	attemptCount int // requests that may have reached a broker
	failureCount int
	failedAt     time.Time // metadata from before then is stale
}

// newProducer takes a nil transactionalID for a producer that is only idempotent.
func (f *producerFactory) newProducer(
	report func(producerpool.DeliveryReport), transactionalID *string,
) (*producer, error) {
	// These versions identify topics by name, and use the transaction protocol that every broker serves.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
	versions.SetMaxKeyVersion(kmsg.AddPartitionsToTxn.Int16(), 3)
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	session := newProducerSession(transactionalID, f.options.TransactionTimeout)
	options := []kgo.Opt{kgo.MaxVersions(versions), kgo.RequiredAcks(kgo.AllISRAcks()), kgo.WithHooks(session)}
	client, err := newClient(f.cluster, options...)
	if err != nil {
		return nil, err
	}
	session.client = client
	p := &producer{
		producerFactory: f,
		client:          client,
		clientOptions:   options,
		report:          report,
		session:         session,
		links:           make(map[brokerRoute]*brokerLink),
	}
	p.requestBytes.Store(minRequestBytes)
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p, nil
}

// SetPermit implements [producerpool.PermitEnforcer].
func (p *producer) SetPermit(permit producerpool.Permit) bool {
	p.permit = permit
	return true
}

// Produce encodes on the caller's goroutine, and starts each request as soon as its batches are encoded.
func (p *producer) Produce(batches []producerpool.ProducerBatch) {
	partitions := p.session.addPartitions(batches)
	var group []*outgoingBatch
	groupBytes := 0
	for index, batch := range batches {
		outgoing := &outgoingBatch{partition: partitions[index], isForwarded: batch.Forwarded != nil}
		if outgoing.isForwarded {
			outgoing.Batch = *batch.Forwarded
		} else {
			outgoing.Batch = p.encodeBatch(batch)
		}
		group = append(group, outgoing)
		groupBytes += len(outgoing.Data)
		if groupBytes >= int(p.requestBytes.Load()) || index == len(batches)-1 {
			p.startDelivery(group, 0)
			group = nil
			groupBytes = 0
		}
	}
}

func (f *producerFactory) encodeBatch(batch producerpool.ProducerBatch) recordbatch.Batch {
	encoder := f.encoders.Get().(*recordbatch.Encoder)
	defer f.encoders.Put(encoder)
	codec := recordbatch.SelectCodec(f.options.Compression, batch.SourceCodec)
	return encoder.Encode(batch.Records, codec, f.buffers.Get)
}

func (p *producer) startDelivery(batches []*outgoingBatch, delay time.Duration) {
	p.tasks.Go(func() {
		if delay == 0 || retry.Sleep(p.ctx, delay) {
			p.deliverBatches(batches)
		}
	})
}

// deliverBatches makes one attempt, with a request to each leader.
func (p *producer) deliverBatches(batches []*outgoingBatch) {
	if slices.ContainsFunc(batches, p.session.needsMetadata) {
		batches = p.detachRoutable(batches)
	}
	byRoute, failed := p.session.prepareBatches(p.ctx, batches)
	p.settleBatches(failed)
	remainingCount := len(byRoute)
	for route, group := range byRoute {
		remainingCount--
		if remainingCount > 0 {
			p.tasks.Go(func() { p.settleBatches(p.sendBatches(route, group)) })
		} else {
			p.settleBatches(p.sendBatches(route, group))
		}
	}
}

// detachRoutable starts a separate delivery for the batches that need not wait for metadata, and returns the others.
func (p *producer) detachRoutable(batches []*outgoingBatch) (waiting []*outgoingBatch) {
	var routable []*outgoingBatch
	for _, batch := range batches {
		if p.session.needsMetadata(batch) {
			waiting = append(waiting, batch)
		} else {
			routable = append(routable, batch)
		}
	}
	if routable != nil {
		p.startDelivery(routable, 0)
	}
	return waiting
}

// attemptResult is the result of one attempt to write a batch.
type attemptResult struct {
	batch *outgoingBatch
	err   error
	// isResponse means that err is the partition's error code in a Produce response.
	isResponse   bool
	baseOffset   int64 // valid if err is nil
	recordErrors []kmsg.ProduceResponseTopicPartitionErrorRecord
}

// settleBatches reports the batches whose outcome is known, and retries the others.
func (p *producer) settleBatches(results []attemptResult) {
	if p.ctx.Err() != nil {
		return
	}
	var retriedByDelay map[time.Duration][]*outgoingBatch
	for _, result := range results {
		batch := result.batch
		report, isFinal := result.classify()
		if isFinal {
			if report.Rejected && !report.Fatal {
				report.Rejection = p.describeRejection(result)
			}
			p.completeBatch(batch, report)
			continue
		}
		batch.failureCount++
		const routineFailureCount = 4 // enough for a leader that moves
		log := p.cluster.Log.Debug
		if batch.failureCount > routineFailureCount {
			log = p.cluster.Log.Warn
		}
		log("produce request failed; retrying", zap.Stringer("partition", batch.partition.name), zap.Error(result.err))
		batch.failedAt = time.Now()
		if retriedByDelay == nil {
			retriedByDelay = make(map[time.Duration][]*outgoingBatch)
		}
		delay := computeBackoff(batch.failureCount)
		retriedByDelay[delay] = append(retriedByDelay[delay], batch)
	}
	for delay, retried := range retriedByDelay {
		p.startDelivery(retried, delay)
	}
}

func (p *producer) completeBatch(batch *outgoingBatch, report producerpool.DeliveryReport) {
	if report.Err == nil {
		batch.partition.advanceSequence(batch.RecordCount)
	}
	if !batch.isForwarded {
		p.buffers.Put(batch.Data)
	}
	p.report(report)
}

// Close returns once no batch is being read any more.
func (p *producer) Close() {
	p.cancel()
	p.client.Close()
	p.mutex.Lock()
	laggingClient := p.laggingClient
	p.mutex.Unlock()
	if laggingClient != nil {
		laggingClient.Close()
	}
	p.tasks.Wait()
}
