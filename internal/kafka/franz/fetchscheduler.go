package franz

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

const (
	// minMetadataInterval bounds the rate of Metadata requests while partitions have no leader.
	minMetadataInterval = 100 * time.Millisecond
	// unreadableRetryInterval is how often an unreadable batch is fetched again. Another leader's copy may be intact.
	unreadableRetryInterval = 30 * time.Second
)

// fetchScheduler keeps one request in flight to each broker that has assigned partitions. The goroutine that calls its
// methods owns all of its state. Each request runs as a task, whose result that goroutine applies in poll.
//
// While fetches succeed, a poll's cost depends only on the partitions that have data. Every other change to a
// partition's state must call requestScan.
type fetchScheduler struct {
	client  *kgo.Client
	cluster adapter.Cluster
	rack    string
	sizer   fetchSizer

	ctx     context.Context //nolint:containedctx // ends the tasks at close
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	results chan func()
	timer   *time.Timer

	partitions map[kafka.TopicPartition]*fetchPartition
	// topicIDs has the fixed ids of unassigned partitions' topics, so that a pause does not forget them.
	// A recreated topic therefore needs a new fetcher.
	topicIDs   map[string][16]byte
	brokers    map[int32]*fetchBroker
	fetched    []fetchedData // since the last poll
	dataCount  uint64        // of all fetchedData so far
	watermarks *watermarkTable
	nextScan   time.Time // when the brokers' due partitions must be selected again

	staleTopics      map[string]bool
	isRefreshing     bool
	nextRefresh      time.Time // the earliest time of the next Metadata request
	nextFullRefresh  time.Time
	rackIgnoredUntil time.Time // after a follower has failed
}

// fetchBroker is the scheduler's state for one broker.
type fetchBroker struct {
	id           int32
	isBusy       bool
	retryAt      time.Time // after a failure or a throttled response
	failureCount int
	session      fetchSession

	due []*fetchPartition // selected by scanPartitions; shared with the request in flight, so never modified
	// isSessionCurrent means that session has exactly the due partitions, and that each of them is fetchable.
	isSessionCurrent bool
	backlogCount     int // of the due partitions with hasBacklog
}

// fetchedData is one partition's part of a response.
type fetchedData struct {
	partition      *fetchPartition
	scanner        recordbatch.Scanner
	logStartOffset int64
	err            error // why nothing can be read after the scanner's batches
}

