// Package reader fetches the source's records as members of a consumer group. It handles rebalances,
// backpressure and gaps in the log, and leaves commits to a [Committer].
package reader

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/eventqueue"
	"github.com/kafkarelay/kafka-relay/internal/forwarding"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/ratelimit"
	"github.com/kafkarelay/kafka-relay/internal/retry"
	"github.com/kafkarelay/kafka-relay/relay/internal/inflight"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
	"github.com/kafkarelay/kafka-relay/relay/internal/source"
	"github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets"
)

// PollTimeout bounds how long a reader takes to notice a stop or a rebalance.
const PollTimeout = 200 * time.Millisecond

// Options are the dependencies that all readers share.
type Options struct {
	Run          *runstate.Run
	Source       *source.Source
	Clients      client.Factory
	Guarantee    Guarantee
	Queue        *inflight.Queue
	Forwarder    *forwarding.Forwarder
	StopOffsets  *stopoffsets.Tracker // nil without stop_at_end
	GroupSync    GroupSync            // nil without sync.groups
	RateLimiter  *ratelimit.RateLimiter
	ErrorLimiter *ratelimit.ErrorLimiter
	// TargetCount is the number of route targets, and Purge is theirs.
	TargetCount int
	Purge       func(context.Context)
	// FindPath returns the file of a partition, or "" for a Kafka partition.
	FindPath func(kafka.TopicPartition) string

	restartError runstate.ErrorState // why the previous generation of readers failed, until one has joined the group
	pauses       pauseCache

	// Set by NewSupervisor.
	startedAt   time.Time
	skipOffsets map[kafka.TopicPartition][]int64
}

// Reader is a group member plus a fetcher, driven by one goroutine. That goroutine never blocks on
// workers or producers for longer than a timeout, so backpressure cannot get it evicted from the group.
type Reader struct {
	*Options
	inflight.Owner
	// Context ends with the reader's generation.
	Context context.Context //nolint:containedctx // the group member calls the listener without one
	Log     *zap.Logger

	// The errors of the operations that the reader is retrying.
	JoinError, StartError, CommitError runstate.ErrorState
	// LastPollTime is when the poll loop last began an iteration, in Unix nanoseconds.
	LastPollTime atomic.Int64

	member    kafka.GroupMember
	fetcher   kafka.Fetcher
	committer Committer

	// Owned by the reader's goroutine.
	subscription []string
	fetching     map[kafka.TopicPartition]bool // assigned to the fetcher
	nextBatch    *inflight.Batch
	maxLimits    kafka.BatchLimits
	rateLimits   kafka.BatchLimits      // the largest batch that rate_limit allows
	ignored      []kafka.TopicPartition // assigned, but their topic appeared to be deleted
	ignoredAt    time.Time
	pauseEvents  []*inflight.Assignment // reused by applyPauses
	deferral     deferralState

	// busy is set by a backlog or backpressure, either of which can delay one partition's fetches. Monitor clears it.
	busy    atomic.Bool
	hasGaps atomic.Bool // Monitor has set a partition's logStartOffset

	// Only the reader's goroutine writes partitions, so it reads them without the mutex.
	mutex            sync.Mutex
	partitions       map[kafka.TopicPartition]*Partition
	sortedPartitions []*Partition // its values
}

func openReader(ctx context.Context, options *Options, index int) (_ *Reader, err error) {
	r := &Reader{
		Options: options,
		Owner: inflight.Owner{
			ReaderIndex:     index,
			Budget:          memory.NewBudget(options.Guarantee.ReaderBudgetBytes()),
			CommitRequested: runstate.NewSignal(),
			PauseEvents:     eventqueue.New[*inflight.Assignment](),
		},
		Context:    ctx,
		Log:        options.Run.Log.With(zap.Int("reader", index)),
		fetching:   make(map[kafka.TopicPartition]bool),
		nextBatch:  options.Queue.AllocateBatch(),
		maxLimits:  kafka.MaxBatchLimits(),
		partitions: make(map[kafka.TopicPartition]*Partition),
	}
	r.rateLimits.Records, r.rateLimits.Bytes = r.RateLimiter.MaxBatchSize()
	r.maxLimits.Records = min(r.maxLimits.Records, r.rateLimits.Records)
	r.maxLimits.Bytes = min(r.maxLimits.Bytes, r.rateLimits.Bytes)
	if len(r.Source.Topics.ReadyTopicNames()) > 0 {
		r.JoinError.Set(errNotJoined)
	}
	r.fetcher, err = r.Clients.Fetcher()
	if err != nil {
		return nil, err
	}
	if fetcher, ok := r.fetcher.(kafka.ForwardingFetcher); ok {
		fetcher.SetForwardingFilter(r.admitForwarded)
	}
	if fetcher, ok := r.fetcher.(kafka.OrderedFetcher); ok {
		fetcher.SetProgressFinder(r.findDeliveryProgress)
	}
	r.committer, r.member, err = r.Guarantee.OpenCommitter(r)
	if err != nil {
		r.fetcher.Close()
		return nil, err
	}
	r.Hooks = r.committer
	return r, nil
}

