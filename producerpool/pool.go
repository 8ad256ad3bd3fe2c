// Package producerpool writes records through several independent producers, each with its own
// connections, queue and goroutine, so that throughput grows with their number.
//
// The pool guarantees ordering itself and does not rely on a client library for it: each partition queue has
// at most one batch in flight, and a failed batch is retried before any later record is sent.
package producerpool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logthrottle"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Options configure a [Pool].
type Options struct {
	// ProducerCount is the initial size, and the minimum.
	ProducerCount int
	// Growth lets a pool from [New] add producers. With its zero value the size is fixed.
	Growth Growth
	// Ordered keeps each partition on one producer at a time. Otherwise each entry goes to the shortest queue.
	Ordered bool
	// Pinned keeps each partition on its first producer. Otherwise partitions move to even out the load.
	Pinned bool
	// BatchBytes limits one batch, before compression. A larger record is sent in a batch of its own.
	BatchBytes int
	// Linger is how long a partition queue may wait to fill a batch.
	Linger time.Duration
	// ShouldSkipLinger, if set, is called when a lingering queue changes. If it returns true, the queue sends at once.
	ShouldSkipLinger func() bool
	// TargetBatchDuration, if nonzero, sizes batches to take about this long, so that a slow link shows progress.
	TargetBatchDuration time.Duration
	// Atomic declares that the producer writes a batch entirely or not at all,
	// so the pool needs no single-record batches to establish a sequence.
	Atomic bool
}

// Growth configures how a pool sizes itself. It grows while it has a backlog and more producers raise its throughput.
type Growth struct {
	MaxProducerCount int
	// BacklogBytes is the sum of [PartitionRecords.RetainedBytes] above which the pool is the bottleneck.
	BacklogBytes int
	// IsLimitedElsewhere, if set, is called once a second while the pool is in use. It
	// reports whether something that more producers cannot relieve, such as a quota, limits the throughput.
	IsLimitedElsewhere func() bool
	// OnResize, if set, receives each new size.
	OnResize func(size int)
}

// Pool distributes records over its producers. It is safe for concurrent use.
type Pool struct {
	options    Options
	senders    []*sender    // for the maximum size
	size       atomic.Int32 // the number of enabled senders
	failedSize atomic.Int32 // sizingPolicy's
	selector   producerSelector
	submitted  chan struct{} // wakes the controller
	cancel     context.CancelFunc
	goroutines sync.WaitGroup
}

// New opens options.ProducerCount producers.
func New(options Options, newProducer ProducerFactory, log *zap.Logger) (*Pool, error) {
	maxSize := max(options.ProducerCount, options.Growth.MaxProducerCount)
	pool := newPool(options, slices.Repeat([]ProducerFactory{newProducer}, maxSize), log)
	pool.selector = &roundRobinSelector{senders: pool.senders, size: &pool.size}
	c := &controller{pool: pool, log: log, policy: sizingPolicy{size: options.ProducerCount, maxSize: maxSize}}
	isControlled := !options.Pinned && maxSize > 1
	if options.Ordered {
		c.sticky = &stickySelector{
			senders: pool.senders, assignments: make(map[TopicPartition]*assignment),
			partitionCounts: make([]int, options.ProducerCount), isBalanced: isControlled,
		}
		pool.selector = c.sticky
	}
	if !isControlled {
		return pool.start()
	}
	return pool.start(c.run)
}

// NewIndexed is [New] for producers that are not interchangeable, such as transactional ones.
// [PartitionRecords.ProducerIndex] is an index into factories.
func NewIndexed(options Options, factories []ProducerFactory, log *zap.Logger) (*Pool, error) {
	options.ProducerCount = len(factories)
	pool := newPool(options, factories, log)
	pool.selector = indexSelector(pool.senders)
	for _, sender := range pool.senders {
		sender.isExclusive = true
	}
	return pool.start()
}

func newPool(options Options, factories []ProducerFactory, log *zap.Logger) *Pool {
	pool := &Pool{options: options, submitted: make(chan struct{}, 1)}
	pool.size.Store(int32(options.ProducerCount))
	log = logthrottle.Wrap(log) // in an outage, every partition of every sender fails repeatedly
	for index, newProducer := range factories {
		pool.senders = append(pool.senders, newSender(index, options, newProducer, log))
	}
	return pool
}

