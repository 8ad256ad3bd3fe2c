package relay

import (
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/relay/internal/reader"
	"github.com/kafkarelay/kafka-relay/relay/internal/stopoffsets"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// Stats returns a snapshot of the counters and gauges.
func (r *Relay) Stats() status.Snapshot {
	cfg := r.run.Config
	snapshot := r.run.Counters.Snapshot()
	snapshot.Config = cfg
	snapshot.Health = r.Health()
	snapshot.Steps = r.steps.Snapshots()
	snapshot.BufferLimit = client.ComputeMemoryLimits(*cfg).Records
	for _, route := range r.steps.Routes() {
		snapshot.Routes = append(snapshot.Routes, status.Route{To: route.To, Matched: route.Counters.Load().Matched})
	}
	for _, settings := range cfg.AllDestinations() {
		if len(settings.GroupDestinations()) > 0 {
			continue
		}
		unstarted := status.Destination{
			Settings:  settings,
			Producers: make([]status.Producer, settings.InitialProducers()),
			Sizing:    status.PoolSizing{MaxSize: cfg.ComputeMaxProducers(settings)},
		}
		if group := cfg.FindDestinationGroup(settings.Name); group != nil {
			unstarted.Group = group.Name
		}
		snapshot.Destinations = append(snapshot.Destinations, unstarted)
	}
	if p := r.pipeline.Load(); p != nil {
		p.addGauges(&snapshot, time.Now())
	}
	return snapshot
}

func (p *pipeline) addGauges(snapshot *status.Snapshot, now time.Time) {
	snapshot.BufferedBytes = p.queue.Budget.Used()
	snapshot.BufferLimit = p.queue.BudgetLimit()
	snapshot.Forwarding = p.forwarder.Snapshot()
	snapshot.MetadataSync = p.metadataSync.Snapshot()
	for _, heartbeat := range p.sampleWorkers() {
		if heartbeat.Activity != "" {
			snapshot.WorkersInSteps++
		}
	}
	for targetIndex, target := range p.topology.SampleStatus(now) {
		for _, endpoint := range target.Endpoints {
			if endpoint.Group == "" {
				endpoint.Up = !p.watchdog.IsStalled(targetIndex)
				endpoint.Active = true
			}
			isSame := func(other status.Destination) bool { return other.Settings.Name == endpoint.Settings.Name }
			snapshot.Destinations[slices.IndexFunc(snapshot.Destinations, isSame)] = endpoint.Destination
		}
	}
	snapshot.Partitions = p.samplePartitions(now)
	if p.groupSync != nil {
		snapshot.GroupSync = p.groupSync.Snapshot(now)
	}
}

// samplePartitions returns the lags, sorted by partition. Each reader's list is already sorted.
func (p *pipeline) samplePartitions(now time.Time) []status.Partition {
	partitions := p.readers.Partitions()
	if p.run.Config.Source.Readers > 1 {
		slices.SortFunc(partitions, func(a, b *reader.Partition) int { return a.Partition.Compare(b.Partition) })
		isSame := func(a, b *reader.Partition) bool { return a.Partition == b.Partition }
		partitions = slices.CompactFunc(partitions, isSame) // two readers can have a partition that is moving
	}
	lags := make([]status.Partition, len(partitions))
	for index, partition := range partitions {
		lags[index] = partition.SampleLag(now)
	}
	return lags
}

// Health returns the liveness and readiness.
func (r *Relay) Health() status.Health {
	var refreshErr error
	var readers []*reader.Reader
	var pausedReasons []string
	if p := r.pipeline.Load(); p != nil {
		refreshErr = p.source.RefreshError.Err()
		readers = p.readers.Readers()
		pausedReasons = p.readers.DescribePauses()
	}
	result := r.watchdog.Health(refreshErr)
	result.PausedReasons = pausedReasons
	fenceErr := r.guard.FenceError()
	switch {
	case fenceErr != nil: // any other problem is a consequence of the failover, or irrelevant after it
		result = status.Health{IsFenced: true, NotReadyReason: fenceErr.Error()}
	case r.run.IsStopping():
		result.NotReadyReason = "it is stopping"
	case len(readers) == 0:
		result.NotReadyReason = "it is starting"
	case slices.ContainsFunc(readers, func(instance *reader.Reader) bool { return instance.JoinError.Err() != nil }):
		result.NotReadyReason = "it is joining its group"
	}
	return result
}

// Progress returns how many offsets the group has committed in a run under
// stop_at_end, and how many it had left at the start. Both are 0 until they are known.
func (r *Relay) Progress() (committedCount, totalCount int64) { return r.loadStopOffsets().Progress() }

// ReachedEnd reports whether a run under stop_at_end has relayed everything.
func (r *Relay) ReachedEnd() bool { return r.loadStopOffsets().IsReached() }

func (r *Relay) loadStopOffsets() *stopoffsets.Tracker {
	if p := r.pipeline.Load(); p != nil {
		return p.stopOffsets
	}
	return nil
}
