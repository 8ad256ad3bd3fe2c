package recordbatch

import (
	"slices"
	"strconv"
)

// Codec is a compression codec, with the value that it has in a batch's attributes.
type Codec uint8

// The codecs of Kafka.
const (
	None Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

func listCodecNames() [Zstd + 1]string { return [...]string{"none", "gzip", "snappy", "lz4", "zstd"} }

// String returns the codec's compression.type.
func (c Codec) String() string {
	if c > Zstd {
		return "codec " + strconv.Itoa(int(c))
	}
	return listCodecNames()[c]
}

// SelectCodec returns the codec in which to encode records that arrived in source. setting is a compression.type or
// "auto". That selects snappy, which takes the least CPU, unless the source's producer preferred a smaller size.
func SelectCodec(setting string, source Codec) Codec {
	names := listCodecNames()
	index := slices.Index(names[:], setting)
	switch {
	case index >= 0:
		return Codec(index)
	case source == Gzip, source == Zstd:
		return source
	}
	return Snappy
}
