// Package origin formats and parses origin stamps. A stamp is the position at which a record was read, as
// CLUSTER/TOPIC/PARTITION/OFFSET: eu/orders/3/1207.
package origin

import (
	"bytes"
	"strconv"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
)

// HeaderKey is the header that holds a stamp. If a record has several, the last is from the most recent relay.
const HeaderKey = "relay.origin"

// Append appends the stamp of source to text.
func Append(text []byte, source transform.Source) []byte {
	text = append(append(text, source.Cluster...), '/')
	text = append(append(text, source.Topic...), '/')
	text = append(strconv.AppendInt(text, int64(source.Partition), 10), '/')
	return strconv.AppendInt(text, source.Offset, 10)
}

// Stamp is a parsed stamp. Cluster and Topic alias the parsed text.
type Stamp struct {
	Cluster, Topic []byte
	Partition      int32
	Offset         int64
}

// Parse splits text from the right, because a cluster id can contain a slash.
func Parse(text []byte) (stamp Stamp, isValid bool) {
	slash := []byte("/")
	text, offsetText, _ := bytes.CutLast(text, slash)
	text, partitionText, _ := bytes.CutLast(text, slash)
	stamp.Cluster, stamp.Topic, isValid = bytes.CutLast(text, slash)
	partition, partitionErr := strconv.ParseUint(string(partitionText), 10, 31)
	offset, offsetErr := strconv.ParseUint(string(offsetText), 10, 63)
	stamp.Partition, stamp.Offset = int32(partition), int64(offset)
	return stamp, isValid && partitionErr == nil && offsetErr == nil
}

// HasHeader reports whether any input of batch has the header.
func HasHeader(batch *record.Batch) bool { return batch.HasInputHeader(HeaderKey) }

// FromRecord returns the last stamp of a record. isValid is false if there is none or it is malformed.
func FromRecord(stamped *transform.Record) (_ Stamp, isValid bool) {
	text, found := stamped.Header(HeaderKey)
	if !found {
		return Stamp{}, false // Parse would allocate its errors
	}
	return Parse(text)
}
