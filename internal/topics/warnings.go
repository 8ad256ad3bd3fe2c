package topics

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// listWarnings returns the differences that cannot be checked in advance, or that do not justify rejecting the topic.
func (p *topicPair) listWarnings() (warnings []string) {
	source := p.sourcePolicy
	destination := p.policy
	if !destination.isKnown {
		return []string{"cannot read the destination topic's configuration, so " + logevent.RetentionNotChecked}
	}
	if !source.isKnown && destination.hasRetentionLimit() {
		warnings = append(warnings, "cannot read the source topic's configuration; "+
			"if it is compacted, the destination's retention will delete its rows")
	}
	if destination.usesLogAppendTime {
		warnings = append(warnings,
			"the destination topic replaces timestamps; set its message.timestamp.type to CreateTime to keep them")
	}
	if destination.maxMessageBytes < source.maxMessageBytes {
		warnings = append(warnings, fmt.Sprintf(
			"the destination topic's max.message.bytes=%d is below the source's %d; a larger record is a bad record",
			destination.maxMessageBytes, source.maxMessageBytes))
	}
	if source.retentionBytes != unlimited && !destination.hasRetentionLimit() {
		warnings = append(warnings, "the source is bounded by retention.bytes and the destination topic is unbounded; "+
			"once the backlog is relayed, give it a retention limit")
	}
	if source.hasMaxCompactionLag && !destination.hasMaxCompactionLag {
		warnings = append(warnings,
			"the source erases replaced rows within its max.compaction.lag.ms, and the destination topic does not")
	}
	return warnings
}

// listCompactionWarnings returns a warning, with its cause, if the source is compacted and the destination is not.
func (d *DestinationTopics) listCompactionWarnings(pair *topicPair) []string {
	if !pair.sourcePolicy.isCompacted || pair.policy.isCompacted || !pair.policy.isKnown {
		return nil
	}
	duration := "indefinitely"
	if pair.policy.hasRetentionLimit() {
		duration = "until its retention deletes them"
	}
	cause := "its cleanup.policy is delete; set it to compact"
	reason := d.explainCompactionNotInherited(pair.destination, pair.source.Name)
	settings := d.resolveSettings(pair.source.Name)
	_, isOverridden := settings.NewTopics.Config[cleanupPolicyKey]
	_, isSetInEntry := settings.entry.Config[cleanupPolicyKey]
	if reason != "" {
		cause = "the relay does not create it with cleanup.policy=compact, because " + reason +
			"; set that if each destination key still identifies one row"
	} else if isOverridden {
		cause += ", also in " + settings.nameSetting(isSetInEntry, "config", d.settings.SettingKey("new_topics.config"))
	}
	return []string{"the source is compacted and the destination topic is not, so " + logevent.CompactionLost + " " +
		duration + ": " + cause}
}

func (d *DestinationTopics) logWarnings(pair *topicPair) {
	for _, warning := range pair.warnings {
		d.log.Warn(warning, zap.String("from", pair.source.Name), zap.String("to", pair.destination))
	}
}
