package monitor

import (
	"runtime/debug"
	"slices"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func newRegistry(cfg config.Config, source StatusSource) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{cfg, source})
	return registry
}

// collector derives all metrics of a scrape from one snapshot, so that they are consistent. No label value comes from
// a record's content.
type collector struct {
	config config.Config
	source StatusSource
}

// Describe sends no descriptors, because the set of metrics depends on the snapshot.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	stats := c.source.Stats()
	w := metricWriter{metrics: metrics, descriptors: make(map[string]*prometheus.Desc)}
	w.writeRecordMetrics(stats)
	w.writeForwardingMetrics(stats)
	w.writeMetadataSyncMetrics(stats.MetadataSync)
	w.writeReaderMetrics(stats, getLagKey(&c.config.Source))
	w.writeStepMetrics(stats)
	w.writeProducerMetrics(stats)
	w.writeRoutingMetrics(stats)
	w.writeGroupSyncMetrics(stats)
	w.writeReloadMetrics(stats.Reload, c.config.Source.Group)

	for stage, count := range map[string]int64{"worker": stats.StepRetries, "commit": stats.CommitRetries} {
		w.withLabel("stage", stage).writeCounter("retries_total", float64(count),
			"Failed attempts to process a batch or to commit offsets.")
	}
	if c.config.Guarantee == config.ExactlyOnce {
		counts := map[string]int64{"committed": stats.CommittedTransactions, "aborted": stats.AbortedTransactions}
		for outcome, count := range counts {
			w.withLabel("outcome", outcome).writeCounter("transactions_total", float64(count),
				"Transactions that were committed or aborted.")
		}
	}
	isStuck := len(stats.Health.StuckReasons) > 0 || stats.Health.LivenessError != ""
	w.writeGauge("stuck", encodeBool(isStuck), "1 while the relay has pending work and makes no progress.")
	w.writeGauge("fenced", encodeBool(stats.Health.IsFenced), "1 while a failover forbids the relay to write.")
	w.writeGauge("ready", encodeBool(len(stats.Health.ReadinessErrors()) == 0), "1 while /readyz returns 200.")

	version := "(unknown)"
	if build, found := debug.ReadBuildInfo(); found {
		version = build.Main.Version
	}
	w = w.withLabel("version", version).withLabel("client", string(c.config.Client))
	w.withLabel("group", c.config.Source.Group).writeGauge("info", 1, "Always 1. The labels identify the relay.")
}

// metricWriter sends the metrics of one scrape.
type metricWriter struct {
	metrics     chan<- prometheus.Metric
	descriptors map[string]*prometheus.Desc // by metric name, so that each is built once per scrape

	labelNames, labelValues []string
}

// withLabel returns a copy of w that adds a label to each sample.
func (w metricWriter) withLabel(name, value string) metricWriter {
	w.labelNames = append(slices.Clip(w.labelNames), name)
	w.labelValues = append(slices.Clip(w.labelValues), value)
	return w
}

func (w metricWriter) getDescriptor(name, help string) *prometheus.Desc {
	if w.descriptors[name] == nil {
		w.descriptors[name] = prometheus.NewDesc("kafka_relay_"+name, help, w.labelNames, nil)
	}
	return w.descriptors[name]
}

func (w metricWriter) writeSample(valueType prometheus.ValueType, name string, value float64, help string) {
	metric, err := prometheus.NewConstMetric(w.getDescriptor(name, help), valueType, value, w.labelValues...)
	if err == nil { // it fails if source.group is not valid UTF-8
		w.metrics <- metric
	}
}

func (w metricWriter) writeCounter(name string, value float64, help string) {
	w.writeSample(prometheus.CounterValue, name, value, help)
}

func (w metricWriter) writeGauge(name string, value float64, help string) {
	w.writeSample(prometheus.GaugeValue, name, value, help)
}

// writeTotals sends NAME_records_total and NAME_bytes_total.
func (w metricWriter) writeTotals(name string, totals status.RecordTotals, qualifier string) {
	w.writeCounter(name+"_records_total", float64(totals.Records), "Records "+qualifier+".")
	w.writeCounter(name+"_bytes_total", float64(totals.Bytes), "Uncompressed bytes of the records "+qualifier+".")
}

