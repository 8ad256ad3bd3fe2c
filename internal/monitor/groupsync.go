package monitor

import (
	"cmp"
	"slices"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

type syncedGroupReport struct {
	Group      string            `json:"group"`
	State      status.GroupState `json:"state"`
	AgeSeconds float64           `json:"age_seconds"`
	Problem    string            `json:"problem,omitempty"`
}

func newSyncedGroupReports(groupSync status.GroupSync) (reports []syncedGroupReport) {
	for _, group := range groupSync.Groups {
		reports = append(reports, syncedGroupReport{group.Name, group.State, group.Age.Seconds(), group.Problem})
	}
	return reports
}

// selectOldestGroups sorts groups by descending age, and returns the first maxListedCount.
func selectOldestGroups(groups []syncedGroupReport) []syncedGroupReport {
	slices.SortStableFunc(groups, func(a, b syncedGroupReport) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	return takeFirst(groups, maxListedCount)
}

func (w metricWriter) writeGroupSyncMetrics(stats status.Snapshot) {
	if stats.Config == nil || !stats.Config.Sync.HasGroups() {
		return
	}
	w.writeGauge("group_sync_interval_seconds", stats.Config.Sync.Interval.Seconds(), "The value of sync.interval.")
	w.writeGauge("group_sync_failing", encodeBool(stats.GroupSync.Problem != ""),
		"1 while an error that is not specific to one consumer group fails the sync.")
	for _, group := range stats.GroupSync.Groups {
		w := w.withLabel("group", group.Name)
		w.writeGauge("group_sync_age_seconds", group.Age.Seconds(),
			"Time since the source offsets were read that a consumer group's destination offsets reflect.")
		w.withLabel("state", string(group.State)).writeGauge("group_sync_state", 1,
			"Always 1. The state is the outcome of a consumer group's latest sync.")
	}
}
