package kafka

// OffsetKind is what a partition's log holds at one offset.
type OffsetKind int

// The values of OffsetKind.
const (
	OffsetUnknown OffsetKind = iota
	// OffsetVacant has no record, as after compaction.
	OffsetVacant
	OffsetMarker
	// OffsetTransactional has a record of a transaction, which may be committed, aborted or open.
	OffsetTransactional
	OffsetNonTransactional
)
