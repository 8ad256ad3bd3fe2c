package status

import "github.com/kafkarelay/kafka-relay/transform"

// RecordTotals is a record count and the total size of those records' keys, values and headers.
type RecordTotals struct {
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"`
}

// Add adds other to t.
func (t *RecordTotals) Add(other RecordTotals) {
	t.Records += other.Records
	t.Bytes += other.Bytes
}

// Subtract subtracts other from t.
func (t *RecordTotals) Subtract(other RecordTotals) {
	t.Add(RecordTotals{Records: -other.Records, Bytes: -other.Bytes})
}

// AddRecord adds one record and its size to t.
func (t *RecordTotals) AddRecord(record *transform.Record) {
	t.Add(RecordTotals{Records: 1, Bytes: int64(record.Size())})
}

// Counts holds record totals by outcome. Every record read is either in flight or has exactly one of five outcomes.
type Counts struct {
	Read RecordTotals `json:"read"`

	Relayed      RecordTotals `json:"relayed"` // all of the record's outputs were acknowledged
	Filtered     RecordTotals `json:"filtered"`
	DeadLettered RecordTotals `json:"dead_lettered"`
	Skipped      RecordTotals `json:"skipped"`
	Abandoned    RecordTotals `json:"abandoned"` // discarded at a shutdown, rebalance or abort, and read again

	// SkippedBySetting is the number of records in Skipped that skip_records lists. They are not in Failed.
	SkippedBySetting int64 `json:"-"`
	// Failed counts bad records: dead-lettered, skipped, or the cause of a stop or a pause.
	Failed RecordTotals `json:"failed"`
	// Acknowledged counts output records. Steps may produce more or fewer of them than were read.
	Acknowledged RecordTotals `json:"acknowledged"`
	// Forwarded is the part of Acknowledged that was written in its source batch, without being decoded.
	Forwarded RecordTotals `json:"forwarded"`
}

// InFlight returns the totals of the records that have been read and have no outcome yet.
func (c *Counts) InFlight() RecordTotals {
	inFlight := c.Read
	for _, outcome := range []RecordTotals{c.Relayed, c.Filtered, c.DeadLettered, c.Skipped, c.Abandoned} {
		inFlight.Subtract(outcome)
	}
	return inFlight
}

// Add adds each total of other to c.
func (c *Counts) Add(other Counts) {
	c.Read.Add(other.Read)
	c.Relayed.Add(other.Relayed)
	c.Filtered.Add(other.Filtered)
	c.DeadLettered.Add(other.DeadLettered)
	c.Skipped.Add(other.Skipped)
	c.Abandoned.Add(other.Abandoned)
	c.SkippedBySetting += other.SkippedBySetting
	c.Failed.Add(other.Failed)
	c.Acknowledged.Add(other.Acknowledged)
	c.Forwarded.Add(other.Forwarded)
}