func (w metricWriter) writeRecordMetrics(stats status.Snapshot) {
	for topic, counts := range stats.Topics {
		w := w.withLabel("topic", topic)
		w.writeTotals("read", counts.Read, "read from the source")
		w.writeTotals("relayed", counts.Relayed, "whose outputs were all acknowledged")
		w.writeTotals("filtered", counts.Filtered, "that were filtered out")
		w.writeTotals("dead_lettered", counts.DeadLettered, "written to the dead-letter topic")
		w.writeTotals("skipped", counts.Skipped, "skipped by on_error or skip_records")
		w.writeCounter("skipped_by_setting_records_total", float64(counts.SkippedBySetting),
			"Records skipped because skip_records lists them.")
		w.writeTotals("abandoned", counts.Abandoned, "discarded at a shutdown, rebalance or abort, to be read again")
		w.writeTotals("failed", counts.Failed, "that were bad, under any on_error policy")
		w.writeTotals("acknowledged", counts.Acknowledged, "acknowledged by a destination, counted after the steps")
		w.writeTotals("forwarded", counts.Forwarded, "acknowledged by a destination in their source batch")
	}
	inFlight := stats.InFlight()
	w.writeGauge("in_flight_records", float64(inFlight.Records), "Records that have been read and have no outcome yet.")
	w.writeGauge("in_flight_bytes", float64(inFlight.Bytes), "Uncompressed bytes of the in-flight records.")
	w.writeGauge("buffer_fill_ratio", computeFill(stats.BufferedBytes, stats.BufferLimit),
		"Fraction of the record buffer that in-flight records use.")
	w.writeHistogram("end_to_end_latency_seconds", stats.Latencies.EndToEnd,
		"Time from a record's timestamp until the relay has completed it.")
	w.writeHistogram("transit_seconds", stats.Latencies.Transit,
		"Time from reading a record until the relay has completed it.")
}

func (w metricWriter) writeReaderMetrics(stats status.Snapshot, lagKey string) {
	pausedCounts := map[status.PauseReason]int{status.PausedAtBadRecord: 0, status.PausedBySetting: 0}
	for _, partition := range stats.Partitions {
		w := w.withLabel("topic", partition.Topic).withLabel("partition", strconv.Itoa(int(partition.Partition)))
		w.writeGauge(lagKey, float64(partition.Lag), "Consumer lag: offsets of a partition not yet completed.")
		if partition.File != "" {
			w.withLabel("file", partition.File).
				writeGauge("file_info", 1, "Always 1. The labels name a partition's file.")
		}
		w.writeGauge("lag_seconds", partition.Age.Seconds(), "Age of a partition's oldest record not yet completed.")
		if partition.Pause != nil {
			pausedCounts[partition.Pause.Reason]++
			w := w.withLabel("reason", string(partition.Pause.Reason))
			w.writeGauge("paused_offset", float64(partition.Pause.Offset),
				"Offset at which a partition is paused. Absent for any other partition.")
		}
	}
	for reason, count := range pausedCounts {
		w.withLabel("reason", string(reason)).writeGauge("paused_partitions", float64(count),
			"Assigned partitions that are paused at a bad record or by a setting.")
	}
	w.writeGauge("partitions", float64(len(stats.Partitions)), "Partitions assigned to this process.")
	w.writeGauge("owned_"+lagKey, float64(sumLag(stats)), "Total lag of the partitions assigned to this process.")
	w.writeCounter("lost_offsets_total", float64(stats.LostOffsets),
		"Offsets that the source deleted before they were read.")
	for event, count := range getRebalancesByEvent(stats) {
		w.withLabel("event", event).writeCounter("rebalances_total", float64(count),
			"Times that partitions were assigned, revoked or lost.")
	}
	for reason, seconds := range getWaitSecondsByReason(stats) {
		w.withLabel("reason", reason).writeCounter("reader_wait_seconds_total", seconds,
			"Time that readers were blocked by backpressure, by rate_limit or by a transaction commit.")
	}
}

