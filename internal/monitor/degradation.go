package monitor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

// addDegradation prepends any degradation and any pause to the advice of banner. samples is the whole history.
func addDegradation(banner bottleneck, stats status.Snapshot, samples window) bottleneck {
	if banner.Stage == stageStuck || banner.Stage == stageOutage || stats.Health.NotReadyReason != "" {
		return banner
	}
	var sentences []string
	for _, destination := range stats.Destinations {
		if destination.Group != "" && !destination.Up {
			sentences = append(sentences,
				fmt.Sprintf("Destination %s of group %s is down.", destination.Settings.Name, destination.Group))
		}
	}
	sentence := cmp.Or(describeFailingTopic(stats), describeRecentFailures(samples))
	if sentence != "" {
		sentences = append(sentences, sentence)
	}
	if stats.Reload.State == status.ReloadFailed {
		sentences = append(sentences, "The latest reload has failed, so the previous settings are still running.")
	}
	newStage := stageDegraded
	if len(sentences) == 0 {
		newStage = stagePaused
	}
	sentences = append(sentences, describePauses(stats)...)
	if len(sentences) == 0 {
		return banner
	}
	if banner.Stage != stageNone {
		sentences = append(sentences, banner.Advice)
	}
	return bottleneck{newStage, strings.Join(sentences, " ")}
}

// describeFailingTopic describes a topic, of any size, that has no relayed records and mostly bad ones, or returns "".
func describeFailingTopic(stats status.Snapshot) string {
	for _, topic := range slices.Sorted(maps.Keys(stats.Topics)) {
		counts := stats.Topics[topic]
		if counts.Relayed.Records > 0 || countBadRecords(counts) <= counts.Filtered.Records {
			continue
		}
		byStep := sumByStep(stats.BadRecords, func(name string) bool { return name == topic })
		return fmt.Sprintf(
			"No record of topic %s has been relayed, and %d were bad, most of them at %s: see the recent errors.",
			topic, countBadRecords(counts), findMostFailingStep(byStep, nil))
	}
	return ""
}

// describeRecentFailures describes a high rate of bad records, or returns "". For a slow source it extends the window
// to minRecordCount records, so that the banner does not change with each record.
func describeRecentFailures(samples window) string {
	const minRecordCount = 100
	const minPercent = 1
	last := samples[len(samples)-1]
	index := max(len(samples)-rateSampleCount, 0)
	for index > 0 && last.completedCount-samples[index].completedCount < minRecordCount {
		index--
	}
	first := samples[index]
	badCount := last.badCount - first.badCount
	completedCount := last.completedCount - first.completedCount
	if badCount == 0 || 100*badCount < minPercent*completedCount {
		return ""
	}
	return fmt.Sprintf("%d of the last %d records were bad, most of them at %s: see the recent errors.",
		badCount, completedCount, findMostFailingStep(last.badCountByStep, first.badCountByStep))
}

// countBadRecords omits the records that skip_records lists, which the operator has dealt with.
func countBadRecords(counts status.Counts) int64 {
	return counts.Skipped.Records - counts.SkippedBySetting + counts.DeadLettered.Records
}

func sumByStep(counts map[status.FailureOrigin]int64, includesTopic func(string) bool) map[string]int64 {
	byStep := make(map[string]int64)
	for origin, count := range counts {
		if includesTopic(origin.Topic) {
			byStep[origin.Step] += count
		}
	}
	return byStep
}

// findMostFailingStep returns the step whose count exceeds its baseline by the most.
func findMostFailingStep(counts, baseline map[string]int64) string {
	if len(counts) == 0 {
		return "a step" // the topic exceeds the counters' cardinality limit
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(counts)), func(a, b string) int {
		return cmp.Compare(counts[a]-baseline[a], counts[b]-baseline[b])
	})
}
