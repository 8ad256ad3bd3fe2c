package deadletter

import (
	"encoding/json/v2"
	"strconv"
	"time"

	"github.com/kafkarelay/kafka-relay/transform"
)

const (
	replayedBelowHeader = "relay.error.replayed_below"
	filteredBelowHeader = "relay.error.filtered_below"
	filterHeader        = "relay.error.filter"
)

// ReplayCheckpoint records that the dead letters of Group below EndOffset, in the checkpoint's own partition, have been
// replayed if they match Filter. It is retained as long as they are, whereas Kafka expires an idle group's offsets
// within days.
type ReplayCheckpoint struct {
	Group     string
	EndOffset int64
	Filter    Filter
}

// Encode returns the record to write to the dead-letter topic. With a filter it has no replayedBelowHeader, so that a
// reader which knows no filters never takes the other dead letters for replayed.
func (c ReplayCheckpoint) Encode(now time.Time) *transform.Record {
	headers := []transform.Header{
		{Key: groupHeader, Value: []byte(c.Group)},
		{Key: replayedBelowHeader, Value: strconv.AppendInt(nil, c.EndOffset, 10)},
	}
	if !c.Filter.IsZero() {
		headers[1].Key = filteredBelowHeader
		headers = append(headers, transform.Header{Key: filterHeader, Value: []byte(c.Filter.Encode())})
	}
	return &transform.Record{Value: []byte{}, Timestamp: now, Headers: headers}
}

// DecodeReplayCheckpoint is the inverse of Encode. ok is false if stored is not a checkpoint.
func DecodeReplayCheckpoint(stored *transform.Record) (checkpoint ReplayCheckpoint, ok bool) {
	// A dead letter may have a checkpoint's headers among the bad record's own.
	if _, isDeadLetter := stored.Header(formatHeader); isDeadLetter {
		return ReplayCheckpoint{}, false
	}
	offsetText, isUnfiltered := stored.Header(replayedBelowHeader)
	if !isUnfiltered {
		offsetText, _ = stored.Header(filteredBelowHeader)
		filterText, _ := stored.Header(filterHeader)
		// To ignore an unknown condition would widen the filter, and so lose dead letters.
		err := json.Unmarshal(filterText, &checkpoint.Filter, json.RejectUnknownMembers(true))
		if err != nil || checkpoint.Filter.IsZero() {
			return ReplayCheckpoint{}, false
		}
	}
	group, _ := stored.Header(groupHeader)
	endOffset, err := strconv.ParseInt(string(offsetText), 10, 64)
	checkpoint.Group = string(group)
	checkpoint.EndOffset = endOffset
	return checkpoint, err == nil
}