func newFetchScheduler(cluster adapter.Cluster, options adapter.FetcherOptions) (*fetchScheduler, error) {
	client, err := newClient(cluster, kgo.BrokerMaxReadBytes(maxResponseBytes))
	if err != nil {
		return nil, err
	}
	s := &fetchScheduler{
		client:      client,
		cluster:     cluster,
		rack:        options.Rack,
		sizer:       newFetchSizer(options.Limits),
		results:     make(chan func()),
		timer:       time.NewTimer(time.Hour),
		partitions:  make(map[kafka.TopicPartition]*fetchPartition),
		topicIDs:    make(map[string][16]byte),
		brokers:     make(map[int32]*fetchBroker),
		watermarks:  newWatermarkTable(),
		staleTopics: make(map[string]bool),
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

func (s *fetchScheduler) assign(starts map[kafka.TopicPartition]kafka.Position) {
	for name, start := range starts {
		partition := &fetchPartition{name: name, position: start, leaderEpoch: kafka.NoLeaderEpoch}
		partition.topicID, partition.inheritsTopicID = s.topicIDs[name.Topic]
		s.partitions[name] = partition
	}
	s.requestScan()
}

func (s *fetchScheduler) unassign(names []kafka.TopicPartition) {
	for _, name := range names {
		if partition, ok := s.partitions[name]; ok && partition.hasResponse {
			s.topicIDs[name.Topic] = partition.topicID
		}
		delete(s.partitions, name)
		s.watermarks.delete(name)
	}
	s.requestScan()
}

func (s *fetchScheduler) requestScan() { s.nextScan = time.Time{} }

// isAssigned is false for an earlier assignment of a partition that has been assigned again.
func (s *fetchScheduler) isAssigned(partition *fetchPartition) bool {
	return s.partitions[partition.name] == partition
}

// retryUnreadable discards what has been requested of partition beyond position.
func (s *fetchScheduler) retryUnreadable(partition *fetchPartition, position kafka.Position) {
	partition.position = position
	partition.retryAt = time.Now().Add(unreadableRetryInterval)
	s.leaveFollower(partition)
	s.requestScan()
}

// poll returns the data of one response, or nothing after timeout.
// The broker's next request is then already in flight, so that it overlaps the processing of this data.
func (s *fetchScheduler) poll(timeout time.Duration) []fetchedData {
	deadline := time.Now().Add(timeout)
	for {
		now := time.Now()
		wakeTime := s.startRequests(now, deadline)
		if len(s.fetched) > 0 || !now.Before(deadline) {
			fetched := s.fetched
			s.fetched = nil
			return fetched
		}
		s.timer.Reset(wakeTime.Sub(now))
		select {
		case applyResult := <-s.results:
			applyResult()
		case <-s.timer.C:
		}
	}
}

// wakeTime is the earliest future time among those that were passed to isDue.
type wakeTime struct{ now, earliest time.Time }

func (w *wakeTime) isDue(at time.Time) bool {
	isFuture := at.After(w.now)
	if isFuture && at.Before(w.earliest) {
		w.earliest = at
	}
	return !isFuture
}

// startRequests returns the time at which another request will be due, or deadline if that is earlier.
func (s *fetchScheduler) startRequests(now, deadline time.Time) time.Time {
	if !s.nextScan.After(now) {
		s.scanPartitions(now)
	}
	wake := wakeTime{now: now, earliest: deadline}
	wake.isDue(s.nextScan)
	for _, broker := range s.brokers {
		if len(broker.due) > 0 && !broker.isBusy && wake.isDue(broker.retryAt) {
			s.startBrokerRequest(broker, now)
		}
	}
	if len(s.staleTopics) > 0 && !s.isRefreshing && wake.isDue(s.nextRefresh) {
		s.startRefresh()
	}
	return wake.earliest
}

// scanPartitions selects each broker's due partitions, the stale topics, and the time of the next scan.
func (s *fetchScheduler) scanPartitions(now time.Time) {
	isFullRefreshDue := !s.nextFullRefresh.After(now)
	if isFullRefreshDue {
		s.nextFullRefresh = now.Add(s.cluster.MetadataMaxAge)
	}
	for _, broker := range s.brokers {
		broker.due = make([]*fetchPartition, 0, len(broker.due))
		broker.isSessionCurrent = false
	}
	wake := wakeTime{now: now, earliest: s.nextFullRefresh}
	for _, partition := range s.partitions {
		broker := partition.selectBroker(now)
		if partition.follower != nil {
			wake.isDue(partition.followerExpires)
		}
		isReady := wake.isDue(partition.retryAt)
		if isFullRefreshDue || isReady && broker == nil && !s.isRefreshing {
			s.staleTopics[partition.name.Topic] = true
		}
		if isReady && broker != nil {
			broker.due = append(broker.due, partition)
		}
	}
	s.nextScan = wake.earliest
}

// startBrokerRequest checks the positions that are in doubt before it fetches anything.
func (s *fetchScheduler) startBrokerRequest(broker *fetchBroker, now time.Time) {
	isTruncationCheck := func(partition *fetchPartition) bool { return partition.needsTruncationCheck }
	isReset := func(partition *fetchPartition) bool { return partition.needsReset }
	switch {
	case broker.isSessionCurrent && broker.session.isOpen():
		s.startFetch(broker, broker.session.listAdvanced(), now)
	case slices.ContainsFunc(broker.due, isTruncationCheck):
		s.startTruncationCheck(broker, filterPartitions(broker.due, isTruncationCheck))
	case slices.ContainsFunc(broker.due, isReset):
		s.startReset(broker, filterPartitions(broker.due, isReset))
	default:
		broker.isSessionCurrent = true
		broker.backlogCount = len(filterPartitions(broker.due, func(p *fetchPartition) bool { return p.hasBacklog }))
		s.startFetch(broker, broker.session.update(broker.due), now)
	}
}

func filterPartitions(partitions []*fetchPartition, isKept func(*fetchPartition) bool) (kept []*fetchPartition) {
	for _, partition := range partitions {
		if isKept(partition) {
			kept = append(kept, partition)
		}
	}
	return kept
}

// startTask runs request in the background, and has poll call the function that it returns.
func (s *fetchScheduler) startTask(request func() (applyResult func())) {
	s.tasks.Go(func() {
		select {
		case s.results <- request():
		case <-s.ctx.Done():
		}
	})
}

// sendRequest sends request, which concerns partitions, to broker. It calls applyResponse only after a success.
func (s *fetchScheduler) sendRequest(
	broker *fetchBroker,
	partitions []*fetchPartition,
	request kmsg.Request,
	applyResponse func(kmsg.Response, time.Duration),
) {
	broker.isBusy = true
	s.startTask(func() func() {
		startTime := time.Now()
		response, err := s.client.Broker(int(broker.id)).Request(s.ctx, request)
		duration := time.Since(startTime)
		return func() {
			broker.isBusy = false
			if err != nil {
				s.failBroker(broker, partitions, err)
				return
			}
			broker.failureCount = 0
			// franz-go would wait out a quota too, but would then also delay the Metadata requests to this broker.
			if throttled, ok := response.(kmsg.ThrottleResponse); ok {
				delayMs, _ := throttled.Throttle()
				broker.retryAt = startTime.Add(duration + time.Duration(delayMs)*time.Millisecond)
			}
			applyResponse(response, duration)
		}
	})
}

func (s *fetchScheduler) failBroker(broker *fetchBroker, partitions []*fetchPartition, err error) {
	s.cluster.Log.Warn(adapter.RetriableReadMessage, zap.Int32("broker", broker.id), zap.Error(err))
	broker.failureCount++
	broker.retryAt = time.Now().Add(computeBackoff(broker.failureCount))
	broker.session.reset()
	s.requestScan()
	for _, partition := range partitions {
		s.staleTopics[partition.name.Topic] = true
		s.leaveFollower(partition)
	}
}

// leaveFollower returns to the leader after a failure. The leader would redirect to the same follower again,
// so the requests name no rack for a while.
func (s *fetchScheduler) leaveFollower(partition *fetchPartition) {
	const rackRetryInterval = time.Minute // above unreadableRetryInterval
	if partition.follower != nil {
		s.rackIgnoredUntil = time.Now().Add(rackRetryInterval)
		partition.follower = nil
	}
}

// failPartition delays the partition's next request until its leader has been looked up again.
func (s *fetchScheduler) failPartition(partition *fetchPartition, err error) {
	log := s.cluster.Log.Warn
	if kerr.IsRetriable(err) { // routine while leaders move
		log = s.cluster.Log.Debug
	}
	log(adapter.RetriableReadMessage, zap.Stringer("partition", partition.name), zap.Error(err))
	partition.failureCount++
	partition.retryAt = time.Now().Add(computeBackoff(partition.failureCount))
	partition.leader = nil
	s.leaveFollower(partition)
	s.requestScan()
}

func (s *fetchScheduler) startRefresh() {
	topics := s.staleTopics
	s.staleTopics = make(map[string]bool)
	s.isRefreshing = true
	s.startTask(func() func() {
		metadata, err := fetchMetadata(s.ctx, s.client, topics)
		return func() {
			s.isRefreshing = false
			s.requestScan()
			s.nextRefresh = time.Now().Add(minMetadataInterval)
			if err != nil {
				s.cluster.Log.Warn(adapter.RetriableReadMessage, zap.Error(err))
				s.nextRefresh = time.Now().Add(time.Second)
				return
			}
			for _, partition := range s.partitions {
				if topics[partition.name.Topic] {
					s.updateLeader(partition, metadata[partition.name.Topic])
				}
			}
		}
	})
}

func (s *fetchScheduler) updateLeader(partition *fetchPartition, topic topicMetadata) {
	leader := topic.findLeader(partition.name.Partition)
	if err := partition.checkLeader(topic, leader); err != nil {
		s.failPartition(partition, err)
		return
	}
	partition.setLeader(s.findBroker(leader.brokerID), leader.epoch, topic.id)
}

func (s *fetchScheduler) findBroker(id int32) *fetchBroker {
	if s.brokers[id] == nil {
		s.brokers[id] = &fetchBroker{id: id}
	}
	return s.brokers[id]
}

// addFetched makes data part of the result of poll.
func (s *fetchScheduler) addFetched(data fetchedData) {
	s.dataCount++
	data.partition.lastDataNumber = s.dataCount
	s.fetched = append(s.fetched, data)
}

func (s *fetchScheduler) close() {
	s.cancel()
	s.client.Close()
	s.tasks.Wait()
}
