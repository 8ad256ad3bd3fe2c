package verify

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/extsort"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
)

// rowWriter adds one reader's rows to a rowSet. compacted and keys are nil outside the selected range.
type rowWriter struct{ records, compacted, keys *extsort.Writer }

func (w rowWriter) add(to *target, record *transform.Record, partition int32, row extsort.Row) {
	if to.checksLastRecords && w.keys != nil {
		w.keys.Add(to.newKeyRow(record, partition, row))
	}
	if to.IsCompacted && w.compacted != nil {
		w.compacted.Add(moveContentLast(row))
	} else {
		w.records.Add(row)
	}
}

// scanClusters scans the source and the default destination topics concurrently, and then the topics that steps set.
func (v *verifier) scanClusters(ctx context.Context, expected, actual *rowSet) error {
	if err := v.targets.add(ctx, v.ListDefaultTopics()...); err != nil {
		return err
	}
	v.selectLastRecordChecks()
	defaultTargets := maps.Clone(v.targets.byName)
	// Interning in partition order makes compactRows deterministic: of a key's partitions, the highest counts as last.
	for _, partition := range v.Partitions {
		if to := v.targets.byName[v.TopicPlans[partition.Topic].Topic]; to != nil {
			v.partitionTable.intern(partitionRef{partition, to, selectedRange})
		}
	}
	for _, to := range defaultTargets {
		for _, partition := range to.ListPartitions() {
			v.partitionTable.intern(partitionRef{partition, to, destinationRange})
		}
	}
	scans, scanCtx := errgroup.WithContext(ctx)
	scans.Go(func() error {
		return v.scanSource(scanCtx, v.sourceRange.From, v.sourceRange.Until, selectedRange, expected)
	})
	scans.Go(func() error { return v.scanDestination(scanCtx, defaultTargets, actual) })
	if err := scans.Wait(); err != nil {
		return err
	}
	dynamicTargets := maps.Clone(v.targets.byName)
	for name := range defaultTargets {
		delete(dynamicTargets, name)
	}
	return v.scanDestination(ctx, dynamicTargets, actual)
}

// runReaders distributes the non-empty ranges round-robin, largest first, over up to readerCount calls of runReader.
func (v *verifier) runReaders(
	ctx context.Context, starts, ends kafka.Offsets, runReader func(ctx context.Context, starts kafka.Offsets) error,
) error {
	countOffsets := func(p kafka.TopicPartition) int64 { return ends[p] - starts[p] }
	partitions := slices.SortedFunc(maps.Keys(starts), func(a, b kafka.TopicPartition) int {
		return cmp.Compare(countOffsets(b), countOffsets(a))
	})
	partitions = slices.DeleteFunc(partitions, func(p kafka.TopicPartition) bool { return countOffsets(p) <= 0 })
	readers, ctx := errgroup.WithContext(ctx)
	for readerIndex := range min(v.readerCount, len(partitions)) {
		assigned := make(kafka.Offsets)
		for i := readerIndex; i < len(partitions); i += v.readerCount {
			assigned[partitions[i]] = starts[partitions[i]]
		}
		readers.Go(func() error { return runReader(ctx, assigned) })
	}
	return readers.Wait()
}

// scanRows runs one reader, on which addRows converts each batch to rows.
func (v *verifier) scanRows(
	ctx context.Context, connection config.Connection, starts, ends kafka.Offsets, kind rangeKind, rows *rowSet,
	addRows func(*record.Batch, rowWriter) error,
) error {
	totalReaders := 2 * v.readerCount // on both clusters
	writer := rowWriter{records: rows.records.NewWriter(v.bufferBytes(totalReaders))}
	defer writer.records.Close()
	if kind == selectedRange || kind == destinationRange {
		writer.compacted = rows.compacted.NewWriter(v.bufferBytes(totalReaders))
		defer writer.compacted.Close()
		writer.keys = rows.keys.NewWriter(v.bufferBytes(2 * totalReaders))
		defer writer.keys.Close()
	}
	return v.ScanRange(ctx, v.NewScanConfig(connection, totalReaders), starts, ends, func(batch *record.Batch) error {
		return cmp.Or(addRows(batch, writer), rows.records.Err(), rows.compacted.Err(), rows.keys.Err())
	})
}

// scanSource adds a row for each record that the steps output for the destination.
func (v *verifier) scanSource(ctx context.Context, starts, ends kafka.Offsets, kind rangeKind, rows *rowSet) error {
	skipOffsets := v.Config.SkipRecords.IndexOffsets()
	return v.runReaders(ctx, starts, ends, func(ctx context.Context, starts kafka.Offsets) error {
		chain, err := v.Plan.Build()
		if err != nil {
			return err
		}
		addRows := func(batch *record.Batch, writer rowWriter) error {
			batch.SetCluster(v.SourceName)
			batch.RemoveInputs(skipOffsets[kafka.GetPartition(batch)], func(int64, int) {
				if kind == selectedRange {
					v.report.countSkipped()
				}
			})
			if err := chain.Apply(ctx, batch); err != nil {
				return err
			}
			return v.addExpectedRows(ctx, batch, kind, writer)
		}
		err = v.scanRows(ctx, v.Config.Source.Connection, starts, ends, kind, rows, addRows)
		return errors.Join(err, chain.Close())
	})
}

