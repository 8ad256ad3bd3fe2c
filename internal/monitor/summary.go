package monitor

import (
	"cmp"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

// summary is the response of /summary, which only the status page reads. It is a report whose size does not grow with
// the number of topics and partitions.
type summary struct {
	report
	Totals lagTotals `json:"totals"`
	// Topics are those that match the filter, of which there are MatchCount.
	Topics     []topicLag `json:"topics"`
	MatchCount int        `json:"match_count"`
	// BadRecords are the partitions that are paused at a bad record, of which there are BadRecordCount.
	BadRecords     []partitionReport `json:"bad_records"`
	BadRecordCount int               `json:"bad_record_count"`
	// PausedBySetting lists the partitions of the topics with paused: true.
	PausedBySetting string `json:"paused_by_setting"`
	// ForwardingCount is the number of topics from which Sources.Forwarding is selected.
	ForwardingCount int `json:"forwarding_count"`
	// SyncedGroupCount is the number of groups from which SyncedGroups has those with the highest sync age.
	SyncedGroupCount int `json:"synced_group_count"`
}

func (m *Monitor) buildSummary(topicFilter string) summary {
	stats := m.source.Stats()
	s := summary{BadRecords: []partitionReport{}, ForwardingCount: len(stats.Forwarding)}
	stats.Forwarding = selectBusiestTopics(stats)
	s.report = m.newReport(stats)
	s.SyncedGroupCount = len(s.SyncedGroups)
	s.SyncedGroups = selectOldestGroups(s.SyncedGroups)
	s.Sources.Topics = nil
	s.Sources.Partitions = nil
	s.Topics, s.MatchCount = groupLagByTopic(stats.Partitions, topicFilter)
	s.PausedBySetting = formatPaused(stats, status.PausedBySetting)
	for _, partition := range stats.Partitions {
		s.Totals.add(partition)
		if isPausedFor(partition, status.PausedAtBadRecord) {
			s.BadRecords = append(s.BadRecords, newPartitionReport(partition))
		}
	}
	s.BadRecordCount = len(s.BadRecords)
	s.BadRecords = takeFirst(s.BadRecords, maxListedCount)
	return s
}

// selectBusiestTopics returns the part of stats.Forwarding for the maxListedCount topics with the most records.
func selectBusiestTopics(stats status.Snapshot) map[string]status.Forwarding {
	topics := slices.SortedFunc(maps.Keys(stats.Forwarding), func(a, b string) int {
		return cmp.Or(cmp.Compare(stats.Topics[b].Read.Records, stats.Topics[a].Read.Records), cmp.Compare(a, b))
	})
	selected := make(map[string]status.Forwarding)
	for _, topic := range takeFirst(topics, maxListedCount) {
		selected[topic] = stats.Forwarding[topic]
	}
	return selected
}
