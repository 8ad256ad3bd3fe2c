package confluent

import (
	"testing"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

func TestOnlyAnAcknowledgedPrefixIsReportedAsAcked(t *testing.T) {
	const recordCount = 4
	denied := librdkafka.NewError(librdkafka.ErrTopicAuthorizationFailed, "denied", false)
	type deliveryReport struct {
		index int
		err   error
	}
	for name, test := range map[string]struct {
		reports  []deliveryReport
		expected int
	}{
		"all succeed":                           {[]deliveryReport{{0, nil}, {1, nil}, {2, nil}, {3, nil}}, 4},
		"the second batch fails":                {[]deliveryReport{{0, nil}, {1, nil}, {2, denied}, {3, denied}}, 2},
		"the queue fails before a response":     {[]deliveryReport{{2, denied}, {3, denied}, {0, nil}, {1, nil}}, 2},
		"the queue fails between two responses": {[]deliveryReport{{0, nil}, {3, denied}, {1, nil}, {2, nil}}, 3},
		"a gap at the start":                    {[]deliveryReport{{0, denied}, {1, nil}, {2, nil}, {3, denied}}, 0},
		"a gap in the middle":                   {[]deliveryReport{{0, nil}, {1, denied}, {2, nil}, {3, nil}}, 1},
	} {
		var batch inFlightBatch
		for _, report := range test.reports {
			batch.recordResult(report.err, markRecord(report.index, recordCount))
		}
		ackedCount := batch.countAckedPrefix()
		if ackedCount != test.expected {
			t.Errorf("%s: %d records are acknowledged, expected %d", name, ackedCount, test.expected)
		}
	}
}

func TestAnEndOffsetIsReportedOnlyForConsecutiveOffsets(t *testing.T) {
	for name, test := range map[string]struct {
		offsets  []int64
		expected int64
	}{
		"from offset 0":                {[]int64{0, 1, 2}, 3},
		"split around a foreign batch": {[]int64{10, 11, 15}, 0},
		"counted up from no offset":    {[]int64{-1, 0, 1}, 0},
		"the last batch has no offset": {[]int64{10, 11, -1001}, 0},
	} {
		var batch inFlightBatch
		for index, offset := range test.offsets {
			batch.recordOffset(offset)
			batch.recordResult(nil, markRecord(index, len(test.offsets)))
		}
		endOffset := batch.findEndOffset()
		if endOffset != test.expected {
			t.Errorf("%s: the end offset is %d, expected %d", name, endOffset, test.expected)
		}
	}
}
