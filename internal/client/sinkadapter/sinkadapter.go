// Package sinkadapter lets a producer pool write to a destination that is not Kafka, through a [sink.Writer].
// Each producer of such a pool serves exactly one partition index.
package sinkadapter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/durability"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
)

var errWriterClosed = errors.New("the destination's writer was closed before the records were durable")

// Destination creates the producers and probes of one sink. It is safe for concurrent use.
type Destination struct {
	// IsRolled declares, before the first producer is created, that the writers implement [Roller].
	IsRolled bool

	build sink.Build
	log   *zap.Logger
	// partitionLocks has one per partition index. A writer that hangs keeps its lock,
	// so that its replacement cannot write concurrently or out of order.
	partitionLocks []*semaphore.Weighted
	// probeLock likewise keeps probes from accumulating on a disk that ignores their context.
	probeLock *semaphore.Weighted
	writers   rolledWriters
}

// New returns a Destination for a pool of producerCount producers, each of which calls build for its own writer.
func New(build sink.Build, producerCount int, log *zap.Logger) *Destination {
	d := &Destination{build: build, log: log, probeLock: semaphore.NewWeighted(1)}
	for range producerCount {
		d.partitionLocks = append(d.partitionLocks, semaphore.NewWeighted(1))
	}
	return d
}

// NewFactory returns the functions through which the relay uses d.
func (d *Destination) NewFactory() client.DestinationFactory {
	return client.DestinationFactory{
		Producer: d.NewProducer, Probe: d.Probe, ListTrackers: d.writers.listTrackers, Flush: d.writers.flush,
		WaitForRecovery: d.writers.waitForRecovery,
	}
}

// Probe builds a writer, calls its Probe method if it has one, and closes it. It returns when ctx ends at the latest.
func (d *Destination) Probe(ctx context.Context) error {
	result := make(chan error, 1)
	if d.probeLock.Acquire(ctx, 1) == nil {
		go func() {
			defer d.probeLock.Release(1)
			result <- recoverPanic(func() error { return d.probeWriter(ctx) })
		}()
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return fmt.Errorf("the probe did not return: %w", ctx.Err())
	}
}

func (d *Destination) probeWriter(ctx context.Context) error {
	writer, err := d.build()
	if err != nil {
		return err
	}
	if prober, ok := writer.(sink.Prober); ok {
		err = prober.Probe(ctx)
	}
	return errors.Join(err, closeWriter(writer))
}

func closeWriter(writer sink.Writer) error {
	if closer, ok := writer.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

// recoverPanic converts a panic in call to an error. It omits the panic value, which may contain record data.
func recoverPanic(call func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("the writer panicked, with a value of type %T", value)
		}
	}()
	return call()
}

// producer implements [producerpool.Producer] with one goroutine that calls one writer.
type producer struct {
	destination *Destination
	report      func(producerpool.DeliveryReport)
	batchReady  chan producerpool.TopicPartition // signals that buffer has a new batch for that partition
	cancel      context.CancelFunc
	stopped     chan struct{}

	writer  sink.Writer         // nil until it has been built
	tracker *durability.Tracker // the writer's; nil if each Write is durable when it returns
	// buffer holds a copy of the in-flight batch, so that a Write which outlives Close cannot read reused memory.
	buffer record.Buffer
}

// NewProducer is a [producerpool.ProducerFactory].
func (d *Destination) NewProducer(report func(producerpool.DeliveryReport)) (producerpool.Producer, error) {
	ctx, cancel := context.WithCancel(context.Background())
	p := &producer{
		destination: d, report: report, cancel: cancel,
		batchReady: make(chan producerpool.TopicPartition, 1), stopped: make(chan struct{}),
	}
	go p.run(ctx)
	return p, nil
}

func (p *producer) Produce(batches []producerpool.ProducerBatch) {
	p.buffer.CopyFrom(batches[0].Records)
	p.batchReady <- batches[0].TopicPartition
}

// run takes its partition from the first batch, and holds that partition's lock until the writer is closed.
func (p *producer) run(ctx context.Context) {
	defer close(p.stopped)
	defer p.releaseWriter() // if no batch arrives
	if p.destination.IsRolled {
		_ = recoverPanic(p.openWriter) // the first batch tries again, and reports the error
	}
	var partition producerpool.TopicPartition
	select {
	case partition = <-p.batchReady:
	case <-ctx.Done():
		return
	}
	lock := p.destination.partitionLocks[partition.Partition]
	if lock.Acquire(ctx, 1) != nil {
		return
	}
	defer lock.Release(1)
	for ctx.Err() == nil {
		p.report(p.writeBatch(ctx, partition))
		select {
		case <-p.batchReady:
		case <-ctx.Done():
		}
	}
	p.releaseWriter()
}

// openWriter has no effect if there is a writer.
func (p *producer) openWriter() error {
	if p.writer != nil {
		return nil
	}
	writer, err := p.destination.build()
	if err != nil {
		return err
	}
	p.writer = writer
	p.tracker = findTracker(writer)
	if roller, ok := writer.(Roller); ok && p.destination.IsRolled {
		roller.Start()
		p.destination.writers.add(p, roller)
	}
	return nil
}

// releaseWriter closes the writer, if there is one. Its records that are not durable will be fetched again.
func (p *producer) releaseWriter() {
	if p.tracker != nil {
		p.tracker.Fail(errWriterClosed)
	}
	p.destination.writers.remove(p)
	if err := recoverPanic(func() error { return closeWriter(p.writer) }); err != nil {
		p.destination.log.Warn("could not close the destination", zap.Error(err))
	}
	p.writer = nil
	p.tracker = nil
}

// prepareWriter returns nil once there is a writer that can take a batch. It replaces one that has lost records.
func (p *producer) prepareWriter(ctx context.Context) error {
	if p.tracker != nil && p.tracker.Err() != nil {
		p.releaseWriter()
	}
	if err := p.openWriter(); err != nil || p.tracker == nil {
		return err
	}
	return p.tracker.WaitForCapacity(ctx)
}

func (p *producer) writeBatch(ctx context.Context, partition producerpool.TopicPartition) producerpool.DeliveryReport {
	records := p.buffer.Records()
	err := recoverPanic(func() error {
		if err := p.prepareWriter(ctx); err != nil {
			return err
		}
		return p.writer.Write(ctx, records)
	})
	report := producerpool.DeliveryReport{TopicPartition: partition}
	if p.tracker != nil {
		report.Token = p.tracker.IssueToken()
	}
	if err == nil {
		report.AckedCount = len(records)
		return report
	}
	report.Err = errors.New(p.buffer.RedactPayloads(err.Error()))
	rejection, isRejection := errors.AsType[*sink.RefusedError](err)
	if isRejection && rejection.Index >= 0 && rejection.Index < len(records) {
		report.AckedCount = rejection.Index
		report.Rejected = true
		report.FirstIsRejected = true
	}
	return report
}

func (p *producer) Close() {
	p.cancel()
	select {
	case <-p.stopped:
	case <-time.After(time.Second): // a hung disk must not block a failover
	}
}
