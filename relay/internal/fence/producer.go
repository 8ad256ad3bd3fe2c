package fence

import (
	"context"
	"maps"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/transaction"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// WrapClients returns clients whose producers write only under the lease.
func (l *Lease) WrapClients(clients client.Factory) client.Factory {
	wrapped := clients
	wrapped.DeadLetterProducer = l.wrapProducers(clients.DeadLetterProducer)
	wrapped.Destinations = maps.Clone(clients.Destinations)
	for name, destination := range clients.Destinations {
		destination.Producer = l.wrapProducers(destination.Producer)
		wrapped.Destinations[name] = destination
	}
	wrapped.ExactlyOnce.Producer = func(transactionalID string) transaction.Open {
		open := clients.ExactlyOnce.Producer(transactionalID)
		return func(report func(producerpool.DeliveryReport)) (transaction.Client, error) {
			leased, err := openProducer(l, open, report)
			return transactionalProducer{leased}, err
		}
	}
	return wrapped
}

func (l *Lease) wrapProducers(open producerpool.ProducerFactory) producerpool.ProducerFactory {
	return func(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
		return openProducer(l, open, report)
	}
}

// producer fails the batches that arrive without a lease, which the pool then retries. A client also retries by itself,
// so one that cannot check the lease before each attempt is closed if it has batches in flight at the expiry.
type producer[Client producerpool.Producer] struct {
	lease       *Lease
	report      func(producerpool.DeliveryReport)
	checksLease bool // client does

	callMutex    sync.Mutex // held during the calls of client
	client       Client
	isClosed     bool
	watchedLease context.Context //nolint:containedctx // only its identity is used
	stopWatching func() bool

	inFlightMutex sync.Mutex
	inFlight      map[kafka.TopicPartition]bool // empty if checksLease is set
}

func openProducer[Client producerpool.Producer](
	lease *Lease, open func(func(producerpool.DeliveryReport)) (Client, error),
	report func(producerpool.DeliveryReport),
) (_ *producer[Client], err error) {
	p := &producer[Client]{lease: lease, report: report, inFlight: make(map[kafka.TopicPartition]bool)}
	p.stopWatching = func() bool { return false }
	if p.client, err = open(p.forwardReport); err != nil {
		return nil, err
	}
	p.checksLease = producerpool.TrySetPermit(p.client, lease.Acquire)
	return p, nil
}

func (p *producer[Client]) forwardReport(report producerpool.DeliveryReport) {
	p.inFlightMutex.Lock()
	delete(p.inFlight, report.TopicPartition)
	p.inFlightMutex.Unlock()
	p.report(report)
}

func (p *producer[Client]) Produce(batches []producerpool.ProducerBatch) {
	p.callMutex.Lock()
	defer p.callMutex.Unlock()
	leaseCtx, err := p.lease.Acquire()
	if err != nil || p.isClosed {
		for _, batch := range batches {
			p.reportExpiry(batch.TopicPartition)
		}
		return
	}
	if !p.checksLease {
		p.watchBatches(leaseCtx, batches)
	}
	p.client.Produce(batches)
}

// reportExpiry requires callMutex.
func (p *producer[Client]) reportExpiry(partition kafka.TopicPartition) {
	p.report(producerpool.DeliveryReport{TopicPartition: partition, Err: ErrLeaseExpired, Fatal: p.isClosed})
}

// watchBatches requires callMutex.
func (p *producer[Client]) watchBatches(leaseCtx context.Context, batches []producerpool.ProducerBatch) {
	p.inFlightMutex.Lock()
	defer p.inFlightMutex.Unlock()
	for _, batch := range batches {
		p.inFlight[batch.TopicPartition] = true
	}
	if leaseCtx != p.watchedLease {
		p.watchedLease = leaseCtx
		p.stopWatching = context.AfterFunc(leaseCtx, p.closeIfInFlight)
	}
}

func (p *producer[Client]) closeIfInFlight() {
	p.callMutex.Lock()
	defer p.callMutex.Unlock()
	if p.isClosed || len(p.cloneInFlight()) == 0 {
		return
	}
	p.isClosed = true
	p.client.Close()
	p.report(producerpool.DeliveryReport{Fatal: true})
	for partition := range p.cloneInFlight() { // those that Close has not reported
		p.reportExpiry(partition)
	}
}

func (p *producer[Client]) cloneInFlight() map[kafka.TopicPartition]bool {
	p.inFlightMutex.Lock()
	defer p.inFlightMutex.Unlock()
	return maps.Clone(p.inFlight)
}

func (p *producer[Client]) Close() {
	p.callMutex.Lock()
	defer p.callMutex.Unlock()
	p.stopWatching()
	if !p.isClosed {
		p.isClosed = true
		p.client.Close()
	}
}

type transactionalProducer struct{ *producer[transaction.Client] }

// Commit may outlast the lease. Its records were acknowledged before this check, so they are below any fence's offsets.
func (p transactionalProducer) Commit(
	ctx context.Context, member kafka.GroupMember, offsets kafka.CommittedOffsets,
) error {
	p.callMutex.Lock()
	defer p.callMutex.Unlock()
	if p.isClosed || !p.lease.IsValid() {
		return ErrLeaseExpired
	}
	return p.client.Commit(ctx, member, offsets)
}
