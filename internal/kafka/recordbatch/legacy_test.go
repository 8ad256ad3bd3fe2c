package recordbatch_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

func TestFormat0IsReadDespiteItsLZ4DescriptorChecksum(t *testing.T) {
	const descriptorChecksumIndex = 6
	frame := listCompressions()[recordbatch.LZ4].compress(
		buildLegacyMessage(kmsg.MessageV1{Offset: 3, Key: []byte("k")}),
	)
	frame[descriptorChecksumIndex] = 0x1a // Kafka included the frame's magic in the checksum
	data := buildLegacyMessage(kmsg.MessageV1{Offset: 3, Attributes: int8(recordbatch.LZ4), Value: frame})
	actual := consume(t, recordbatch.NewDecoder(maxDecompressedBytes), fetch{data: data}, noLimits())
	expected := []consumedRecord{{offset: 3, timestamp: -1, key: []byte("k")}}
	assertSameConsumption(t, actual, consumption{records: expected, nextOffset: 4})
}

func TestMalformedMessageSetIsRejected(t *testing.T) {
	buildInner := func(magic int8, offset int64) []byte {
		return buildLegacyMessage(kmsg.MessageV1{Magic: magic, Offset: offset, Value: []byte("v")})
	}
	corrupt := buildInner(1, 0)
	corrupt[len(corrupt)-1]++
	for name, test := range map[string]struct {
		outerMagic int8
		messageSet []byte
	}{
		"no messages":               {1, nil},
		"partial message":           {1, slices.Concat(buildInner(1, 0), buildInner(1, 1)[:20])},
		"wrong checksum":            {1, corrupt},
		"different magic":           {1, buildInner(0, 0)},
		"nested compression":        {1, buildLegacyMessage(kmsg.MessageV1{Magic: 1, Attributes: 2})},
		"repeated offset":           {1, slices.Concat(buildInner(1, 0), buildInner(1, 0))},
		"negative base offset":      {1, buildInner(1, 10)},
		"different absolute offset": {0, buildInner(0, 8)},
	} {
		t.Run(name, func(t *testing.T) {
			data := buildLegacyMessage(kmsg.MessageV1{
				Offset:     9,
				Magic:      test.outerMagic,
				Attributes: int8(recordbatch.Snappy),
				Value:      compressXerial(test.messageSet),
			})
			actual := consume(t, recordbatch.NewDecoder(maxDecompressedBytes), fetch{data: data}, noLimits())
			if actual.err == nil {
				t.Fatalf("read %+v, expected an error", actual.records)
			}
		})
	}
}
