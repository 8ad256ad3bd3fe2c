package franz

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

// describeRejection takes the result of a batch's only attempt, which a broker has rejected before appending it.
//
// The rules come from the messages of Kafka's LogValidator. Unlike cached topic configs and the local clock, those show
// what the broker applies now. Another wording yields no rule, and the pool then relies on the indexes alone.
func (f *producerFactory) describeRejection(result attemptResult) *producerpool.Rejection {
	rejection := &producerpool.Rejection{RecordErrors: make(map[int]error, len(result.recordErrors))}
	if result.err == kerr.MessageTooLarge && result.batch.RecordCount == 1 { //nolint:errorlint // it is never wrapped
		rejection.Rules = append(rejection.Rules, f.newSizeRule(len(result.batch.Data)))
	}
	var hasKeyRule, hasTimestampRule bool
	for _, recordError := range result.recordErrors {
		err := result.err
		message := getMessage(recordError)
		if strings.HasPrefix(message, "Compacted topic cannot accept message without key") {
			err = kerr.InvalidRecord // one invalid timestamp makes the batch's code INVALID_TIMESTAMP
			if !hasKeyRule {
				rejection.Rules = append(rejection.Rules, producerpool.RejectionRule{Err: err, Matches: hasNoKey})
			}
			hasKeyRule = true
		} else if !hasTimestampRule {
			var rule producerpool.RejectionRule
			rule, hasTimestampRule = parseTimestampRule(message)
			if hasTimestampRule {
				rejection.Rules = append(rejection.Rules, rule)
			}
		}
		rejection.RecordErrors[int(recordError.RelativeOffset)] = err
	}
	return rejection
}

func getMessage(recordError kmsg.ProduceResponseTopicPartitionErrorRecord) string {
	if recordError.ErrorMessage == nil {
		return ""
	}
	return *recordError.ErrorMessage
}

func hasNoKey(record *transform.Record, _ *producerpool.PartitionRecords) bool {
	return record.Key == nil
}

// newSizeRule matches the records whose batch of one has at least rejectedBytes. That batch must also exceed the
// topic's known max.message.bytes, since the rejected one may have grown when the broker recompressed it.
func (f *producerFactory) newSizeRule(rejectedBytes int) producerpool.RejectionRule {
	const maxHeaderBytes = 128
	matches := func(record *transform.Record, entry *producerpool.PartitionRecords) bool {
		minBytes := max(rejectedBytes, entry.Limits.BatchBytes+1)
		if entry.Limits.Assumed || producerpool.WireSize(record)+maxHeaderBytes < minBytes {
			return false
		}
		alone := producerpool.ProducerBatch{Records: []*transform.Record{record}, SourceCodec: entry.SourceCodec}
		data := f.encodeBatch(alone).Data
		defer f.buffers.Put(data)
		return len(data) >= minBytes
	}
	return producerpool.RejectionRule{Err: kerr.MessageTooLarge, Matches: matches}
}

// parseTimestampRule matches the timestamps outside the range that message gives.
func parseTimestampRule(message string) (_ producerpool.RejectionRule, ok bool) {
	const (
		format      = "Timestamp %d of message with offset %d is out of range. The timestamp should be within [%d, %d]"
		noTimestamp = -1 // which a broker does not check
		// The range moves with the broker's clock, while the response is in transit and while the rule is applied.
		marginMs = int64((time.Minute + producerpool.RuleLifetime) / time.Millisecond)
	)
	var rejectedMs, offset, minMs, maxMs int64
	if _, err := fmt.Sscanf(message, format, &rejectedMs, &offset, &minMs, &maxMs); err != nil {
		return producerpool.RejectionRule{}, false
	}
	if maxMs < 0 || maxMs > math.MaxInt64-marginMs { // the broker's sum overflows if there is no limit
		maxMs = math.MaxInt64 - marginMs
	}
	matches := func(record *transform.Record, _ *producerpool.PartitionRecords) bool {
		timestampMs := record.Timestamp.UnixMilli()
		isOutOfRange := timestampMs < minMs || timestampMs > maxMs+marginMs
		return isOutOfRange && timestampMs != noTimestamp && !record.Timestamp.IsZero()
	}
	return producerpool.RejectionRule{Err: kerr.InvalidTimestamp, Matches: matches}, true
}
