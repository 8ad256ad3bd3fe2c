package producerpool

import (
	"container/heap"
	"container/list"
	"time"
)

// scheduledQueue is a partitionQueue with its positions in its sender's lists and heaps.
type scheduledQueue struct {
	partitionQueue
	assignment *assignment     // nil unless Options.Ordered is set
	producer   *producerHandle // took its latest batch; nil if this sender has sent none
	// responseWaits are how long it waited for its latest two responses.
	responseWaits [2]time.Duration

	activeElement, inFlightElement *list.Element // nil while it is not in that list
	heap                           *queueHeap    // nil while it is empty or has a batch in flight
	heapIndex                      int
	sendTime                       time.Time
}

func getQueue(element *list.Element) *scheduledQueue { return element.Value.(*scheduledQueue) }

// listQueues returns a copy of queues, so that the caller can change the list.
func listQueues(queues *list.List) []*scheduledQueue {
	copied := make([]*scheduledQueue, 0, queues.Len())
	for element := queues.Front(); element != nil; element = element.Next() {
		copied = append(copied, getQueue(element))
	}
	return copied
}

// bindProducer precedes each batch. Sequence numbers belong to a producer id, so a different one establishes its own.
func (q *scheduledQueue) bindProducer(producer *producerHandle) {
	if q.producer == producer {
		return
	}
	if q.producer != nil { // a replacement may follow a change of the link, unlike a move
		q.sizer = batchSizer{}
	}
	q.producer = producer
	q.resetSequence()
}

// scheduleQueue follows each change of queue, and puts it where its state requires, which may be in another sender.
func (s *sender) scheduleQueue(queue *scheduledQueue, now time.Time) {
	if queue.heap != nil {
		heap.Remove(queue.heap, queue.heapIndex)
	}
	switch {
	case queue.inFlightCount > 0:
	case s.shouldHandOver(queue):
		s.deactivateQueue(queue)
		s.handOver(queue)
	case len(queue.entries) == 0:
		s.deactivateQueue(queue)
		queue.lingerStart = time.Time{}
	default:
		if queue.activeElement == nil {
			queue.lastResponseTime = now
			queue.activeElement = s.activeQueues.PushBack(queue)
		}
		queue.sendTime = queue.nextSendTime()
		if queue.entries[0].Forwarded != nil && queue.state != stateBackoff {
			heap.Push(&s.forwardingQueues, queue)
		} else {
			heap.Push(&s.waitingQueues, queue)
		}
	}
}

func (s *sender) deactivateQueue(queue *scheduledQueue) {
	if queue.activeElement != nil {
		s.activeQueues.Remove(queue.activeElement)
		queue.activeElement = nil
	}
}

func (s *sender) markInFlight(queue *scheduledQueue) {
	queue.inFlightElement = s.inFlightQueues.PushBack(queue)
	queue.producer.inFlightCount++
}

func (s *sender) clearInFlight(queue *scheduledQueue) {
	s.inFlightQueues.Remove(queue.inFlightElement)
	queue.inFlightElement = nil
	queue.producer.inFlightCount--
}

// queueHeap implements [heap.Interface], ordered by sendTime.
type queueHeap []*scheduledQueue

func (h *queueHeap) isDue(now time.Time) bool { return len(*h) > 0 && !(*h)[0].sendTime.After(now) }

// limitToSendTime returns the earliest of limit and the queues' send times.
func (h *queueHeap) limitToSendTime(limit time.Time) time.Time {
	if h.isDue(limit) {
		return (*h)[0].sendTime
	}
	return limit
}

func (h *queueHeap) Len() int { return len(*h) }

func (h *queueHeap) Less(i, j int) bool { return (*h)[i].sendTime.Before((*h)[j].sendTime) }

func (h *queueHeap) Swap(i, j int) {
	queues := *h
	queues[i], queues[j] = queues[j], queues[i]
	queues[i].heapIndex = i
	queues[j].heapIndex = j
}

func (h *queueHeap) Push(element any) {
	queue := element.(*scheduledQueue)
	queue.heap = h
	queue.heapIndex = len(*h)
	*h = append(*h, queue)
}

func (h *queueHeap) Pop() any {
	lastIndex := len(*h) - 1
	queue := (*h)[lastIndex]
	queue.heap = nil
	(*h)[lastIndex] = nil
	*h = (*h)[:lastIndex]
	return queue
}
