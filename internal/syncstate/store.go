package syncstate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// ErrNoTopic reports that the state topic does not exist.
var ErrNoTopic = errors.New("the state topic does not exist")

// maxBatchBytes allows for a fence with the end offsets of tens of thousands of topics.
const maxBatchBytes = 16 << 20

// Clients access the cluster of a state topic. The caller closes Admin. Only [Store.Write] needs Producer.
type Clients struct {
	Admin    kafka.Admin
	Fetcher  func() (kafka.Fetcher, error)
	Producer producerpool.ProducerFactory
}

// Store is a view of one state topic, as of the last Refresh. It is safe for concurrent use.
// Its results share their maps and slices, which the caller must not modify.
type Store struct {
	partition kafka.TopicPartition
	clients   Clients
	log       *zap.Logger

	readLock     *semaphore.Weighted // held during a Refresh
	fetcher      kafka.Fetcher
	position     int64
	isTopicKnown bool

	writeMutex sync.Mutex
	pool       *producerpool.Pool

	viewMutex sync.Mutex
	view      *view
}

// NewStore makes no requests. The caller must call Close.
func NewStore(topic string, clients Clients, log *zap.Logger) *Store {
	return &Store{
		partition: kafka.TopicPartition{Topic: topic},
		clients:   clients,
		log:       log,
		readLock:  semaphore.NewWeighted(1),
		view:      new(view),
	}
}

// Topic returns the name of the state topic.
func (s *Store) Topic() string { return s.partition.Topic }

// Refresh reads every record that was acknowledged before the call.
func (s *Store) Refresh(ctx context.Context) error {
	if err := s.readLock.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("read topic %s: %w", s.Topic(), err)
	}
	defer s.readLock.Release(1)
	end, err := s.fetchEndOffset(ctx)
	if err == nil {
		if err = s.readUpTo(ctx, end); err != nil {
			s.closeFetcher()
		}
	}
	if err != nil {
		return fmt.Errorf("read topic %s: %w", s.Topic(), err)
	}
	return nil
}

// fetchEndOffset also reads the metadata, at first and after an error, since librdkafka's ListOffsets waits for
// the leader of a missing topic.
func (s *Store) fetchEndOffset(ctx context.Context) (int64, error) {
	if !s.isTopicKnown {
		existing, err := s.clients.Admin.DescribeTopics(ctx, []string{s.Topic()})
		if err != nil {
			return 0, err
		}
		if len(existing) == 0 {
			s.closeFetcher()
			return 0, ErrNoTopic
		}
	}
	ends, err := s.clients.Admin.ListHighWatermarks(ctx, []kafka.TopicPartition{s.partition})
	s.isTopicKnown = err == nil
	return ends[s.partition], err
}

// RefreshIfExists is Refresh, except that a missing topic is not an error.
func (s *Store) RefreshIfExists(ctx context.Context) error {
	if err := s.Refresh(ctx); !errors.Is(err, ErrNoTopic) {
		return err
	}
	return nil
}

// readUpTo reads the whole topic into a new view if there is no fetcher, or if the topic was truncated.
func (s *Store) readUpTo(ctx context.Context, end int64) (err error) {
	const idleTimeout = 30 * time.Second
	target := s.view
	if s.fetcher == nil || end < s.position {
		s.closeFetcher()
		if s.fetcher, err = s.clients.Fetcher(); err != nil {
			return err
		}
		s.fetcher.Assign(map[kafka.TopicPartition]kafka.Position{s.partition: kafka.NewPosition(0)})
		s.position = 0
		target = &view{partitions: make(map[string]*Partition)}
	}
	var batch record.Batch
	for lastBatchTime := time.Now(); s.position < end; {
		result, found, err := s.fetcher.Fetch(&batch, kafka.MaxBatchLimits(), 100*time.Millisecond)
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		if !found {
			if time.Since(lastBatchTime) > idleTimeout {
				return fmt.Errorf("fetch timed out after %s at offset %d of %d", idleTimeout, s.position, end)
			}
			continue
		}
		if err := s.applyBatch(target, &batch); err != nil {
			return err
		}
		if result.Release != nil {
			result.Release()
		}
		s.position = result.Next.Offset
		lastBatchTime = time.Now()
	}
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	s.view = target
	return nil
}

func (s *Store) applyBatch(target *view, batch *record.Batch) error {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	inputs := batch.Inputs()
	for index := range inputs {
		input := &inputs[index]
		if err := target.apply(string(input.Key), input.Value); err != nil {
			return fmt.Errorf("record at offset %d: %w", batch.InputOffset(input), err)
		}
	}
	return nil
}

func (s *Store) closeFetcher() {
	if s.fetcher != nil {
		s.fetcher.Close()
		s.fetcher = nil
	}
}

// Write appends changes in order, and waits until they are acknowledged. It retries until ctx ends, after which
// no more of them are sent. The view shows them after the next Refresh.
func (s *Store) Write(ctx context.Context, changes ...Change) error {
	if len(changes) == 0 {
		return nil
	}
	done := make(chan struct{})
	entry := &producerpool.PartitionRecords{
		TopicPartition: s.partition,
		Limits:         &producerpool.TopicLimits{BatchBytes: maxBatchBytes},
		OnComplete:     func(*producerpool.PartitionRecords) { close(done) },
	}
	for _, change := range changes {
		if change.err != nil {
			return change.err
		}
		entry.Records = append(entry.Records, change.record)
	}
	pool, err := s.openPool()
	if err != nil {
		return err
	}
	owner, cancel := context.WithCancel(ctx) // a rejection halts its owner, which must not be that of later writes
	defer cancel()
	entry.Owner = owner
	pool.Submit(entry)
	select {
	case <-done:
		err = entry.Err
	case <-ctx.Done():
		err = cmp.Or(pool.LastError(), ctx.Err())
		pool.Purge(ctx)
	}
	if err != nil {
		return fmt.Errorf("write to topic %s: %w", s.Topic(), err)
	}
	return nil
}

func (s *Store) openPool() (_ *producerpool.Pool, err error) {
	s.writeMutex.Lock()
	defer s.writeMutex.Unlock()
	if s.pool == nil {
		options := producerpool.Options{ProducerCount: 1, Ordered: true, BatchBytes: 512 << 10}
		s.pool, err = producerpool.New(options, s.clients.Producer, s.log)
	}
	return s.pool, err
}

// Close must follow the last Refresh and Write.
func (s *Store) Close() {
	s.closeFetcher()
	if s.pool != nil {
		s.pool.Close()
	}
}

// FindPartition returns the state of one source partition, or nil.
func (s *Store) FindPartition(source kafka.TopicPartition) *Partition {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	return s.view.partitions[formatPartitionKey(source)]
}

// ListPartitions returns the states in the order of their source partitions.
func (s *Store) ListPartitions() []*Partition {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	return slices.SortedFunc(maps.Values(s.view.partitions), func(a, b *Partition) int {
		return a.Source().Compare(b.Source())
	})
}

// Fence returns the fence that applies, or nil. One that was lifted, or that a later [Start] supersedes, does not.
func (s *Store) Fence() *Fence {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	fence := s.view.fence
	if fence == nil || fence.IsLifted || fence.Epoch < s.view.start.GetEpoch() {
		return nil
	}
	return fence
}

// NextEpoch returns the minimum epoch for a new fence.
func (s *Store) NextEpoch() int64 {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	epoch := s.view.start.GetEpoch()
	if s.view.fence != nil {
		epoch = max(epoch, s.view.fence.Epoch)
	}
	return epoch + 1
}

// Start returns nil if there is none.
func (s *Store) Start() *Start {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	return s.view.start
}
