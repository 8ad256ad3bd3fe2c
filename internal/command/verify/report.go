package verify

import (
	"cmp"
	"slices"
	"sync"

	"github.com/kafkarelay/kafka-relay/internal/extsort"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// Kind is a type of difference between the expected and the actual records.
type Kind string

// The kinds, which docs/migration.md defines.
const (
	Missing    Kind = "missing"
	Repeated   Kind = "repeated"
	Reordered  Kind = "reordered"
	Altered    Kind = "altered"
	Unexpected Kind = "unexpected"
	Bad        Kind = "bad"
)

// Kinds returns all kinds in display order.
func Kinds() []Kind { return []Kind{Missing, Repeated, Reordered, Altered, Unexpected, Bad} }

// Report is the result of a run. It contains offsets, and no record data.
type Report struct {
	Source      int64 `json:"source_records"`
	Expected    int64 `json:"expected_records"` // outputs of the steps
	Destination int64 `json:"destination_records"`
	Matched     int64 `json:"matched"`
	// Outside and Foreign count the destination records that were not compared because they are from outside the range,
	// or from another source.
	Outside int64 `json:"outside_range"`
	Foreign int64 `json:"from_other_sources"`
	// Unexplained counts the records in Outside that have no source record at all, possibly because the source has
	// deleted it.
	Unexplained int64 `json:"without_original"`
	// Superseded counts, in compacted destination topics, the tombstones and the records that are not the last of their
	// key.
	Superseded int64 `json:"superseded"`
	// RelayLag is the lag of source.group, in offsets, relative to the end of the range.
	RelayLag int64 `json:"relay_behind"`
	// Looped counts the outputs that the relay filters out because their origin header names the destination.
	Looped int64 `json:"stamped_by_destination"`
	// Skipped counts the source records that skip_records lists, of which no copy is expected.
	Skipped int64 `json:"skipped_by_setting"`
	Coverage

	Differences map[Kind]int64            `json:"differences"`
	Topics      map[string]map[Kind]int64 `json:"differences_by_topic"` // by destination topic
	Examples    []Example                 `json:"examples"`
	Notes       []string                  `json:"notes"`
}

// Example is one difference.
type Example struct {
	Kind        Kind            `json:"kind"`
	Source      *RecordLocation `json:"source,omitempty"`
	Destination *RecordLocation `json:"destination,omitempty"`
	Reason      string          `json:"reason,omitempty"`
}

// RecordLocation is the topic, partition and offset of a record.
type RecordLocation struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (e Example) compare(other Example) int {
	a := cmp.Or(e.Source, e.Destination)
	b := cmp.Or(other.Source, other.Destination)
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Offset, b.Offset))
}

// maxExamples is the number of examples that are kept per kind: the first by topic, partition and offset.
const maxExamples = 10

// reportBuilder accumulates a Report. Its mutex is needed only during scans.
type reportBuilder struct {
	mutex sync.Mutex
	Report
	examples               map[Kind][]Example
	inputCounts, badCounts map[string]int64 // by source topic
}

func newReportBuilder() reportBuilder {
	return reportBuilder{
		Report:   Report{Differences: make(map[Kind]int64), Topics: make(map[string]map[Kind]int64)},
		examples: make(map[Kind][]Example), inputCounts: make(map[string]int64), badCounts: make(map[string]int64),
	}
}

func (b *reportBuilder) countSourceBatch(
	partition kafka.TopicPartition, inputCount, outputCount, loopedCount int64, failures []record.Failure,
) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.Source += inputCount
	b.Expected += outputCount
	b.Looped += loopedCount
	b.inputCounts[partition.Topic] += inputCount
	b.badCounts[partition.Topic] += int64(len(failures))
	for _, failure := range failures {
		location := &RecordLocation{partition.Topic, partition.Partition, failure.Offset}
		b.addExample(Example{Kind: Bad, Source: location, Reason: failure.Error()})
	}
}

func (b *reportBuilder) countSkipped() {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.Source++
	b.Skipped++
}

func (b *reportBuilder) countDestinationBatch(recordCount, foreignCount, outsideCount int64) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.Destination += recordCount
	b.Foreign += foreignCount
	b.Outside += outsideCount
}

func (b *reportBuilder) addExample(example Example) {
	b.Differences[example.Kind]++
	kept := b.examples[example.Kind]
	index, _ := slices.BinarySearchFunc(kept, example, Example.compare)
	if index < maxExamples {
		b.examples[example.Kind] = slices.Insert(kept[:min(len(kept), maxExamples-1)], index, example)
	}
}

// addDifference counts one difference. source or destination is nil if that cluster has no record.
func (v *verifier) addDifference(kind Kind, source, destination *extsort.Row) {
	locateRow := func(row *extsort.Row) *RecordLocation {
		if row == nil {
			return nil
		}
		ref := v.partitionTable.lookUp(*row)
		return &RecordLocation{ref.Topic, ref.Partition, int64(row[positionWord] >> outputIndexBits)}
	}
	v.report.addExample(Example{Kind: kind, Source: locateRow(source), Destination: locateRow(destination)})
	topic := v.partitionTable.lookUp(*cmp.Or(source, destination)).target.name
	if v.report.Topics[topic] == nil {
		v.report.Topics[topic] = make(map[Kind]int64)
	}
	v.report.Topics[topic][kind]++
}

func (b *reportBuilder) build() Report {
	for _, kind := range Kinds() {
		b.Differences[kind] += 0 // --json lists every kind
		b.Examples = append(b.Examples, b.examples[kind]...)
	}
	return b.Report
}

// HasDifferences reports whether the report has a difference that fails the verification.
func (r *Report) HasDifferences(allowDuplicates, allowBadRecords bool) bool {
	isAllowed := map[Kind]bool{Repeated: allowDuplicates, Bad: allowBadRecords}
	return slices.ContainsFunc(Kinds(), func(kind Kind) bool { return r.Differences[kind] > 0 && !isAllowed[kind] })
}
