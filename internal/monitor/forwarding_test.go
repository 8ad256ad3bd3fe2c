package monitor

import (
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

type reasonCounts = map[status.ReencodeReason]int64

func newForwardingSnapshot() status.Snapshot {
	newCounts := func(acknowledged, forwarded int64) status.Counts {
		return status.Counts{
			Read:         status.RecordTotals{Records: 120},
			Acknowledged: status.RecordTotals{Records: acknowledged},
			Forwarded:    status.RecordTotals{Records: forwarded},
		}
	}
	return status.Snapshot{
		BufferLimit: 1000,
		Topics: map[string]status.Counts{
			"mixed": newCounts(100, 25), "masked": newCounts(100, 0), "rejected": newCounts(100, 50),
		},
		Forwarding: map[string]status.Forwarding{
			"mixed":    {Reencoded: reasonCounts{"compression": 4, "small_batch": 70, "slow_link": 1}},
			"masked":   {Reason: status.ReasonSteps},
			"rejected": {Reason: status.ReasonRejection, Reencoded: reasonCounts{"rejection": 10, "format": 40}},
			"idle":     {},
			"overflow": {Reencoded: reasonCounts{"format": 9}}, // beyond the cap on Topics
		},
	}
}

func TestForwardingMetricsHaveOneSeriesPerTopicAndReason(t *testing.T) {
	body := requestPath(t, startMonitor(t, newForwardingSnapshot()), "/metrics").Body.String()
	pattern := regexp.MustCompile(`(?m)^kafka_relay_(forwarded_records|forwarding|reencoded)_.*$`)
	expected := []string{
		`kafka_relay_forwarded_records_total{topic="masked"} 0`,
		`kafka_relay_forwarded_records_total{topic="mixed"} 25`,
		`kafka_relay_forwarded_records_total{topic="rejected"} 50`,
		`kafka_relay_forwarding_eligible{reason="none",topic="idle"} 1`,
		`kafka_relay_forwarding_eligible{reason="none",topic="mixed"} 1`,
		`kafka_relay_forwarding_eligible{reason="none",topic="overflow"} 1`,
		`kafka_relay_forwarding_eligible{reason="rejection",topic="rejected"} 0`,
		`kafka_relay_forwarding_eligible{reason="steps",topic="masked"} 0`,
		`kafka_relay_reencoded_records_total{reason="compression",topic="mixed"} 4`,
		`kafka_relay_reencoded_records_total{reason="format",topic="rejected"} 40`,
		`kafka_relay_reencoded_records_total{reason="rejection",topic="rejected"} 10`,
		`kafka_relay_reencoded_records_total{reason="slow_link",topic="mixed"} 1`,
		`kafka_relay_reencoded_records_total{reason="small_batch",topic="mixed"} 70`,
		`kafka_relay_reencoded_records_total{reason="steps",topic="masked"} 120`,
	}
	actual := pattern.FindAllString(body, -1)
	if !slices.Equal(actual, expected) {
		t.Errorf("series = %q, expected %q", actual, expected)
	}
}

func TestStatsReportTheForwardedRatioAndTheMainReason(t *testing.T) {
	type topicReport struct {
		Eligible bool
		Ratio    *float64
		Reason   status.ReencodeReason
	}
	var stats struct {
		Sources struct{ Forwarding map[string]topicReport }
	}
	body := requestPath(t, startMonitor(t, newForwardingSnapshot()), "/stats").Body.Bytes()
	kafkatest.RequireNoError(t, json.Unmarshal(body, &stats))
	expected := map[string]topicReport{
		"mixed":    {true, new(0.25), status.ReasonSmallBatch},
		"masked":   {false, new(0.0), status.ReasonSteps},
		"rejected": {false, new(0.5), status.ReasonRejection},
		"idle":     {Eligible: true},
		"overflow": {Eligible: true, Reason: status.ReasonFormat},
	}
	if !reflect.DeepEqual(stats.Sources.Forwarding, expected) {
		t.Errorf("/stats = %s", body)
	}
}
