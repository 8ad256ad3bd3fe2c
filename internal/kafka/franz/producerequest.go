package franz

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/producerpool"
)

// These are how long a broker waits for its replicas. franz-go allows 10 s more for the response.
// All partitions of a request, and all later requests of its connection, wait for the slowest partition. So the
// first timeout is short, and a partition that exceeds it is lagging: it is retried on another connection.
const (
	promptProduceTimeout  = time.Second
	laggingProduceTimeout = 10 * time.Second
)

var errMissingResult = errors.New("the response has no result for the partition")

// brokerRoute identifies one of a producer's two connections to a broker.
type brokerRoute struct {
	brokerID  int32
	isLagging bool
}

// brokerLink ends a producer's requests on one brokerRoute together. franz-go would otherwise
// try to connect for each of them in turn, long after the partitions have moved to another leader.
type brokerLink struct {
	ctx    context.Context //nolint:containedctx // it is the lifetime of the link
	cancel context.CancelFunc
}

func (p *producer) openLink(route brokerRoute) *brokerLink {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	link := p.links[route]
	if link == nil || link.ctx.Err() != nil {
		link = new(brokerLink)
		link.ctx, link.cancel = context.WithCancel(p.ctx)
		p.links[route] = link
	}
	return link
}

// openLaggingClient returns the main client if it cannot create another, as after Close.
func (p *producer) openLaggingClient() *kgo.Client {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.laggingClient == nil && p.ctx.Err() == nil {
		p.laggingClient, _ = newClient(p.cluster, p.clientOptions...)
	}
	return cmp.Or(p.laggingClient, p.client)
}

// sendBatches sends one request. The batches must be of different partitions:
// a broker would append only the last of a partition, and report success.
func (p *producer) sendBatches(route brokerRoute, batches []*outgoingBatch) []attemptResult {
	link := p.openLink(route)
	if p.permit != nil {
		permitCtx, err := p.permit()
		if err != nil {
			return failAttempts(batches, err)
		}
		defer context.AfterFunc(permitCtx, link.cancel)() // the request may have to wait for its connection
	}
	client, timeout := p.client, promptProduceTimeout
	if route.isLagging {
		client, timeout = p.openLaggingClient(), laggingProduceTimeout
	}
	request := kmsg.NewPtrProduceRequest()
	request.TransactionID = p.session.transactionalID
	request.TimeoutMillis = int32(timeout.Milliseconds())
	results := make([]attemptResult, len(batches))
	resultIndexes := make(map[kafka.TopicPartition]int, len(batches))
	slices.SortFunc(batches, func(x, y *outgoingBatch) int {
		return cmp.Compare(x.partition.name.Topic, y.partition.name.Topic)
	})
	byteCount := 0
	for index, batch := range batches {
		name := batch.partition.name
		if _, isDuplicate := resultIndexes[name]; isDuplicate {
			panic("two batches of " + name.String() + " are in flight")
		}
		if len(request.Topics) == 0 || request.Topics[len(request.Topics)-1].Topic != name.Topic {
			request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: name.Topic})
		}
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: name.Partition, Records: batch.Data})
		batch.attemptCount++
		byteCount += len(batch.Data)
		results[index] = attemptResult{batch: batch, err: errMissingResult}
		resultIndexes[name] = index
	}

	startTime := time.Now()
	response, err := request.RequestWith(link.ctx, client.Broker(int(route.brokerID)))
	duration := time.Since(startTime)
	if err != nil {
		link.cancel()
		for index := range results {
			results[index].err = err
			// A slow link may need the longer timeout. Otherwise client is safer: its broker addresses are refreshed.
			batches[index].partition.isLagging = !route.isLagging && duration > laggingProduceTimeout
		}
		return results
	}
	p.adjustRequestBytes(byteCount, duration)
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			name := kafka.TopicPartition{Topic: topic.Topic, Partition: partition.Partition}
			if index, found := resultIndexes[name]; found {
				results[index].err = kerr.ErrorForCode(partition.ErrorCode)
				results[index].isResponse = true
				results[index].baseOffset = partition.BaseOffset
				batches[index].partition.isLagging = partition.ErrorCode == kerr.RequestTimedOut.Code ||
					route.isLagging && duration > promptProduceTimeout
				results[index].recordErrors = partition.ErrorRecords
			}
		}
	}
	return results
}

func failAttempts(batches []*outgoingBatch, err error) (results []attemptResult) {
	for _, batch := range batches {
		results = append(results, attemptResult{batch: batch, err: err})
	}
	return results
}

func (p *producer) adjustRequestBytes(byteCount int, duration time.Duration) {
	if byteCount >= minRequestBytes {
		size := float64(byteCount) * float64(targetRequestDuration) / float64(duration+1)
		p.requestBytes.Store(int64(min(max(size, minRequestBytes), maxRequestBytes)))
	}
}

// classify returns isFinal false if the batch must be sent again unchanged.
//
// After a failure the pool may send other records with the same sequence numbers. If an earlier attempt may have been
// appended, a broker could acknowledge those as its duplicate. The report is then Fatal, so they get a new producer id.
func (r attemptResult) classify() (report producerpool.DeliveryReport, isFinal bool) {
	const maxCorruptAttempts = 3
	batch := r.batch
	report = producerpool.DeliveryReport{TopicPartition: batch.partition.name, Err: r.err}
	brokerErr, isBrokerError := errors.AsType[*kerr.Error](r.err)
	switch {
	case r.err == nil, r.isResponse && brokerErr == kerr.DuplicateSequenceNumber:
		report.Err = nil
		report.AckedCount = batch.RecordCount
		if r.err == nil && r.baseOffset >= 0 {
			report.EndOffset = r.baseOffset + int64(batch.RecordCount)
		}
	case !isBrokerError:
		return report, false
	case r.isResponse && producerpool.IsRecordError(int(brokerErr.Code)):
		report.Rejected = true
		report.Fatal = batch.attemptCount > 1
	case r.isResponse && (brokerErr == kerr.CorruptMessage || brokerErr == kerr.UnknownServerError):
		// These also mean that the broker cannot decompress a forwarded batch. The pool then decodes it.
		report.Rejected = batch.isForwarded
		report.Fatal = true
		return report, batch.attemptCount >= maxCorruptAttempts
	case isProducerStateError(brokerErr):
		report.Fatal = true
	case brokerErr.Retriable, brokerErr == kerr.ConcurrentTransactions:
		return report, false
	default: // such as a missing ACL
		mayBeAppended := batch.attemptCount > 1 || batch.attemptCount == 1 && !r.isResponse
		return report, !mayBeAppended
	}
	return report, true
}

// isProducerStateError reports whether a broker will accept nothing more from this producer id and epoch.
func isProducerStateError(err *kerr.Error) bool {
	return slices.Contains([]*kerr.Error{
		kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch, kerr.ProducerFenced,
		kerr.InvalidProducerIDMapping, kerr.InvalidTxnState, kerr.TransactionAbortable,
	}, err)
}
