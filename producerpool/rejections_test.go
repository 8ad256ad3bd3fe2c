package producerpool

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/transform"
)

var errInvalid = errors.New("invalid record")

// validatingBroker drives one partitionQueue, and rejects each batch that has an invalid record.
type validatingBroker struct {
	queue         partitionQueue
	now           time.Time
	isInvalid     map[*transform.Record]bool
	maxNamedCount int // record errors in one response
	hasRule       bool
	maxSkipCount  int

	submitted, log, skipped                    []*transform.Record
	requestCount, sentCount, pendingEntryCount int
}

func newValidatingBroker() *validatingBroker {
	b := &validatingBroker{now: time.Now(), isInvalid: make(map[*transform.Record]bool), maxSkipCount: math.MaxInt}
	b.queue.options = &Options{BatchBytes: 1 << 20}
	b.queue.onComplete = func(*PartitionRecords) { b.pendingEntryCount-- }
	return b
}

// submit adds an entry in which the fraction invalidRate of the records is invalid, with invalidBytes each.
func (b *validatingBroker) submit(t *testing.T, random *rand.Rand, count int, invalidRate float64, invalidBytes int) {
	t.Helper()
	entry := &PartitionRecords{Owner: t.Context(), Limits: &TopicLimits{
		BatchBytes: math.MaxInt, TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: math.MaxInt64,
	}}
	entry.OnRejected = func(_ TopicPartition, record *transform.Record, _ error) bool {
		canSkip := len(b.skipped) < b.maxSkipCount
		if canSkip {
			b.skipped = append(b.skipped, record)
		}
		return canSkip
	}
	for range count {
		record := &transform.Record{Value: make([]byte, 100)}
		if random.Float64() < invalidRate {
			record.Value = make([]byte, invalidBytes)
			b.isInvalid[record] = true
		}
		entry.Records = append(entry.Records, record)
	}
	b.submitted = append(b.submitted, entry.Records...)
	b.pendingEntryCount++
	b.queue.add(entry, b.now)
}

func (b *validatingBroker) serveRequest() {
	records := b.queue.drainBatch(nil, b.now)
	b.requestCount++
	b.sentCount += len(records)
	if !slices.ContainsFunc(records, func(record *transform.Record) bool { return b.isInvalid[record] }) {
		b.log = append(b.log, records...)
		b.queue.completeBatch(DeliveryReport{AckedCount: len(records)}, b.now)
		return
	}
	rejection := &Rejection{RecordErrors: make(map[int]error)}
	for index, record := range records {
		if b.isInvalid[record] && len(rejection.RecordErrors) < b.maxNamedCount {
			rejection.RecordErrors[index] = errInvalid
		}
	}
	if b.hasRule {
		matches := func(record *transform.Record, _ *PartitionRecords) bool { return b.isInvalid[record] }
		rejection.Rules = []RejectionRule{{Err: errInvalid, Matches: matches}}
	}
	b.queue.completeBatch(DeliveryReport{Err: errInvalid, Rejected: true, Rejection: rejection}, b.now)
}

func (b *validatingBroker) serveAll() {
	for len(b.queue.entries) > 0 {
		b.serveRequest()
	}
}

func TestRejectionsKeepOrderAndSkipEachInvalidRecordOnce(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := newValidatingBroker()
		b.maxNamedCount = []int{0, 3, math.MaxInt}[random.IntN(3)]
		b.hasRule = random.IntN(2) == 0
		b.maxSkipCount = []int{0, 5, math.MaxInt}[random.IntN(3)]
		for range 30 {
			b.submit(t, random, 1+random.IntN(30), []float64{0, 0.1, 1}[random.IntN(3)], 50+random.IntN(200))
			b.now = b.now.Add(time.Duration(random.IntN(400)) * time.Millisecond)
			if len(b.queue.entries) > 0 && random.IntN(2) == 0 {
				b.serveRequest()
			}
		}
		b.serveAll()

		var expected []*transform.Record
		for _, record := range b.submitted {
			if !b.isInvalid[record] {
				expected = append(expected, record)
				continue
			}
			index := slices.Index(b.skipped, record)
			if index < 0 {
				break // the owner has halted
			}
			b.skipped[index] = nil
		}
		hasExtraSkips := slices.ContainsFunc(b.skipped, func(record *transform.Record) bool { return record != nil })
		if !slices.Equal(b.log, expected) || b.pendingEntryCount != 0 || hasExtraSkips && b.maxSkipCount > 5 {
			t.Fatalf("seed %d: %d records written, expected %d; pendingEntryCount = %d, hasExtraSkips = %t",
				seed, len(b.log), len(expected), b.pendingEntryCount, hasExtraSkips)
		}
	}
}

func TestRejectionsNeedFewRequests(t *testing.T) {
	const recordCount = 10_000 // of which about 100 are invalid
	for name, test := range map[string]struct {
		maxNamedCount, invalidBytes   int
		hasRule                       bool
		maxRequestCount, maxSentCount int
	}{
		"all named":       {math.MaxInt, 100, false, 6, 2 * recordCount},
		"a rule":          {3, 100, true, 6, 2 * recordCount},
		"unnamed, larger": {0, 300, false, 250, 3 * recordCount},
		"unnamed":         {0, 100, false, 1400, 7 * recordCount},
	} {
		b := newValidatingBroker()
		b.maxNamedCount = test.maxNamedCount
		b.hasRule = test.hasRule
		b.submit(t, rand.New(rand.NewPCG(1, 0)), recordCount, 0.01, test.invalidBytes)
		b.serveAll()
		if b.requestCount > test.maxRequestCount || b.sentCount > test.maxSentCount {
			t.Errorf("%s: %d requests with %d records, expected %+v", name, b.requestCount, b.sentCount, test)
		}
	}
}

func TestRuleExpires(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	b := newValidatingBroker()
	b.hasRule = true
	for _, step := range []struct {
		delay                time.Duration
		expectedRequestCount int
	}{{0, 1}, {RuleLifetime, 1}, {time.Millisecond, 2}} {
		b.now = b.now.Add(step.delay)
		b.submit(t, random, 5, 1, 100)
		b.serveAll()
		if b.requestCount != step.expectedRequestCount {
			t.Errorf("%d requests, expected %+v", b.requestCount, step)
		}
	}
}
