package recordbatch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// AbortedTransaction is an entry of a fetch response's list for one partition.
type AbortedTransaction struct{ ProducerID, FirstOffset int64 }

// Extent describes the complete batches in one partition's fetched data.
type Extent struct {
	Bytes         int // 0 if there is no complete batch
	MaxBatchBytes int
	// NextOffset and LeaderEpoch are those of the last batch.
	NextOffset  int64
	LeaderEpoch int32
}

// MeasureExtent reads only the batches' headers, and verifies nothing.
func MeasureExtent(data []byte) (extent Extent) {
	for entry, rest := cutEntry(data); entry != nil; entry, rest = cutEntry(rest) {
		extent.Bytes += len(entry)
		extent.MaxBatchBytes = max(extent.MaxBatchBytes, len(entry))
		extent.NextOffset, extent.LeaderEpoch = readEnd(entry)
	}
	return extent
}

// cutEntry returns a nil entry unless data begins with a complete one. A broker cuts the last at the fetch size.
func cutEntry(data []byte) (entry, rest []byte) {
	if len(data) < leaderEpochIndex {
		return nil, nil
	}
	size := leaderEpochIndex + max(int(readInt32(data[lengthIndex:])), 0)
	if size > len(data) {
		return nil, nil
	}
	return data[:size:size], data[size:]
}

// Scanner yields the batches of one partition's fetched data that a read_committed consumer sees.
type Scanner struct {
	// NextOffset and LeaderEpoch are the position after the batches that have been skipped or passed to Advance.
	NextOffset  int64
	LeaderEpoch int32

	data             []byte
	previousEnd      int64                // the NextOffset of the batch before data
	aborted          []AbortedTransaction // those that have not begun, by FirstOffset
	abortedProducers map[int64]bool       // those that are within an aborted transaction
}

// NewScanner returns a scanner of data, which was fetched from offset. It sorts aborted.
func NewScanner(data []byte, aborted []AbortedTransaction, offset int64, leaderEpoch int32) Scanner {
	slices.SortFunc(aborted, func(x, y AbortedTransaction) int { return cmp.Compare(x.FirstOffset, y.FirstOffset) })
	scanner := Scanner{NextOffset: offset, LeaderEpoch: leaderEpoch, data: data, aborted: aborted}
	if len(aborted) > 0 {
		scanner.abortedProducers = make(map[int64]bool)
	}
	return scanner
}

// Next returns the next batch with committed records, which can begin before NextOffset. Its checksum has been
// verified. The caller must pass it to Advance before it calls Next again. After an error, Next repeats that error.
func (s *Scanner) Next() (_ Batch, found bool, _ error) {
	for {
		entry, rest := cutEntry(s.data)
		if entry == nil {
			return Batch{}, false, nil
		}
		batch, err := parseBatch(entry)
		if err != nil {
			return Batch{}, false, err
		}
		if err := s.checkOffsetOrder(&batch, rest); err != nil {
			return Batch{}, false, err
		}
		isCommitted, err := s.trackTransactions(&batch)
		if err != nil {
			return Batch{}, false, err
		}
		s.data = rest
		s.previousEnd = batch.NextOffset
		if isCommitted && (batch.RecordCount > 0 || batch.isLegacy) && batch.NextOffset > s.NextOffset {
			return batch, true, nil
		}
		s.Advance(&batch)
	}
}

// checkOffsetOrder detects a corrupt base offset, which the checksum does not cover. If it is too low, the batch would
// be skipped as already read. If it is too high, the batches in rest would.
func (s *Scanner) checkOffsetOrder(batch *Batch, rest []byte) error {
	offset := readInt64(batch.Data[baseOffsetIndex:])
	if offset < s.previousEnd {
		return fmt.Errorf("its offset is %d, but the preceding batch ends at offset %d", offset, s.previousEnd-1)
	}
	if offset <= s.NextOffset || len(rest) < lengthIndex {
		return nil
	}
	followingOffset := readInt64(rest[baseOffsetIndex:])
	if followingOffset < batch.NextOffset {
		const format = "it ends at offset %d, but the following batch has offset %d"
		return fmt.Errorf(format, batch.NextOffset-1, followingOffset)
	}
	return nil
}

// Advance moves the position past batch.
func (s *Scanner) Advance(batch *Batch) {
	if batch.NextOffset > s.NextOffset {
		s.NextOffset = batch.NextOffset
		s.LeaderEpoch = batch.LeaderEpoch
	}
}

// trackTransactions must receive each batch in order. It returns false for a control batch and for an aborted one.
func (s *Scanner) trackTransactions(batch *Batch) (isCommitted bool, _ error) {
	for len(s.aborted) > 0 && s.aborted[0].FirstOffset < batch.NextOffset {
		s.abortedProducers[s.aborted[0].ProducerID] = true
		s.aborted = s.aborted[1:]
	}
	isAborted := batch.attributes&transactionalFlag != 0 && s.abortedProducers[batch.ProducerID]
	if batch.attributes&controlFlag == 0 {
		return !isAborted, nil
	}
	if !isAborted || batch.RecordCount == 0 { // compaction can leave a marker's batch empty
		return false, nil
	}
	endsTransaction, err := isAbortMarker(batch)
	if endsTransaction {
		delete(s.abortedProducers, batch.ProducerID)
	}
	return false, err
}

// isAbortMarker takes a control batch, whose record's key is a version and a type of two bytes each.
func isAbortMarker(batch *Batch) (bool, error) {
	const keySize, abortType = 4, 0
	fields := fieldReader{data: batch.Data[headerSize:]}
	fields.readVarint(32) // the length
	_, _, key := fields.readPrefix()
	if fields.hasFailed || len(key) < keySize || batch.RecordCount != 1 || batch.Codec() != None {
		return false, errors.New("its transaction marker is malformed")
	}
	return binary.BigEndian.Uint16(key[2:]) == abortType, nil
}
