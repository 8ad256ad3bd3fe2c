package monitor

import (
	"cmp"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

// forwardingReport says whether the batches of one source topic are forwarded, and why not.
type forwardingReport struct {
	IsEligible bool `json:"eligible"`
	// Ratio is the fraction of the acknowledged records that were forwarded. It is nil until there are any.
	Ratio *float64 `json:"ratio,omitempty"`
	// Reason is why the topic is not eligible, or else the most frequent in Reencoded.
	Reason      status.ReencodeReason           `json:"reason,omitempty"`
	Description string                          `json:"description,omitempty"`
	Advice      string                          `json:"advice,omitempty"`
	Reencoded   map[status.ReencodeReason]int64 `json:"reencoded,omitempty"`
}

func newForwardingReports(stats status.Snapshot) map[string]forwardingReport {
	reports := make(map[string]forwardingReport, len(stats.Forwarding))
	for topic, forwarding := range stats.Forwarding {
		r := forwardingReport{IsEligible: forwarding.Reason == "", Reason: forwarding.FindMainReason()}
		r.Description, r.Advice = r.Reason.Describe()
		// stats.Topics caps the counters' labels. The topics beyond it are not summed under one label,
		// because that sum would decrease when one of them is deleted.
		counts, hasCounters := stats.Topics[topic]
		if hasCounters {
			r.Reencoded = forwarding.CountReencoded(counts.Read.Records)
		}
		if counts.Acknowledged.Records > 0 {
			r.Ratio = new(float64(counts.Forwarded.Records) / float64(counts.Acknowledged.Records))
		}
		reports[topic] = r
	}
	return reports
}

func (w metricWriter) writeForwardingMetrics(stats status.Snapshot) {
	for topic, r := range newForwardingReports(stats) {
		w := w.withLabel("topic", topic)
		// An empty label value would be an empty segment in a Graphite path.
		topicReason := cmp.Or(stats.Forwarding[topic].Reason, "none")
		w.withLabel("reason", string(topicReason)).writeGauge("forwarding_eligible", encodeBool(r.IsEligible),
			"1 if a topic's batches are forwarded where possible. Otherwise 0, with the reason.")
		for reason, count := range r.Reencoded {
			w.withLabel("reason", string(reason)).writeCounter("reencoded_records_total", float64(count),
				"Records that were decoded instead of being forwarded in their source batch.")
		}
	}
}