// run returns after the reader's last commit.
func (r *Reader) run() {
	r.committer.Run(func() {
		for r.Context.Err() == nil {
			r.LastPollTime.Store(time.Now().UnixNano())
			if err := r.poll(); err != nil {
				r.handlePollError(err)
				break
			}
		}
		deadline, cancel := r.Run.Deadline.WithTimeout(r.Run.Config.DrainTimeout)
		defer cancel()
		r.ReportIncompleteDrain(r.committer.CommitBeforeStop(deadline))
		r.removePartitions(r.Partitions())
	})
}

// close closes both clients concurrently, since each can take hundreds of milliseconds.
func (r *Reader) close() {
	parallel.ForEach([]func(){r.member.Close, r.fetcher.Close}, func(closeClient func()) { closeClient() })
}

// poll is one iteration of the poll loop. It fetches at most one batch.
func (r *Reader) poll() error {
	if err := r.updateSubscription(); err != nil {
		return err
	}
	r.checkIgnoredPartitions()
	r.skipGaps()
	r.applyPauses()
	r.checkDeferredCommits()
	timeout, err := r.committer.CommitIfDue()
	if err != nil {
		return err
	}
	if !r.waitForCapacity(timeout) {
		r.busy.Store(true)
		return r.PollWithoutFetching(0)
	}
	if len(r.fetching) == 0 {
		return r.PollWithoutFetching(timeout)
	}
	if err := r.member.PollGroupEvents(0); err != nil || !r.committer.CanFetch() {
		return err
	}
	limits := r.Queue.ReduceLimits(r.maxLimits)
	result, found, err := r.fetcher.Fetch(&r.nextBatch.Batch, limits, timeout)
	partition := r.partitions[result.Partition]
	_, isUnreadable := errors.AsType[*kafka.UnreadableBatchError](err)
	switch {
	case !found || partition == nil:
	case !partition.IsPaused():
		r.enqueueBatch(partition, result, limits)
		return r.updateUnreadable(partition, err)
	case isUnreadable: // it is fetched again after the pause
		return nil
	}
	return err
}

// updateUnreadable takes the error of a fetch from partition, and returns it unless the other partitions can continue.
func (r *Reader) updateUnreadable(partition *Partition, err error) error {
	unreadable, isUnreadable := errors.AsType[*kafka.UnreadableBatchError](err)
	switch {
	case !isUnreadable:
		partition.SetBlocked(nil)
		return err
	case unreadable.Offset >= partition.StopOffset:
		return nil
	case r.Run.Config.StopAtEnd: // it would never finish
		return err
	}
	r.Log.Error("a partition is blocked; retrying", zap.Error(err))
	partition.SetBlocked(err)
	return nil
}

// admitForwarded implements [kafka.ForwardingFilter].
func (r *Reader) admitForwarded(name kafka.TopicPartition, batch recordbatch.Batch, nextOffset int64) int {
	partition := r.partitions[name]
	if partition == nil || r.Queue.IsWindowLimited(partition.Assignment) {
		return 0
	}
	return partition.Forwarding.Admit(&batch, forwarding.Window{
		Partition:  name.Partition,
		MinOffset:  max(nextOffset, partition.LastFailedOffset+1), // that record is delivered alone
		StopOffset: partition.FindForwardingEnd(batch.BaseOffset),
		RateLimits: r.rateLimits,
	})
}

