package kafkatest

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// The flags in a record batch's attributes.
const (
	LogAppendTimeFlag = 1 << (iota + 3)
	TransactionalFlag
	ControlFlag
	DeleteHorizonFlag
)

const (
	codecMask       = 7
	lengthFieldEnd  = 12 // Length counts the bytes from here
	checksumStart   = 21 // the CRC covers the bytes from here
	maxFetchedBytes = 50 << 20
)

// Batch is a record batch in message format v2. It is independent of the relay's implementation of that format.
type Batch struct{ kmsg.RecordBatch }

// Codec is the compression codec of Records.
func (b Batch) Codec() kgo.CompressionCodecType {
	return kgo.CompressionCodecType(b.Attributes & codecMask)
}

// Flags is Attributes without the codec.
func (b Batch) Flags() int16 { return b.Attributes &^ codecMask }

// HasGaps reports whether some offsets of the batch have no record, as after compaction.
func (b Batch) HasGaps() bool { return b.NumRecords != b.LastOffsetDelta+1 }

// HasSamePayload reports whether both batches have the same codec and the same bytes after their headers.
func (b Batch) HasSamePayload(other Batch) bool {
	return b.Codec() == other.Codec() && bytes.Equal(b.Records, other.Records)
}

// UpdateChecksum sets Length and CRC from the other fields.
func (b *Batch) UpdateChecksum() {
	encoded := b.AppendTo(nil)
	b.Length = int32(len(encoded) - lengthFieldEnd)
	b.CRC = int32(crc32.Checksum(encoded[checksumStart:], crc32.MakeTable(crc32.Castagnoli)))
}

// encodeBatch leaves the producer fields and the checksum to the caller.
func encodeBatch(codec kgo.CompressionCodec, records []*kgo.Record) (Batch, error) {
	batch := Batch{kmsg.RecordBatch{
		PartitionLeaderEpoch: -1,
		Magic:                2,
		LastOffsetDelta:      int32(len(records) - 1),
		FirstTimestamp:       records[0].Timestamp.UnixMilli(),
		NumRecords:           int32(len(records)),
	}}
	for index, record := range records {
		batch.MaxTimestamp = max(batch.MaxTimestamp, record.Timestamp.UnixMilli())
		encoded := kmsg.Record{
			TimestampDelta64: record.Timestamp.UnixMilli() - batch.FirstTimestamp,
			OffsetDelta:      int32(index),
			Key:              record.Key,
			Value:            record.Value,
		}
		for _, header := range record.Headers {
			encoded.Headers = append(encoded.Headers, kmsg.Header{Key: header.Key, Value: header.Value})
		}
		encoded.Length = int32(len(encoded.AppendTo(nil)) - 1) // a Length of 0 takes one byte
		batch.Records = encoded.AppendTo(batch.Records)
	}
	compressor, err := kgo.DefaultCompressor(codec)
	if compressor != nil { // it is nil for kgo.NoCompression
		compressed, codecType := compressor.Compress(new(bytes.Buffer), batch.Records)
		batch.Records = compressed
		batch.Attributes = int16(codecType)
	}
	return batch, err
}

// splitBatches parses concatenated batches, and ignores a partial one at the end.
func splitBatches(data []byte) (batches []Batch) {
	for len(data) >= lengthFieldEnd {
		var batch Batch
		if err := batch.ReadFrom(data); err != nil {
			break
		}
		batches = append(batches, batch)
		data = data[lengthFieldEnd+binary.BigEndian.Uint32(data[lengthFieldEnd-4:]):]
	}
	return batches
}

// newRawClient returns a client for raw requests. Every test broker supports the request versions of Kafka 2.7, which
// need no topic ids.
func (c *Cluster) newRawClient(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, c.seedBrokers(), kgo.MaxVersions(kversion.V2_7_0()))...)
}

// FetchLeader returns the node id of the leader of partition 0 of topic, or -1 if it has none.
func (c *Cluster) FetchLeader(ctx context.Context, topic string) (int32, error) {
	metadata, err := c.Admin.Metadata(ctx, topic)
	return metadata.Topics[topic].Partitions[0].Leader, errors.Join(err, metadata.Topics.Error())
}

// FetchBatches returns partition 0 of topic as the broker stores it, including control batches and aborted ones.
func (c *Cluster) FetchBatches(ctx context.Context, topic string) (batches []Batch, err error) {
	leader, err := c.FetchLeader(ctx, topic)
	if err != nil {
		return nil, err
	}
	starts, err := c.Admin.ListStartOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	client, err := c.newRawClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.FetchOffset = starts[topic][0].Offset
	partition.PartitionMaxBytes = maxFetchedBytes
	for {
		request := kmsg.NewPtrFetchRequest()
		request.Topics = []kmsg.FetchRequestTopic{
			{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}},
		}
		response, err := request.RequestWith(ctx, client.Broker(int(leader)))
		if err != nil {
			return nil, fmt.Errorf("fetch %s at offset %d: %w", topic, partition.FetchOffset, err)
		}
		result := response.Topics[0].Partitions[0]
		fetched := splitBatches(result.RecordBatches)
		if len(fetched) == 0 {
			return batches, kerr.ErrorForCode(result.ErrorCode)
		}
		batches = append(batches, fetched...)
		last := fetched[len(fetched)-1]
		partition.FetchOffset = last.FirstOffset + int64(last.LastOffsetDelta) + 1
	}
}

// EditStoredBatch applies edit to the batch with this index in partition 0 of topic, by overwriting it in the first
// broker's first segment file. That simulates disk corruption. edit must keep the batch's size.
func (c *Cluster) EditStoredBatch(topic string, index int, edit func(*Batch)) error {
	path := filepath.Join(c.Brokers[0].settings["log.dirs"], topic+"-0", "00000000000000000000.log")
	segment, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	batches := splitBatches(segment)
	edit(&batches[index])
	var edited []byte
	for _, batch := range batches {
		edited = batch.AppendTo(edited)
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0) // without truncation, since the broker has the file open
	if err != nil {
		return err
	}
	_, err = file.Write(edited)
	return errors.Join(err, file.Close())
}
