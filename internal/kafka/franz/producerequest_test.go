package franz

import (
	"io"
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
)

func TestFailureAfterAnUnansweredAttemptNeverReusesItsSequence(t *testing.T) {
	type outcome struct{ isFinal, isAcked, isRejected, isFatal bool }
	retried := outcome{}
	for name, test := range map[string]struct {
		err          error
		isResponse   bool
		attemptCount int
		isForwarded  bool
		expected     outcome
	}{
		"success":             {nil, true, 2, false, outcome{isFinal: true, isAcked: true}},
		"duplicate":           {kerr.DuplicateSequenceNumber, true, 2, false, outcome{isFinal: true, isAcked: true}},
		"closed connection":   {io.EOF, false, 9, false, retried},
		"leader moved":        {kerr.NotLeaderForPartition, true, 9, false, retried},
		"rejected":            {kerr.InvalidRecord, true, 1, false, outcome{isFinal: true, isRejected: true}},
		"rejected on a retry": {kerr.InvalidRecord, true, 2, false, outcome{true, false, true, true}},
		"denied":              {kerr.TopicAuthorizationFailed, true, 1, false, outcome{isFinal: true}},
		"denied in metadata":  {kerr.TopicAuthorizationFailed, false, 0, false, outcome{isFinal: true}},
		"denied on a retry":   {kerr.TopicAuthorizationFailed, true, 2, false, retried},
		"denied after a send": {kerr.TopicAuthorizationFailed, false, 1, false, retried},
		"sequence gap":        {kerr.OutOfOrderSequenceNumber, true, 1, false, outcome{isFinal: true, isFatal: true}},
		"corrupt once":        {kerr.CorruptMessage, true, 1, true, retried},
		"corrupt, forwarded":  {kerr.CorruptMessage, true, 3, true, outcome{true, false, true, true}},
		"corrupt, encoded":    {kerr.CorruptMessage, true, 3, false, outcome{isFinal: true, isFatal: true}},
	} {
		batch := &outgoingBatch{
			partition: new(producerPartition), attemptCount: test.attemptCount, isForwarded: test.isForwarded,
		}
		batch.RecordCount = 5
		report, isFinal := attemptResult{batch: batch, err: test.err, isResponse: test.isResponse}.classify()
		actual := retried
		if isFinal {
			actual = outcome{true, report.Err == nil && report.AckedCount == 5, report.Rejected, report.Fatal}
		}
		if actual != test.expected {
			t.Errorf("%s: outcome = %+v, expected %+v", name, actual, test.expected)
		}
	}
}

func TestSequenceWrapsToZero(t *testing.T) {
	partition := producerPartition{nextSequence: math.MaxInt32 - 1}
	partition.advanceSequence(5)
	if partition.nextSequence != 3 {
		t.Errorf("nextSequence = %d, expected 3", partition.nextSequence)
	}
}