// start opens the initial producers, and starts a goroutine for each sender and each of loops.
func (p *Pool) start(loops ...func(context.Context)) (*Pool, error) {
	ctx, cancel := context.WithCancel(context.Background())
	p.cancel = cancel
	for index, sender := range p.senders {
		if index < p.options.ProducerCount {
			sender.isEnabled.Store(true)
			if err := sender.openProducer(); err != nil {
				p.Close()
				return nil, fmt.Errorf("open producer: %w", err)
			}
		}
		p.goroutines.Go(func() { sender.run(ctx) })
	}
	for _, loop := range loops {
		p.goroutines.Go(func() { loop(ctx) })
	}
	return p, nil
}

func (p *Pool) setSize(size int) {
	p.size.Store(int32(size))
	for index, sender := range p.senders {
		sender.isEnabled.Store(index < size)
		sender.events.Push(event{})
	}
	if p.options.Growth.OnResize != nil {
		p.options.Growth.OnResize(size)
	}
}

// Submit appends entry to its partition's queue. It never blocks, so the caller must bound the incomplete entries.
func (p *Pool) Submit(entry *PartitionRecords) {
	p.selector.submit(entry)
	select {
	case p.submitted <- struct{}{}:
	default:
	}
}

// Purge completes the entries whose Owner is cancelled. It replaces each producer that has such an entry in flight,
// so that its records cannot be appended later. It returns when all senders have done so, or when ctx is done.
func (p *Pool) Purge(ctx context.Context) {
	const roundCount = 2 // the second finds the queues that were moving between senders during the first
	for range roundCount {
		p.runOnSenders(ctx, (*sender).purge)
	}
}

// runOnSenders calls task on each sender's goroutine. It returns when all calls have, or when ctx is done.
func (p *Pool) runOnSenders(ctx context.Context, task func(*sender, time.Time)) {
	parallel.ForEach(p.senders, func(sender *sender) {
		done := make(chan struct{})
		sender.events.Push(event{task: func(now time.Time) {
			task(sender, now)
			close(done)
		}})
		select {
		case <-done:
		case <-ctx.Done():
		}
	})
}

// Close stops the producers without flushing. Queued entries are never completed.
func (p *Pool) Close() {
	p.cancel()
	p.goroutines.Wait()
}

// ResponseCount returns the number of reports that acknowledged or rejected records. It is constant during an outage.
func (p *Pool) ResponseCount() (count int64) {
	for _, sender := range p.senders {
		count += sender.responseCount.Load()
	}
	return count
}

// MaxResponseWait returns the longest time that a non-empty partition queue has currently waited for a response.
func (p *Pool) MaxResponseWait(now time.Time) (maxWait time.Duration) {
	for _, sender := range p.senders {
		since := sender.waitingSince.Load()
		if since != 0 {
			maxWait = max(maxWait, now.Sub(sender.startTime)-time.Duration(since))
		}
	}
	return maxWait
}

// LastError returns the retriable error of a producer that has had no response since, or nil if there is none.
func (p *Pool) LastError() error {
	for _, sender := range p.senders {
		if err := sender.lastError.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// Sizing returns the state of the pool's growth.
func (p *Pool) Sizing() status.PoolSizing {
	return status.PoolSizing{MaxSize: len(p.senders), FailedSize: int(p.failedSize.Load())}
}

// Stats returns a snapshot of each producer. After a failed trial, that includes those that still have entries.
func (p *Pool) Stats() []status.Producer {
	count := len(p.senders)
	for count > int(p.size.Load()) && !p.senders[count-1].hasEntries() {
		count--
	}
	stats := make([]status.Producer, count)
	for i, s := range p.senders[:count] {
		stats[i] = status.Producer{
			QueuedBytes:      int(s.pending.encoded.Load()),
			RetainedBytes:    int(s.pending.retained.Load()),
			AckedCount:       s.ackedCount.Load(),
			RetryCount:       s.retryCount.Load(),
			ReplacementCount: s.replacementCount.Load(),
		}
	}
	return stats
}
