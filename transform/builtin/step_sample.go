package builtin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
)

type sampleOptions struct {
	Rate  string `help:"The fraction to keep, such as 5% or 0.05."`
	Field string `help:"The field to sample by, instead of the key."`
}

func newSampleEdit(options sampleOptions, s *builtinStep) (edit, error) {
	s.selectsRecords = true
	s.selectsByField = true
	s.schemaEdit = nil
	number, isPercent := strings.CutSuffix(strings.TrimSpace(options.Rate), "%")
	rate, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if isPercent {
		rate /= 100
	}
	// Without %, a rate such as 1 or 10 is ambiguous.
	isValid := rate >= 0 && (rate < 1 || isPercent && rate == 1)
	if err != nil || !isValid {
		return nil, errors.New("rate must be a percentage such as 5%, or a fraction below 1 such as 0.05")
	}
	readText := s.newSampleReader(options.Field)
	return func(w *workspace) error {
		text, err := readText(w)
		if text == nil && err == nil && len(s.fields) > 0 {
			var isDelete bool
			text, isDelete, err = s.fields[0].readDeletedValue(w)
			if isDelete && text == nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		source := w.Record.Source()
		if text == nil { // sample by topic, partition and offset, so that a retry has the same result
			text = append(w.emptyBuffer(), source.Topic...)
			text = binary.AppendVarint(text, int64(source.Partition))
			text = binary.AppendVarint(text, source.Offset)
		}
		if hashToUnitInterval(text) >= rate {
			w.Record.Drop()
		}
		return nil
	}, nil
}

// newSampleReader returns the reader of the text to sample by. A field in the key must be present, since a record and
// its tombstone would otherwise be sampled independently.
func (s *builtinStep) newSampleReader(path string) textReader {
	part := s.takeInputPart(path)
	if part == lazyrecord.Value || path == "" {
		return s.newTextReader(part, path)
	}
	f := s.addSingularField(part, path)
	return func(w *workspace) ([]byte, error) {
		n, err := f.findOne(w)
		unreachable, found := errors.AsType[jsondoc.UnreachableError](err)
		if found && unreachable.IsInConnectWrapper() {
			// Do not suggest decode and encode: they count as changing keys, so a new topic would not be compacted.
			return nil, fmt.Errorf("%s is inside the payload of Kafka Connect's {schema, payload} wrapper; "+
				"write field: payload.%[1]s, which leaves the key unchanged", f.text)
		}
		if n == 0 && err == nil && w.Record.Key != nil && !f.isOptional {
			err = f.newMissingError("at random")
		}
		if err != nil || w.Kind(n) == jsondoc.Null {
			return nil, err
		}
		text, err := w.Text(n)
		return text, f.wrapError(err)
	}
}

// hashToUnitInterval maps text uniformly onto [0, 1). It must never change, or existing samples would change.
// It differs from Kafka's partitioning hash, so that a sample is not concentrated in a few partitions.
func hashToUnitInterval(text []byte) float64 {
	hash := fnv.New64a()
	_, _ = hash.Write(text)
	// The last byte barely affects FNV's high bits, so apply SplitMix64's finalizer.
	sum := hash.Sum64()
	sum = (sum ^ sum>>30) * 0xbf58476d1ce4e5b9
	sum = (sum ^ sum>>27) * 0x94d049bb133111eb
	return float64((sum^sum>>31)>>11) / (1 << 53)
}
