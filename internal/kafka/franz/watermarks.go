package franz

import (
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// watermarkTable holds the watermarks of the leaders' Fetch responses. It is safe for concurrent use.
//
// A response in a fetch session omits a partition only if its high watermark is unchanged, and the last stable offset
// moves only with that. So each response confirms the entries of all partitions in its session.
type watermarkTable struct {
	mutex   sync.Mutex
	entries map[kafka.TopicPartition]watermarkEntry
}

type watermarkEntry struct {
	watermarks   kafka.Watermarks
	confirmation *sessionConfirmation
}

// sessionConfirmation is shared by the entries of one fetch session. The table's mutex guards it.
type sessionConfirmation struct {
	responseTime time.Time // of the session's latest complete response
}

func newWatermarkTable() *watermarkTable {
	return &watermarkTable{entries: make(map[kafka.TopicPartition]watermarkEntry)}
}

func (t *watermarkTable) store(
	partition kafka.TopicPartition, watermarks kafka.Watermarks, confirmation *sessionConfirmation,
) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.entries[partition] = watermarkEntry{watermarks: watermarks, confirmation: confirmation}
}

func (t *watermarkTable) delete(partition kafka.TopicPartition) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	delete(t.entries, partition)
}

// confirmSession must follow the calls of store and delete for the response that arrived at responseTime.
func (t *watermarkTable) confirmSession(confirmation *sessionConfirmation, responseTime time.Time) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	confirmation.responseTime = responseTime
}

func (t *watermarkTable) find(partition kafka.TopicPartition, since time.Time) (_ kafka.Watermarks, found bool) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	entry, found := t.entries[partition]
	if !found || entry.confirmation.responseTime.Before(since) {
		return kafka.Watermarks{}, false
	}
	return entry.watermarks, true
}