// addExpectedRows takes a batch to which the steps have been applied.
func (v *verifier) addExpectedRows(ctx context.Context, batch *record.Batch, kind rangeKind, writer rowWriter) error {
	loopedCount, err := v.loopFilter.Apply(ctx, batch)
	if err != nil {
		return err
	}
	ref := partitionRef{TopicPartition: kafka.GetPartition(batch), rangeKind: kind}
	defaultTopic := v.TopicPlans[ref.Topic].DefaultTopic
	routes := v.Plan.Routes()
	failures := slices.Clone(batch.Failures())
	var refIndex, nextPosition uint64
	var outputCount int64
	for _, output := range batch.Outputs() {
		routeNumber := batch.RouteNumber(output)
		if routeNumber > 0 && routes[routeNumber-1].To != v.To.Name {
			continue
		}
		offset := batch.InputOffset(output)
		topic := cmp.Or(output.Topic, defaultTopic)
		if ref.target == nil || ref.target.name != topic {
			if ref.target, err = v.targets.findOrAdd(ctx, topic); err != nil {
				return err
			}
			if ref.target == nil {
				const reason = "a step chose a topic that cannot be used"
				failures = append(failures, record.Failure{Offset: offset, Step: v.To.Side.String(), Reason: reason})
				continue
			}
			refIndex = v.partitionTable.intern(ref)
		}
		row := ref.target.hashRecord(output, ref.target.computePartition(output, ref.Partition))
		row[partitionWord] = refIndex
		row[positionWord] = max(uint64(offset)<<outputIndexBits, nextPosition)
		nextPosition = row[positionWord] + 1
		outputCount++
		writer.add(ref.target, output, ref.Partition, row)
	}
	if kind == selectedRange {
		inputCount, _ := batch.InputTotals()
		v.report.countSourceBatch(ref.TopicPartition, int64(inputCount), outputCount, loopedCount, failures)
	}
	return nil
}

// scanDestination adds the rows of targets, which is keyed by topic name.
func (v *verifier) scanDestination(ctx context.Context, targets map[string]*target, rows *rowSet) error {
	var partitions []kafka.TopicPartition
	for _, target := range targets {
		partitions = append(partitions, target.ListPartitions()...)
	}
	logStarts, ends, err := v.ListDestinationBounds(ctx, partitions)
	if err != nil {
		return err
	}
	addRows := func(batch *record.Batch, writer rowWriter) error {
		partition := kafka.GetPartition(batch)
		v.addActualRows(batch, partitionRef{partition, targets[partition.Topic], destinationRange}, writer)
		return nil
	}
	return v.runReaders(ctx, logStarts, ends, func(ctx context.Context, starts kafka.Offsets) error {
		return v.scanRows(ctx, v.To.Connection, starts, ends, destinationRange, rows, addRows)
	})
}

// addActualRows adds a row for each record that may be a copy from the selected range. In a compacted topic it adds
// the other records too, because each may have replaced such a copy, or have survived its deletion.
func (v *verifier) addActualRows(batch *record.Batch, ref partitionRef, writer rowWriter) {
	to := ref.target
	refIndex := v.partitionTable.intern(ref)
	records := batch.Inputs()
	var foreignCount, outsideCount int64
	var classifier originClassifier
	for i := range records {
		class := originInRange
		if to.nondeterminism.StampsOrigin {
			class = classifier.classify(v, &records[i])
		}
		isSkipped := class != originInRange && !to.IsCompacted
		if class == originForeign {
			foreignCount++
		} else if isSkipped || class == originBeforeRange && records[i].Value != nil {
			outsideCount++
		}
		if isSkipped {
			continue
		}
		row := to.hashRecord(&records[i], ref.Partition)
		if class == originForeign {
			row[contentWord] = foreignValue
		} else if class == originBeforeRange && hasValue(&row) {
			row[contentWord] = earlierValue
		}
		row[partitionWord] = refIndex
		row[positionWord] = uint64(batch.InputOffset(&records[i])) << outputIndexBits
		writer.add(to, &records[i], ref.Partition, row)
	}
	v.report.countDestinationBatch(int64(len(records)), foreignCount, outsideCount)
}

// originClass is where a destination record came from, according to its origin header.
type originClass uint8

const (
	originInRange originClass = iota // or unknown
	originForeign                    // another cluster, or a topic that is not selected
	originBeforeRange
	originAfterRange
)

// originClassifier caches the range of the last source partition, because consecutive records usually share one.
type originClassifier struct {
	partition   kafka.TopicPartition
	isSelected  bool
	from, until int64
}

func (c *originClassifier) classify(v *verifier, record *transform.Record) originClass {
	stamp, found := origin.FromRecord(record)
	if !found {
		return originInRange
	}
	if string(stamp.Topic) != c.partition.Topic || stamp.Partition != c.partition.Partition {
		c.partition = kafka.TopicPartition{Topic: string(stamp.Topic), Partition: stamp.Partition}
		_, c.isSelected = v.TopicPlans[c.partition.Topic]
		c.from = v.sourceRange.From[c.partition]
		c.until = v.sourceRange.Until[c.partition]
	}
	switch {
	case string(stamp.Cluster) != v.SourceName || !c.isSelected:
		return originForeign
	case stamp.Offset < c.from:
		return originBeforeRange
	case stamp.Offset >= c.until:
		return originAfterRange
	}
	return originInRange
}
