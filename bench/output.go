package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/partitioner"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// orderingKey identifies a sequence of records whose order must be preserved.
type orderingKey struct {
	partition int32
	dist      string
}

// expectedOutput holds the checksums of the outputs of one cycle. Each output has two valid checksums: with a renamed
// field in its original position, as the relay writes it, and with that field moved to the end.
type expectedOutput map[orderingKey][][2]uint32

func (w workload) getOrderingKey(record *kgo.Record) orderingKey {
	if len(w.distValues) == 0 || len(record.Headers) == 0 {
		return orderingKey{partition: record.Partition}
	}
	return orderingKey{record.Partition, string(record.Headers[0].Value)}
}

func (in *input) addExpectedOutput(output kgo.Record) {
	output.Partition = partitioner.PartitionForKey(output.Key, 0, in.outputPartitionCount)
	key := in.getOrderingKey(&output)
	checksum := computeChecksum(&output)
	output.Value = moveRenamedFieldToEnd(output.Value)
	in.expected[key] = append(in.expected[key], [2]uint32{checksum, computeChecksum(&output)})
	if in.translatedSchemaID != 0 {
		output.Value = append(schema.AppendID(nil, in.translatedSchemaID), output.Value[schema.PrefixLength:]...)
		checksum = computeChecksum(&output)
		in.expectedTranslated[key] = append(in.expectedTranslated[key], [2]uint32{checksum, checksum})
	}
}

// moveRenamedFieldToEnd moves the ua field of a masked JSON event to just before its last field, dc.
func moveRenamedFieldToEnd(value []byte) []byte {
	const field = `,"ua":"`
	const suffix = `,"dc":"eu"}`
	before, rest, found := bytes.Cut(value, []byte(field))
	if !found {
		return value
	}
	agent, after, _ := bytes.Cut(rest, []byte(`"`))
	return fmt.Appendf(nil, `%s%s%s%s"%s`, before, bytes.TrimSuffix(after, []byte(suffix)), field, agent, suffix)
}

func computeChecksum(record *kgo.Record) uint32 {
	checksum := uint32(record.Timestamp.UnixMilli())
	addField := func(field []byte) { checksum = crc32.Update(checksum+uint32(len(field)), crc32.IEEETable, field) }
	addField(record.Key)
	addField(record.Value)
	for _, header := range record.Headers {
		addField([]byte(header.Key))
		addField(header.Value)
	}
	return checksum
}

// outputEdits are the changes that a relay's settings make to the output of a workload.
type outputEdits struct {
	translatesSchemaIDs bool
	addsOrigin          bool
}

// verifyOrdered checks that, for each orderingKey, the output of r is a prefix of the repeated cycle, with edits.
func (in *input) verifyOrdered(ctx context.Context, r *run, edits outputEdits) (recordCount int, err error) {
	expected := in.expected
	if edits.translatesSchemaIDs {
		expected = in.expectedTranslated
	}
	countByKey := make(map[orderingKey]int)
	mismatchCount := 0
	err = r.destination.ConsumeRecords(ctx, r.outputTopic, func(record *kgo.Record) {
		key := in.getOrderingKey(record)
		index := countByKey[key]
		isOriginValid := !edits.addsOrigin || in.cutOriginHeader(record, index)
		validChecksums := expected[key][index%len(expected[key])]
		if !isOriginValid || !slices.Contains(validChecksums[:], computeChecksum(record)) {
			mismatchCount++
		}
		countByKey[key]++
		recordCount++
	})
	if err == nil && (mismatchCount > 0 || recordCount == 0) {
		err = fmt.Errorf("%d of the %d output records are incorrect or out of order", mismatchCount, recordCount)
	}
	return recordCount, err
}

// cutOriginHeader removes the last header of record, and reports whether it is the origin header of sourceOffset.
func (w workload) cutOriginHeader(record *kgo.Record, sourceOffset int) bool {
	if len(record.Headers) == 0 {
		return false
	}
	header := record.Headers[len(record.Headers)-1]
	record.Headers = record.Headers[:len(record.Headers)-1]
	expected := fmt.Sprintf("%s/%s/%d/%d", sourceName, w.name, record.Partition, sourceOffset)
	return header.Key == "relay.origin" && string(header.Value) == expected
}

// verifyUnordered checks that the single-partition output of r is a prefix of the expected records, in any order.
func (in *input) verifyUnordered(ctx context.Context, r *run) error {
	surplusByChecksum := make(map[uint32]int)
	totalCount := 0
	err := r.destination.ConsumeRecords(ctx, r.outputTopic, func(record *kgo.Record) {
		surplusByChecksum[computeChecksum(record)]++
		totalCount++
	})
	if err != nil {
		return err
	}
	// The relay was killed with up to maxInFlight records in flight, any subset of which may have been appended.
	const maxInFlight = 100_000
	cycle := in.expected[orderingKey{}]
	for i := range totalCount + maxInFlight {
		checksum := cycle[i%len(cycle)][0]
		surplusByChecksum[checksum]--
		if surplusByChecksum[checksum] < 0 && i < totalCount-maxInFlight {
			return errors.New("a record is missing from the output")
		}
	}
	for _, surplus := range surplusByChecksum {
		if surplus > 0 {
			return errors.New("the output has an incorrect or duplicate record")
		}
	}
	return nil
}
