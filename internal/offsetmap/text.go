package offsetmap

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
)

// MarshalText returns the stored format: base64 of three unsigned varints for each run. They are its distances from the
// end of the previous run (or from 0) at the source and at the destination, and twice its count,
// plus 1 if it is contiguous.
func (m Map) MarshalText() ([]byte, error) {
	var data []byte
	var previous Run
	for _, run := range m {
		data = binary.AppendUvarint(data, uint64(run.Source-previous.sourceEnd()))
		data = binary.AppendUvarint(data, uint64(run.Destination-previous.destinationEnd()))
		flaggedCount := uint64(run.Count) << 1
		if run.IsContiguous {
			flaggedCount++
		}
		data = binary.AppendUvarint(data, flaggedCount)
		previous = run
	}
	return base64.StdEncoding.AppendEncode(nil, data), nil
}

// UnmarshalText is the inverse of MarshalText.
func (m *Map) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("decode runs: %w", err)
	}
	*m = nil
	var run Run
	for len(data) > 0 {
		run = Run{Source: run.sourceEnd(), Destination: run.destinationEnd()}
		for _, field := range []*int64{&run.Source, &run.Destination, &run.Count} {
			const maxOffset = 1 << 61 // so that no sum overflows
			delta, byteCount := binary.Uvarint(data)
			if byteCount <= 0 || delta > maxOffset || *field > maxOffset {
				return errors.New("decode runs: a varint is truncated or out of range")
			}
			*field += int64(delta)
			data = data[byteCount:]
		}
		run.IsContiguous = run.Count&1 == 1
		run.Count >>= 1
		*m = append(*m, run)
	}
	return nil
}
