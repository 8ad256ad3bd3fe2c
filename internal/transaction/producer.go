// Package transaction lets a producer pool use transactional clients, and tracks whether the current
// transaction can still be committed.
//
// After a failed batch, the pool retries, with a new client if necessary. The retries identify a record that the
// destination rejects, but nothing that they write may be committed, so the transaction becomes abort-only.
// The exception is a [producerpool.Rejection], which leaves the transaction as it was.
package transaction

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// Client is a library's transactional producer. It begins a transaction when it needs one. Its first transaction
// fences the previous client with the same transactional id, and ends any transaction that it left open.
// Close attempts to abort. Its methods are never called concurrently.
type Client interface {
	producerpool.Producer
	// Commit commits the transaction together with member's offsets. It fails if member has been fenced.
	// After an error the outcome is unknown, and the client must be closed.
	Commit(ctx context.Context, member kafka.GroupMember, offsets kafka.CommittedOffsets) error
}

// Open creates a Client. report has the same contract as for a [producerpool.ProducerFactory].
type Open func(report func(producerpool.DeliveryReport)) (Client, error)

// AbortTimeout bounds the abort in a Client's Close.
const AbortTimeout = 2 * time.Second

// ErrFenced is a Client's local detection that the member is no longer in its consumer group.
var ErrFenced = errors.New("the reader is no longer a member of its consumer group")

var errClientReplaced = errors.New("the transactional producer was replaced during the transaction")

// state is the state of the current transaction. Abort returns from every state to stateIdle.
type state uint8

const (
	stateIdle       state = iota // nothing has been produced since the last commit or abort
	stateOpen                    // Producer.writer has produced records
	stateCommitting              // Client.Commit is running, and its result decides the next state
	stateAbortOnly               // Producer.abortReason is set
	stateRejected                // abort-only, and the destination has rejected a record
)

// Producer is one producer index of a pool, across the clients that the pool opens for it.
// It is safe for concurrent use.
type Producer struct {
	responseCount atomic.Int64

	mutex       sync.Mutex
	openClient  Open
	state       state
	abortReason error
	current     *trackedClient // the most recently opened
	writer      *trackedClient // the first to produce in this transaction
}

// NewProducer returns a Producer that has no client until Open is called.
func NewProducer(openClient Open) *Producer { return &Producer{openClient: openClient} }

// trackedClient is the pool's view of one Client. It updates the Producer's state.
type trackedClient struct {
	producer *Producer
	report   func(producerpool.DeliveryReport)
	// hasAbortedRecords is guarded by producer.mutex. The client holds those records until the pool closes it.
	hasAbortedRecords bool

	callMutex sync.Mutex
	client    Client // nil after Close
}

// Open is the [producerpool.ProducerFactory] for this producer index.
func (p *Producer) Open(report func(producerpool.DeliveryReport)) (_ producerpool.Producer, err error) {
	tracked := &trackedClient{producer: p, report: report}
	p.mutex.Lock()
	openClient := p.openClient
	p.mutex.Unlock()
	if tracked.client, err = openClient(tracked.onDeliveryReport); err != nil {
		return nil, err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.current = tracked
	return tracked, nil
}

func (c *trackedClient) onDeliveryReport(report producerpool.DeliveryReport) {
	if report.AckedCount > 0 || report.Rejected {
		c.producer.responseCount.Add(1)
	}
	if report.Err != nil && report.Rejection == nil {
		c.failTransaction(report.Err, report.Rejected)
		report.Fatal = true
	}
	c.report(report)
}

// failTransaction makes the transaction abort-only if c is its writer. A rejection counts for any client,
// because the pool's retries go through replacement clients.
func (c *trackedClient) failTransaction(reason error, isRejection bool) {
	p := c.producer
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.writer == c {
		p.markAbortOnlyLocked(reason)
	}
	if isRejection && p.state == stateAbortOnly {
		p.state = stateRejected
	}
}

func (c *trackedClient) Produce(batches []producerpool.ProducerBatch) {
	p := c.producer
	p.mutex.Lock()
	if p.state == stateIdle {
		p.state = stateOpen
		p.writer = c
	}
	if p.writer != c || c.hasAbortedRecords {
		p.markAbortOnlyLocked(errClientReplaced)
	}
	p.mutex.Unlock()
	c.callMutex.Lock()
	defer c.callMutex.Unlock()
	c.client.Produce(batches)
}

func (c *trackedClient) Close() {
	c.failTransaction(errClientReplaced, false)
	c.callMutex.Lock()
	defer c.callMutex.Unlock()
	c.client.Close()
	c.client = nil
}

// CountResponses returns the number of reports that have acknowledged or rejected records.
func (p *Producer) CountResponses() int64 { return p.responseCount.Load() }

// ReplaceID takes the constructor of clients with another transactional id, for the transactions after the next Abort.
// An id is unusable until each partition of its last transaction has the marker, so one that is down would block it.
func (p *Producer) ReplaceID(openClient Open) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.openClient = openClient
}

// MarkAbortOnly makes the transaction abort-only. Only the first reason is kept.
func (p *Producer) MarkAbortOnly(reason error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.markAbortOnlyLocked(reason)
}

func (p *Producer) markAbortOnlyLocked(reason error) {
	if p.state == stateIdle || p.state == stateOpen {
		p.state = stateAbortOnly
		p.abortReason = reason
	}
}

// AbortReason returns why the transaction is abort-only, or nil if it is not.
// hasRejection reports whether the destination has rejected one of its records.
func (p *Producer) AbortReason() (hasRejection bool, reason error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.state == stateRejected, p.abortReason
}

// Commit commits the transaction with offsets. The pool must hold no records for this producer.
// After an error, the caller must call Abort.
func (p *Producer) Commit(ctx context.Context, member kafka.GroupMember, offsets kafka.CommittedOffsets) error {
	tracked, err := p.beginCommit()
	if err != nil {
		return err
	}
	tracked.callMutex.Lock()
	defer tracked.callMutex.Unlock()
	err = errClientReplaced
	if tracked.client != nil {
		err = tracked.client.Commit(ctx, member, offsets)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.resetLocked()
	if err != nil {
		p.markAbortOnlyLocked(err)
	}
	return err
}

// beginCommit enters stateCommitting and returns the client to commit with, or returns the abort reason.
func (p *Producer) beginCommit() (*trackedClient, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.state == stateIdle {
		p.writer = p.current
		if p.writer.hasAbortedRecords {
			p.markAbortOnlyLocked(errClientReplaced)
		}
	}
	if p.abortReason == nil {
		p.state = stateCommitting
	}
	return p.writer, p.abortReason
}

// Abort makes the pool close the client, which aborts, and open a new one before the next batch.
// The pool must hold no records for this producer.
func (p *Producer) Abort() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.resetLocked()
	p.current.hasAbortedRecords = true
	p.current.report(producerpool.DeliveryReport{Fatal: true})
}

func (p *Producer) resetLocked() {
	p.state = stateIdle
	p.abortReason = nil
	p.writer = nil
}
