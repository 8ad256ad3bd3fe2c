package recordbatch_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

func buildTwoRecordBatch(baseOffset int64) []byte {
	return buildDenseBatch(baseOffset, []kmsg.Record{{Value: []byte("a")}, {Value: []byte("b")}}, noCompression())
}

// assertStopsAtSecondEntry takes data that begins with a valid batch of the offsets 10 and 11.
func assertStopsAtSecondEntry(t *testing.T, data []byte) {
	t.Helper()
	scanner := recordbatch.NewScanner(data, nil, 10, -1)
	first, found, err := scanner.Next()
	if !found {
		t.Fatalf("the first batch of %x was not found: %v", data, err)
	}
	scanner.Advance(&first)
	for range 2 { // a second call must not skip the corrupt entry
		_, found, err = scanner.Next()
		if found || err == nil || scanner.NextOffset != 12 {
			t.Fatalf("found %t, error %v, NextOffset %d in %x; expected false, an error and 12",
				found, err, scanner.NextOffset, data)
		}
	}
}

func TestScannerStopsAtAnyFlippedBit(t *testing.T) {
	for _, entry := range [][]byte{
		buildTwoRecordBatch(12),
		buildLegacyMessage(kmsg.MessageV1{Offset: 12, Magic: 0, Value: []byte("a")}),
		buildLegacyMessage(kmsg.MessageV1{Offset: 12, Magic: 1, Value: []byte("a")}),
	} {
		following := buildTwoRecordBatch(recordbatch.MeasureExtent(entry).NextOffset)
		for bit := range 8 * len(entry) {
			index := bit / 8
			corrupt := bytes.Clone(entry)
			corrupt[index] ^= 1 << (bit % 8)
			isLeaderEpoch := entry[magicIndex] == 2 && index >= lengthEnd && index < magicIndex
			looksPartial := int(
				int32(binary.BigEndian.Uint32(corrupt[lengthIndex:])),
			) > len(
				entry,
			)+len(
				following,
			)-lengthEnd
			if !isLeaderEpoch && !looksPartial { // those two cannot be detected
				assertStopsAtSecondEntry(t, slices.Concat(buildTwoRecordBatch(10), corrupt, following))
			}
		}
	}
}

func TestScannerRejectsMoreRecordsThanOffsets(t *testing.T) {
	for _, lastOffsetDelta := range []int32{-2, -1, 0} {
		header := kmsg.RecordBatch{FirstOffset: 12, LastOffsetDelta: lastOffsetDelta}
		batch := buildBatch(header, []kmsg.Record{{}, {OffsetDelta: 1}}, noCompression())
		assertStopsAtSecondEntry(t, slices.Concat(buildTwoRecordBatch(10), batch))
	}
}

func TestScannerAndExtentEndAtTheLastCompleteBatch(t *testing.T) {
	first := buildTwoRecordBatch(10)
	empty := buildBatch(
		kmsg.RecordBatch{FirstOffset: 15, LastOffsetDelta: 4, PartitionLeaderEpoch: 7},
		nil,
		noCompression(),
	)
	partial := buildTwoRecordBatch(20)
	expected := recordbatch.Extent{
		Bytes:         len(first) + len(empty),
		MaxBatchBytes: len(first),
		NextOffset:    20,
		LeaderEpoch:   7,
	}
	for size := range partial {
		data := slices.Concat(first, empty, partial[:size])
		extent := recordbatch.MeasureExtent(data)
		if extent != expected {
			t.Fatalf("the extent is %+v, expected %+v", extent, expected)
		}
		scanner := recordbatch.NewScanner(data, nil, 12, 3)
		_, found, err := scanner.Next()
		if found || err != nil || scanner.NextOffset != 20 || scanner.LeaderEpoch != 7 {
			t.Fatalf("found %t, error %v, offset %d, epoch %d; expected false, nil, 20 and 7",
				found, err, scanner.NextOffset, scanner.LeaderEpoch)
		}
	}
}