func (w metricWriter) writeStepMetrics(stats status.Snapshot) {
	for _, step := range stats.Steps {
		w := w.withLabel("position", step.Position).withLabel("step", step.Name)
		w.writeCounter("step_seen_records_total", float64(step.Seen), "Records that reached a step.")
		w.writeCounter("step_matched_records_total", float64(step.Matched),
			"Records that satisfied a step's condition, had one of its fields, and were kept.")
		w.writeCounter("step_dropped_records_total", float64(step.Dropped),
			"Records that a step filtered out or failed.")
		w.writeCounter("step_seconds_total", step.Time.Seconds(), "Time spent in a step.")
	}
}

func (w metricWriter) writeProducerMetrics(stats status.Snapshot) {
	for _, producer := range listProducers(stats) {
		w := w.withLabel("destination", producer.destination).withLabel("producer", strconv.Itoa(producer.index))
		w.writeGauge("producer_queue_fill_ratio", producer.queueFill,
			"Memory held by a producer's queue, as a fraction of the record buffer divided by the pool size.")
		w.writeGauge("producer_queue_bytes", float64(producer.QueuedBytes),
			"Unacknowledged bytes in a producer's queue.")
		w.writeCounter("producer_acknowledged_records_total", float64(producer.AckedCount),
			"Records acknowledged by the destination, per producer.")
		w.writeCounter("producer_retries_total", float64(producer.RetryCount),
			"Batches retried by the relay, excluding the client library's own retries.")
		w.writeCounter("producer_replacements_total", float64(producer.ReplacementCount),
			"Times that a producer's client was replaced.")
	}
}

func (w metricWriter) writeRoutingMetrics(stats status.Snapshot) {
	for _, destination := range stats.Destinations {
		w := w.withLabel("destination", destination.Settings.Name)
		w.writeGauge("producers", float64(len(destination.Producers)), "Current size of a destination's producer pool.")
		w.writeGauge("max_producers", float64(destination.Sizing.MaxSize),
			"Size to which a destination's producer pool may grow.")
		w.writeGauge("destination_up", encodeBool(destination.Up),
			"0 while a destination blocks the relay, or its group has marked it down.")
		w.writeGauge("destination_active", encodeBool(destination.Active),
			"0 for a destination to which its group sends no records.")
		w.writeCounter("destination_failures_total", float64(destination.FailureCount),
			"Times that a destination's group marked it down.")
		w.writeGauge("destination_spooled_bytes", float64(destination.SpooledBytes),
			"Data that an S3 destination has acknowledged and not yet uploaded.")
	}
	for i, route := range stats.Routes {
		w := w.withLabel("route", strconv.Itoa(i+1)).withLabel("to", route.To)
		w.writeCounter("route_matched_records_total", float64(route.Matched), "Records that matched a route.")
	}
}

func (w metricWriter) writeReloadMetrics(reload status.Reload, group string) {
	w.withLabel("group", group).withLabel("fingerprint", reload.Fingerprint).writeGauge("steps_info", 1,
		"Always 1. The fingerprint identifies the running steps and hash secrets.")
	for _, state := range []status.ReloadState{status.ReloadPending, status.ReloadFailed} {
		w.withLabel("state", string(state)).writeGauge("settings_outdated", encodeBool(reload.State == state),
			"1 while the previous settings still apply, because a reload is pending or has failed.")
	}
	for outcome, count := range map[string]int64{"applied": reload.AppliedCount, "failed": reload.FailedCount} {
		w.withLabel("outcome", outcome).writeCounter("reloads_total", float64(count),
			"Reloads that were applied or that failed.")
	}
}

func (w metricWriter) writeHistogram(name string, histogram status.Histogram, help string) {
	buckets, count := accumulateBuckets(histogram)
	w.metrics <- prometheus.MustNewConstHistogram(w.getDescriptor(name, help), count, histogram.SumSeconds, buckets)
}

// accumulateBuckets returns the cumulative record counts by upper bound in seconds, and the total count.
func accumulateBuckets(histogram status.Histogram) (buckets map[float64]uint64, count uint64) {
	buckets = make(map[float64]uint64)
	for i, boundMs := range status.LatencyBounds() {
		count += uint64(histogram.BucketCounts[i])
		buckets[float64(boundMs)/1000] = count
	}
	return buckets, count + uint64(histogram.BucketCounts[len(buckets)])
}

func encodeBool(value bool) float64 {
	if value {
		return 1
	}
	return 0
}
