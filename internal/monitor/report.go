package monitor

import (
	"strconv"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// report is the response of /stats. Its JSON keys are a public interface, which docs/monitoring.md describes.
type report struct {
	Group           string         `json:"group"`
	Client          config.Client  `json:"client"`
	IsLive          bool           `json:"healthy"`
	ReadinessErrors []string       `json:"problems"`
	PausedReasons   []string       `json:"paused,omitempty"`
	Bottleneck      bottleneck     `json:"bottleneck"`
	Reload          status.Reload  `json:"reload"`
	Sources         sourcesReport  `json:"sources"`
	Steps           []stepReport   `json:"steps"`
	Routes          []status.Route `json:"routes"`
	Queues          queuesReport   `json:"queues"`
	Sinks           sinksReport    `json:"sinks"`
	Errors          []errorEntry   `json:"errors"`

	SyncedGroups     []syncedGroupReport `json:"synced_groups,omitempty"`
	GroupSyncProblem string              `json:"group_sync_problem,omitempty"`
}

type sourcesReport struct {
	Brokers          string       `json:"brokers"`
	State            availability `json:"state"`
	Readers          int          `json:"readers"`
	RecordsPerSecond float64      `json:"records_per_second"`
	lagReport
	IsLagKnown    bool                        `json:"lag_known"`
	LostOffsets   int64                       `json:"lost_offsets"`
	CommitRetries int64                       `json:"commit_retries"`
	Rebalances    map[string]int64            `json:"rebalances"`
	WaitSeconds   map[string]float64          `json:"wait_seconds"`
	Total         status.Counts               `json:"total"`
	Topics        map[string]status.Counts    `json:"topics"`
	Forwarding    map[string]forwardingReport `json:"forwarding"`
	Partitions    []partitionReport           `json:"partitions"`
}

type partitionReport struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	File      string `json:"file,omitempty"`
	lagReport
	LagSeconds float64       `json:"lag_seconds"`
	IsLagKnown bool          `json:"lag_known"`
	Pause      *status.Pause `json:"pause,omitempty"`
}

func newPartitionReport(p status.Partition) partitionReport {
	lag := newLagReport(p.Lag, p.File != "")
	return partitionReport{p.Topic, p.Partition, p.File, lag, p.Age.Seconds(), isLagKnown(p), p.Pause}
}

type stepReport struct {
	Position string  `json:"position"`
	Name     string  `json:"name"`
	Seen     int64   `json:"seen"`
	Matched  int64   `json:"matched"`
	Dropped  int64   `json:"dropped"`
	Failed   int64   `json:"failed"`
	Seconds  float64 `json:"seconds"`

	TopicMatch     string      `json:"topic_match,omitempty"`
	Fields         []string    `json:"fields,omitempty"`
	UnmatchedPaths []string    `json:"unmatched_paths,omitempty"`
	WhenNeverTrue  bool        `json:"when_never_true,omitempty"`
	UnknownFields  []string    `json:"unknown_fields,omitempty"`
	Table          tableReport `json:"table,omitzero"`
}

// tableReport is the status of a lookup step's table.
type tableReport struct {
	Version     int    `json:"version"`
	RowCount    int    `json:"rows"`
	ReloadError string `json:"reload_error,omitempty"`
}

type queuesReport struct {
	InFlight      status.RecordTotals `json:"in_flight"`
	Fill          float64             `json:"fill"`
	Workers       int                 `json:"workers"`
	WorkerRetries int64               `json:"worker_retries"`
	Producers     []queueReport       `json:"producers"`
}

type queueReport struct {
	Bytes int     `json:"bytes"`
	Fill  float64 `json:"fill"`
}

type sinksReport struct {
	RecordsPerSecond float64             `json:"records_per_second"`
	EndToEndLatency  histogramReport     `json:"end_to_end_latency"`
	Transit          histogramReport     `json:"transit"`
	Destinations     []destinationReport `json:"destinations"`
	Producers        []producerReport    `json:"producers"`
}

type destinationReport struct {
	Name     string       `json:"name"`
	Kind     config.Kind  `json:"kind"`
	Location string       `json:"where"`
	Group    string       `json:"group,omitempty"`
	State    availability `json:"state"`
	status.DestinationHealth
	RecordsPerSecond float64 `json:"records_per_second"`
	ProducerCount    int     `json:"producers"`
	MaxProducerCount int     `json:"max_producers"`
}

type producerReport struct {
	Destination      string  `json:"destination"`
	Index            int     `json:"number"`
	RecordsPerSecond float64 `json:"records_per_second"`
	Acknowledged     int64   `json:"acknowledged"`
	Retries          int64   `json:"retries"`
	Replacements     int64   `json:"replacements"`
}

type histogramReport struct {
	Count      uint64            `json:"count"`
	SumSeconds float64           `json:"seconds"`
	Buckets    map[string]uint64 `json:"within_seconds"` // cumulative, by upper bound
}

func (m *Monitor) buildReport() report { return m.newReport(m.source.Stats()) }

