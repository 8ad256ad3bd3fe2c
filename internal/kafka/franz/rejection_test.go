package franz

import (
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/producerpool"
	"github.com/kafkarelay/kafka-relay/transform"
)

func TestTimestampRuleMatchesOnlyWhatTheBrokerIsCertainToReject(t *testing.T) {
	const format = "Timestamp 5 of message with offset 0 is out of range. The timestamp should be within [%s]"
	for _, test := range []struct {
		bounds    string
		timestamp time.Time
		expected  bool
	}{
		{"1000, 2000", time.UnixMilli(999), true},
		{"1000, 2000", time.UnixMilli(1000), false},
		{"1000, 2000", time.UnixMilli(60_000), false},
		{"1000, 2000", time.UnixMilli(70_000), true},
		{"1000, 2000", time.UnixMilli(-1), false},
		{"1000, 2000", time.Time{}, false},
		{"1000, -9223370260710424559", time.UnixMilli(1 << 50), false},
		{"-9223370260710424559, 2000", time.UnixMilli(0), false},
	} {
		rule, ok := parseTimestampRule(fmt.Sprintf(format, test.bounds))
		if !ok || rule.Matches(&transform.Record{Timestamp: test.timestamp}, nil) != test.expected {
			t.Errorf("ok = %t, expected %+v", ok, test)
		}
	}
	if _, ok := parseTimestampRule("Invalid timestamp type in message"); ok {
		t.Error("a message without a range has a rule")
	}
}

func TestSizeRuleUsesTheCompressedSizeAndBothLimits(t *testing.T) {
	rule := newProducerFactory(adapter.Cluster{}, adapter.ProducerOptions{Compression: "auto"}).newSizeRule(5000)
	random := make([]byte, 8000)
	_, _ = rand.Read(random)
	for name, test := range map[string]struct {
		value    []byte
		limits   producerpool.TopicLimits
		expected bool
	}{
		"above both":               {random, producerpool.TopicLimits{BatchBytes: 1000}, true},
		"compressible":             {make([]byte, 8000), producerpool.TopicLimits{BatchBytes: 1000}, false},
		"below the rejected size":  {random[:4000], producerpool.TopicLimits{BatchBytes: 1000}, false},
		"within the topic's limit": {random, producerpool.TopicLimits{BatchBytes: 9000}, false},
		"unknown limit":            {random, producerpool.TopicLimits{BatchBytes: 1000, Assumed: true}, false},
	} {
		actual := rule.Matches(
			&transform.Record{Value: test.value},
			&producerpool.PartitionRecords{Limits: &test.limits},
		)
		if actual != test.expected {
			t.Errorf("%s: Matches = %t, expected %t", name, actual, test.expected)
		}
	}
}
