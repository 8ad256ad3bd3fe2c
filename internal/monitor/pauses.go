package monitor

import (
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func isPausedFor(partition status.Partition, reason status.PauseReason) bool {
	return partition.Pause != nil && partition.Pause.Reason == reason
}

// formatPaused lists the partitions that are paused for reason, or returns "".
func formatPaused(stats status.Snapshot, reason status.PauseReason) string {
	var names []kafka.TopicPartition
	for _, partition := range stats.Partitions {
		if isPausedFor(partition, reason) {
			names = append(names, partition.TopicPartition)
		}
	}
	return kafka.FormatPartitions(names)
}

// describePauses returns a sentence for each reason for which partitions are paused.
func describePauses(stats status.Snapshot) (sentences []string) {
	counts := make(map[status.PauseReason]int)
	for _, partition := range stats.Partitions {
		if partition.Pause != nil {
			counts[partition.Pause.Reason]++
		}
	}
	describe := func(reason status.PauseReason, cause string) {
		verb := "are"
		if counts[reason] == 1 {
			verb = "is"
		}
		if counts[reason] > 0 {
			sentences = append(sentences,
				fmt.Sprintf("%d of %d partitions %s paused %s.", counts[reason], len(stats.Partitions), verb, cause))
		}
	}
	describe(status.PausedAtBadRecord, "at a bad record")
	describe(status.PausedBySetting, "by the topics setting")
	return sentences
}
