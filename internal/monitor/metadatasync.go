package monitor

import "github.com/kafkarelay/kafka-relay/relay/status"

func (w metricWriter) writeMetadataSyncMetrics(snapshot status.MetadataSync) {
	for destination, counts := range snapshot.DriftCounts {
		for topic, count := range counts {
			w.withLabel("destination", destination).withLabel("topic", topic).writeGauge("topic_config_drift",
				float64(count), "Configs in which a source topic's destination topic does not follow it.")
		}
	}
	for setting, isFailing := range map[string]bool{
		"topic_configs": snapshot.AreTopicConfigsFailing, "acls": snapshot.AreACLsFailing,
	} {
		w.withLabel("setting", setting).writeGauge("metadata_sync_failing", encodeBool(isFailing),
			"1 if the latest round of sync.topic_configs or sync.acls has failed.")
	}
}
