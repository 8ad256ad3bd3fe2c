package status

import (
	"cmp"
	"maps"
	"slices"
)

// ReencodeReason is why records are decoded and encoded again, instead of being forwarded in their source batch.
// It is a metric label.
type ReencodeReason string

// These reasons apply to all records of a topic.
const (
	ReasonClient       ReencodeReason = "client"
	ReasonFiles        ReencodeReason = "files"
	ReasonSteps        ReencodeReason = "steps"
	ReasonRoutes       ReencodeReason = "routes"
	ReasonSink         ReencodeReason = "sink"
	ReasonPartitioning ReencodeReason = "partitioning"
	ReasonNewTopic     ReencodeReason = "new_topic"
	ReasonOriginHeader ReencodeReason = "origin_header"
	ReasonRejection    ReencodeReason = "rejection"
)

// These reasons apply to single batches.
const (
	ReasonSmallBatch   ReencodeReason = "small_batch"
	ReasonLargeBatch   ReencodeReason = "large_batch"
	ReasonCompression  ReencodeReason = "compression"
	ReasonFormat       ReencodeReason = "format"
	ReasonPartialBatch ReencodeReason = "partial_batch"
	ReasonRateLimit    ReencodeReason = "rate_limit"
	ReasonSlowLink     ReencodeReason = "slow_link"
)

// Describe returns a sentence for users, and one on what they can change, which is empty if nothing would help.
func (r ReencodeReason) Describe() (description, advice string) {
	texts := map[ReencodeReason][2]string{
		ReasonClient: {
			"The confluent client decodes every record.",
			"Set client to auto, and remove any raw librdkafka properties.",
		},
		ReasonFiles: {"The source is files, which have no batches."},
		ReasonSteps: {"Steps, two_way or schema id translation read the records."},
		ReasonRoutes: {
			"A route's condition reads more than the topic name, no route delivers the topic, " +
				"or one of its several destination topics is compacted.",
		},
		ReasonSink: {"The records go to a file or custom destination."},
		ReasonPartitioning: {
			"Records are hashed or spread, so those of a batch go to different partitions.",
			"Set destination.partitioning to preserve, if keys may move to other partitions.",
		},
		ReasonNewTopic:     {"Forwarding begins only once the destination topic and its partitions are ready."},
		ReasonOriginHeader: {"The records have relay.origin headers, which must be checked for loops."},
		ReasonRejection: {
			"The destination rejected a batch, which suspends forwarding for ten minutes.",
			"Look for bad records in the log and in the dead-letter topic.",
		},
		ReasonSmallBatch: {
			"The source batches are smaller than 4 KiB, so they are merged.",
			"Raise linger.ms and batch.size in the producers that write the source topic.",
		},
		ReasonLargeBatch: {
			"The source batches are too large to be written whole.",
			"Raise destination.batch_size, the destination topic's max.message.bytes or memory_limit.",
		},
		ReasonCompression: {
			"The source batches are uncompressed, or their codec differs from destination.compression.",
			"Set compression.type in the source topic's producers, and leave destination.compression at auto.",
		},
		ReasonFormat: {
			"The source batches have offset gaps from compaction, LogAppendTime or an old message format.",
		},
		ReasonPartialBatch: {"A start or stop offset, or an entry of skip_records, is inside a batch."},
		ReasonRateLimit: {
			"rate_limit allows less than one source batch at a time.",
			"Raise rate_limit.",
		},
		ReasonSlowLink: {"Batches are merged or split, because the destination link is slow or not measured yet."},
	}[r]
	return texts[0], texts[1]
}

// Forwarding is how the records of one source topic are written.
type Forwarding struct {
	// Reason is empty if the topic is eligible: its batches are forwarded where possible.
	Reason ReencodeReason
	// Reencoded counts records by reason. It is empty if the settings alone rule forwarding out.
	Reencoded map[ReencodeReason]int64
}

// CountReencoded returns Reencoded, or all readCount records under Reason if the settings alone rule forwarding out.
func (f Forwarding) CountReencoded(readCount int64) map[ReencodeReason]int64 {
	staticReasons := []ReencodeReason{ReasonClient, ReasonFiles, ReasonSteps, ReasonRoutes, ReasonSink}
	if len(f.Reencoded) == 0 && slices.Contains(staticReasons, f.Reason) {
		return map[ReencodeReason]int64{f.Reason: readCount}
	}
	return f.Reencoded
}

// FindMainReason returns Reason, or for an eligible topic the reason with the most records, if there is one.
func (f Forwarding) FindMainReason() (mainReason ReencodeReason) {
	for _, reason := range slices.Sorted(maps.Keys(f.Reencoded)) {
		if f.Reencoded[reason] > f.Reencoded[mainReason] {
			mainReason = reason
		}
	}
	return cmp.Or(f.Reason, mainReason)
}