// findDeliveryProgress must run on the reader's goroutine.
func (r *Reader) findDeliveryProgress(name kafka.TopicPartition) kafka.DeliveryProgress {
	partition := r.partitions[name]
	if partition == nil {
		return kafka.DeliveryProgress{}
	}
	delivered, _ := partition.Delivered()
	return kafka.DeliveryProgress{
		Offset:     delivered.Offset,
		CanAdvance: partition.LoadPause() == nil && delivered.Offset < partition.StopOffset,
	}
}

// PollWithoutFetching handles rebalances for up to timeout.
func (r *Reader) PollWithoutFetching(timeout time.Duration) error {
	r.fetcher.Idle()
	return r.member.PollGroupEvents(timeout)
}

func (r *Reader) updateSubscription() error {
	names := r.Guarantee.ListSubscribableTopics(r.Source.Topics)
	// Comparing addresses first makes the usual case independent of the number of topics.
	if len(names) == len(r.subscription) &&
		(len(names) == 0 || &names[0] == &r.subscription[0] || slices.Equal(names, r.subscription)) {
		return nil
	}
	if len(r.subscription) == 0 {
		r.JoinError.Set(errNotJoined)
	} else if len(names) == 0 {
		r.OnGroupJoined() // without topics there is no group to wait for
	}
	r.subscription = names
	return r.member.Subscribe(names)
}

// waitForCapacity reports whether rate_limit and the memory budgets allow a fetch. Each wait is at most timeout.
func (r *Reader) waitForCapacity(timeout time.Duration) bool {
	counters := r.Run.Counters
	delay := r.RateLimiter.Delay(time.Now())
	if delay > 0 {
		r.busy.Store(true)
		counters.RateLimitWait.Add(int64(min(delay, timeout)))
		if !retry.Sleep(r.Context, min(delay, timeout)) || delay > timeout {
			return false
		}
	}
	startedAt := time.Now()
	hasCapacity := r.Queue.Budget.WaitForCapacity(r.Context, timeout) && r.Budget.WaitForCapacity(r.Context, timeout)
	counters.MemoryWait.Add(int64(time.Since(startedAt)))
	return hasCapacity
}

// enqueueBatch passes nextBatch, which has just been fetched, to the workers.
func (r *Reader) enqueueBatch(partition *Partition, result kafka.FetchResult, limits kafka.BatchLimits) {
	r.nextBatch.SetFetchResult(result)
	partition.Forwarding.ObserveDecoded(&r.nextBatch.Batch)
	if !r.checkContinuity(partition, result, r.nextBatch) {
		r.stopFetching(result.Partition)
		return
	}
	isFull := limits.IsReached(&r.nextBatch.Batch)
	batch, result, isCut := r.Queue.ApplyWindow(partition.Assignment, r.nextBatch, result)
	totals := batch.CountInputs()
	r.RateLimiter.Consume(time.Now(), int(totals.Records), int(totals.Bytes))
	// The record at which a previous owner stopped is delivered alone. Otherwise each
	// restart would duplicate the later records that go to other destination partitions.
	if firstOffset, found := batch.FirstOffset(); found && firstOffset == partition.LastFailedOffset {
		first := r.Queue.AllocateBatch()
		first.Isolated = true
		batch.MoveFirstInput(&first.Batch)
		// It ends at the next record and not at firstOffset+1, which in a file is inside the line.
		if secondOffset, hasMore := batch.FirstOffset(); hasMore {
			partition.Enqueue(first, kafka.FetchResult{Next: kafka.NewPosition(secondOffset)})
		} else {
			partition.Enqueue(first, result) // batch is then empty and not accepted, so Release is called once
		}
	}
	if partition.Enqueue(batch, result) && batch == r.nextBatch {
		r.nextBatch = r.Queue.AllocateBatch()
	}
	if isCut {
		partition.Pause()
	}
	if isFull || partition.hasBacklog() {
		r.busy.Store(true)
	}
	if partition.Position() >= partition.StopOffset {
		r.stopFetching(result.Partition)
	}
}

func (r *Reader) stopFetching(names ...kafka.TopicPartition) {
	for _, name := range names {
		delete(r.fetching, name)
	}
	r.fetcher.Unassign(names)
}

// Partitions returns the assigned partitions, sorted by name. Any goroutine may call it.
func (r *Reader) Partitions() []*Partition {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.sortedPartitions)
}