// newReport never leaves Steps, Routes and Partitions nil, so that they encode as arrays.
func (m *Monitor) newReport(stats status.Snapshot) report {
	a := m.newAnalyzer(stats)
	r := report{
		Group:           m.config.Source.Group,
		Client:          m.config.Client,
		IsLive:          stats.Health.LivenessError == "",
		ReadinessErrors: stats.Health.ReadinessErrors(),
		Bottleneck:      addDegradation(a.findBottleneck(), stats, m.history.copySamples()),
		PausedReasons:   stats.Health.PausedReasons,
		Reload:          stats.Reload,
		Sources:         newSourcesReport(a),
		Steps:           []stepReport{},
		Routes:          append([]status.Route{}, stats.Routes...),
		Queues: queuesReport{
			InFlight:      stats.InFlight(),
			Fill:          computeFill(stats.BufferedBytes, stats.BufferLimit),
			Workers:       a.Workers,
			WorkerRetries: stats.StepRetries,
		},
		Sinks:  newSinksReport(a),
		Errors: m.errorLog.listEntries(),

		SyncedGroups:     newSyncedGroupReports(stats.GroupSync),
		GroupSyncProblem: stats.GroupSync.Problem,
	}
	for _, s := range stats.Steps {
		r.Steps = append(r.Steps, stepReport{
			s.Position, s.Name, s.Seen, s.Matched, s.Dropped, s.Failed, s.Time.Seconds(),
			s.TopicMatch, s.Fields, s.UnmatchedPaths, s.WhenNeverTrue, s.UnknownFields, tableReport(s.Table),
		})
	}
	for _, p := range listProducers(stats) {
		r.Queues.Producers = append(r.Queues.Producers, queueReport{p.QueuedBytes, p.queueFill})
	}
	return r
}

func newSourcesReport(a analyzer) sourcesReport {
	stats := a.stats
	partitions := []partitionReport{}
	for _, p := range stats.Partitions {
		partitions = append(partitions, newPartitionReport(p))
	}
	return sourcesReport{
		Brokers:          strings.Join(a.Source.Location(), ", "),
		State:            a.findSourceAvailability(),
		Readers:          a.Source.Readers,
		RecordsPerSecond: roundToTenth(a.recent.computeReadRate()),
		lagReport:        newLagReport(sumLag(stats), a.Source.ReadsFiles()),
		IsLagKnown:       isTotalLagKnown(stats),
		LostOffsets:      stats.LostOffsets,
		CommitRetries:    stats.CommitRetries,
		Rebalances:       getRebalancesByEvent(stats),
		WaitSeconds:      getWaitSecondsByReason(stats),
		Total:            stats.Counts,
		Topics:           stats.Topics,
		Forwarding:       newForwardingReports(stats),
		Partitions:       partitions,
	}
}

func newSinksReport(a analyzer) (r sinksReport) {
	stats := a.stats
	r.EndToEndLatency = newHistogramReport(stats.Latencies.EndToEnd)
	r.Transit = newHistogramReport(stats.Latencies.Transit)
	for _, p := range listProducers(stats) {
		rate := a.recent.computeAckRate(p.producerKey)
		r.RecordsPerSecond = roundToTenth(r.RecordsPerSecond + rate)
		r.Producers = append(r.Producers, producerReport{
			p.destination, p.index, roundToTenth(rate), p.AckedCount, p.RetryCount, p.ReplacementCount,
		})
	}
	for _, d := range stats.Destinations {
		settings := d.Settings
		rate := roundToTenth(a.recent.computeDestinationRate(d))
		r.Destinations = append(r.Destinations, destinationReport{
			settings.Name, settings.Kind(), settings.Location(), d.Group, a.findDestinationAvailability(d),
			d.DestinationHealth, rate, len(d.Producers), d.Sizing.MaxSize,
		})
	}
	return r
}

func newHistogramReport(histogram status.Histogram) histogramReport {
	buckets, count := accumulateBuckets(histogram)
	r := histogramReport{count, histogram.SumSeconds, make(map[string]uint64)}
	for bound, recordCount := range buckets {
		r.Buckets[strconv.FormatFloat(bound, 'f', -1, 64)] = recordCount
	}
	return r
}

func sumLag(stats status.Snapshot) (lag int64) {
	for _, partition := range stats.Partitions {
		lag += partition.Lag
	}
	return lag
}

// getRebalancesByEvent returns the rebalance counts under the names that /stats and the metric label share.
func getRebalancesByEvent(stats status.Snapshot) map[string]int64 {
	return map[string]int64{
		"assigned": stats.AssignmentCount,
		"revoked":  stats.RevocationCount,
		"lost":     stats.LossCount,
	}
}

// getWaitSecondsByReason returns the readers' wait times under the names that /stats and the metric label share.
func getWaitSecondsByReason(stats status.Snapshot) map[string]float64 {
	return map[string]float64{
		"memory":      stats.MemoryWait.Seconds(),
		"rate_limit":  stats.RateLimitWait.Seconds(),
		"transaction": stats.TransactionWait.Seconds(),
	}
}
