package relay_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

const (
	transactionalFlag = 0x10
	controlFlag       = 0x20
	abortedProducerID = 7
)

// newBatch returns a batch that spans offsetCount offsets and has a record at the first recordCount of them.
func newBatch(firstOffset int64, offsetCount, recordCount int32, value []byte) kmsg.RecordBatch {
	batch := kmsg.RecordBatch{
		FirstOffset:     firstOffset,
		Magic:           2,
		LastOffsetDelta: offsetCount - 1,
		NumRecords:      recordCount,
		ProducerID:      -1,
	}
	for delta := range recordCount {
		record := kmsg.Record{OffsetDelta: delta, Key: []byte{0, 0, 0, 1}, Value: value} // the key of a commit marker
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		batch.Records = record.AppendTo(batch.Records)
	}
	return batch
}

func markAborted(batch kmsg.RecordBatch) kmsg.RecordBatch {
	batch.Attributes, batch.ProducerID = batch.Attributes|transactionalFlag, abortedProducerID
	return batch
}

func compressBatch(t *testing.T, batch kmsg.RecordBatch, codec kgo.CompressionCodec) kmsg.RecordBatch {
	t.Helper()
	compressor, err := kgo.DefaultCompressor(codec)
	kafkatest.RequireNoError(t, err)
	compressed, codecType := compressor.Compress(new(bytes.Buffer), batch.Records)
	batch.Records = compressed
	batch.Attributes |= int16(codecType)
	return batch
}

// encodeBatches sets each batch's length and CRC.
func encodeBatches(batches ...kmsg.RecordBatch) (encoded []byte) {
	const lengthIndex, crcIndex, attributesIndex = 8, 17, 21
	for _, batch := range batches {
		data := batch.AppendTo(nil)
		binary.BigEndian.PutUint32(data[lengthIndex:], uint32(len(data)-lengthIndex-4))
		binary.BigEndian.PutUint32(data[crcIndex:],
			crc32.Checksum(data[attributesIndex:], crc32.MakeTable(crc32.Castagnoli)))
		encoded = append(encoded, data...)
	}
	return encoded
}

// startScriptedSource has one partition of endOffset offsets. For each fetch below that, fillResponse supplies the
// data.
func startScriptedSource(
	t *testing.T, endOffset int64, fillResponse func(offset int64, response *kmsg.FetchResponseTopicPartition),
) *kafkatest.Cluster {
	t.Helper()
	fake, source := startFakeCluster(t, "source", 1)
	kafkatest.RequireNoError(t,
		source.ProduceRecords(t.Context(), "t", history.Stream{Partitions: 1}.Records(0, int(endOffset))))
	fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		fetch, _ := request.(*kmsg.FetchRequest)
		response := &kmsg.FetchResponse{Version: fetch.Version}
		for _, topic := range fetch.Topics {
			data := kmsg.NewFetchResponseTopicPartition()
			data.HighWatermark = endOffset
			data.LastStableOffset = endOffset
			data.LogStartOffset = 0
			data.RecordBatches = []byte{}
			offset := topic.Partitions[0].FetchOffset
			if offset < endOffset {
				fillResponse(offset, &data)
			} else {
				fake.SleepControl(func() { time.Sleep(time.Duration(fetch.MaxWaitMillis) * time.Millisecond) })
			}
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{
				Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{data},
			})
		}
		return response, nil, true
	})
	return source
}

// serveBatches responds with the batch that holds the fetch offset.
func serveBatches(batches ...kmsg.RecordBatch) func(int64, *kmsg.FetchResponseTopicPartition) {
	return func(offset int64, response *kmsg.FetchResponseTopicPartition) {
		batch := batches[slices.IndexFunc(batches, func(batch kmsg.RecordBatch) bool {
			return batch.FirstOffset+int64(batch.LastOffsetDelta) >= offset
		})]
		response.RecordBatches = encodeBatches(batch)
		if batch.ProducerID == abortedProducerID {
			response.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{
				{ProducerID: abortedProducerID, FirstOffset: batch.FirstOffset},
			}
		}
	}
}

func openFetcher(t *testing.T, library config.Client, source *kafkatest.Cluster) kafka.Fetcher {
	t.Helper()
	starts := map[kafka.TopicPartition]kafka.Position{{Topic: "t"}: {LeaderEpoch: kafka.NoLeaderEpoch}}
	fetcher, err := factory.NewFetcher(newConfig(library, source, source), starts, zap.NewNop())
	kafkatest.RequireNoError(t, err)
	t.Cleanup(fetcher.Close)
	return fetcher
}

func TestStopAtEndAndScanPassOffsetsWithoutRecords(t *testing.T) {
	const endOffset, recordCount = 30, 10
	value := []byte("value")
	committed := newBatch(0, recordCount, recordCount, value)
	firstAborted := markAborted(newBatch(10, 10, 10, value))
	secondAborted := markAborted(newBatch(20, 10, 10, value))
	compacted := compressBatch(t, newBatch(0, endOffset, recordCount, value), kgo.ZstdCompression())
	for name, test := range map[string]struct {
		batches       []kmsg.RecordBatch
		expectedCount int
	}{
		"aborted tail":   {[]kmsg.RecordBatch{committed, firstAborted, secondAborted}, recordCount},
		"only aborted":   {[]kmsg.RecordBatch{markAborted(newBatch(0, endOffset, endOffset, value))}, 0},
		"compacted tail": {[]kmsg.RecordBatch{compacted}, recordCount},
		"empty batch":    {[]kmsg.RecordBatch{committed, newBatch(10, 20, 0, nil)}, recordCount},
	} {
		for _, library := range []config.Client{config.ClientConfluent, config.ClientFranz} {
			t.Run(name+"/"+string(library), func(t *testing.T) {
				t.Parallel()
				_, destination := startFakeCluster(t, "destination", 1)
				cfg := newConfig(library, startScriptedSource(t, endOffset, serveBatches(test.batches...)), destination)
				scannedCount, offsetCount, partition := 0, int64(0), kafka.TopicPartition{Topic: "t"}
				kafkatest.RequireNoError(
					t,
					factory.Scan(
						t.Context(),
						cfg,
						kafka.Offsets{partition: 0},
						kafka.Offsets{partition: endOffset},
						zap.NewNop(),
						func(batch *record.Batch, offsets int64) error {
							scannedCount, offsetCount = scannedCount+len(batch.Inputs()), offsetCount+offsets
							return nil
						},
					),
				)
				if scannedCount != test.expectedCount || offsetCount != endOffset {
					t.Errorf("Scan visited %d records and %d offsets, expected %d and %d",
						scannedCount, offsetCount, test.expectedCount, endOffset)
				}

				instance := newRelay(t, cfg)
				runToEnd(t, instance)
				relayedCount := int(instance.Stats().Acknowledged.Records)
				if !instance.ReachedEnd() || relayedCount != test.expectedCount {
					t.Errorf("ReachedEnd = %t with %d records, expected %d",
						instance.ReachedEnd(), relayedCount, test.expectedCount)
				}
			})
		}
	}
}

func TestFetcherReportsProgressInsideAbortedData(t *testing.T) {
	const endOffset = 20
	// librdkafka's fetch position is not safe to commit, so its fetcher repeats the position that it had.
	expectedOffsets := map[config.Client]int64{config.ClientConfluent: 0, config.ClientFranz: endOffset / 2}
	for library, expectedOffset := range expectedOffsets {
		t.Run(string(library), func(t *testing.T) {
			t.Parallel()
			// The source withholds the second half, so the fetcher reaches neither a marker nor the end.
			serveFirstHalf := serveBatches(markAborted(newBatch(0, endOffset/2, endOffset/2, nil)))
			fetcher := openFetcher(
				t,
				library,
				startScriptedSource(t, endOffset, func(offset int64, response *kmsg.FetchResponseTopicPartition) {
					if offset < endOffset/2 {
						serveFirstHalf(offset, response)
					} else {
						time.Sleep(20 * time.Millisecond)
					}
				}),
			)
			var batch record.Batch
			for deadline := time.Now().Add(waitTimeout); time.Now().Before(deadline); {
				read, found, err := fetcher.Fetch(&batch, kafka.MaxBatchLimits(), 100*time.Millisecond)
				kafkatest.RequireNoError(t, err)
				if !found {
					continue
				}
				if read.Next.Offset != expectedOffset || len(batch.Inputs()) > 0 {
					t.Errorf("Read = %+v with %d records, expected offset %d and no records",
						read, len(batch.Inputs()), expectedOffset)
				}
				return
			}
			t.Error("Read reported no progress")
		})
	}
}

func TestCorruptBatchFailsStopAtEndAndNothingPastItIsCommitted(t *testing.T) {
	const corruptOffset, nextOffset, endOffset = 10, 20, 30
	value := bytes.Repeat([]byte("value"), 20)
	intact := newBatch(corruptOffset, 10, 10, value)
	editBatch := func(batch kmsg.RecordBatch, edit func(*kmsg.RecordBatch)) []byte {
		edit(&batch)
		return encodeBatches(batch)
	}
	editByte := func(index int, to byte) []byte {
		data := encodeBatches(intact)
		data[index] = to
		return data
	}
	truncateRecords := func(batch *kmsg.RecordBatch) { batch.Records = batch.Records[:len(batch.Records)-9] }
	truncateCompressed := func(codec kgo.CompressionCodec) []byte {
		return editBatch(compressBatch(t, intact, codec), truncateRecords)
	}
	for name, test := range map[string]struct {
		data      []byte
		errorCode int16
	}{
		"bad CRC":           {data: editByte(100, 'x')},
		"unknown magic":     {data: editByte(16, 9)},
		"length too large":  {data: editByte(8, 1)},
		"unknown codec":     {data: editBatch(intact, func(batch *kmsg.RecordBatch) { batch.Attributes = 7 })},
		"truncated gzip":    {data: truncateCompressed(kgo.GzipCompression())},
		"truncated snappy":  {data: truncateCompressed(kgo.SnappyCompression())},
		"truncated lz4":     {data: truncateCompressed(kgo.Lz4Compression())},
		"truncated zstd":    {data: truncateCompressed(kgo.ZstdCompression())},
		"truncated record":  {data: editBatch(intact, truncateRecords)},
		"count too small":   {data: editBatch(intact, func(batch *kmsg.RecordBatch) { batch.NumRecords = 9 })},
		"negative count":    {data: editBatch(intact, func(batch *kmsg.RecordBatch) { batch.NumRecords = -1 })},
		"the broker's view": {errorCode: kerr.CorruptMessage.Code},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			serveIntact := serveBatches(newBatch(0, 10, 10, value), newBatch(nextOffset, 10, 10, value))
			source := startScriptedSource(t, endOffset, func(offset int64, response *kmsg.FetchResponseTopicPartition) {
				serveIntact(offset, response)
				if offset >= corruptOffset && offset < nextOffset {
					response.ErrorCode, response.RecordBatches = test.errorCode, slices.Concat(test.data,
						response.RecordBatches)
				}
				if response.ErrorCode != 0 {
					response.RecordBatches = nil
				}
			})
			_, destination := startFakeCluster(t, "destination", 1)
			ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
			defer cancel()
			err := newRelay(t, newConfig(config.ClientFranz, source, destination)).Run(ctx)
			unreadable, found := errors.AsType[*kafka.UnreadableBatchError](err)
			if !found || unreadable.Offset != corruptOffset || !strings.Contains(err.Error(), logevent.CorruptBatch) {
				t.Errorf("Run = %v, expected a corrupt batch at offset %d", err, corruptOffset)
			}
			committed, err := source.FetchCommittedOffsets(t.Context(), "g", "t")
			kafkatest.RequireNoError(t, err)
			written, err := destination.ListEndOffsets(t.Context(), "t")
			kafkatest.RequireNoError(t, err)
			if committed[0] > written[0] || written[0] > corruptOffset {
				t.Errorf("offset %d is committed and %d records are written, with a corrupt batch at %d",
					committed[0], written[0], corruptOffset)
			}
		})
	}
}

func measureHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// This test measures the heap, so it must not be parallel.
func TestUnreleasedBatchRetainsOnlyItsOwnRecords(t *testing.T) {
	const responseCount, recordsPerResponse, responseBytes = 100, 10, 1 << 20
	value := make([]byte, responseBytes/recordsPerResponse)
	for name, encodeResponse := range map[string]func(offset int64) []byte{
		"uncompressed": func(offset int64) []byte {
			large := newBatch(offset+1, recordsPerResponse-1, recordsPerResponse-1, value)
			return encodeBatches(newBatch(offset, 1, 1, []byte("small")), large)
		},
		"one compressed batch": func(offset int64) []byte {
			batch := newBatch(offset, recordsPerResponse, recordsPerResponse, value)
			return encodeBatches(compressBatch(t, batch, kgo.SnappyCompression()))
		},
		"a control record": func(offset int64) []byte {
			marker := newBatch(offset, 1, 1, make([]byte, 6))
			marker.Attributes = transactionalFlag | controlFlag
			small := compressBatch(t, newBatch(offset+1, 1, 1, []byte("small")), kgo.SnappyCompression())
			return encodeBatches(marker, small, newBatch(offset+2, recordsPerResponse-2, recordsPerResponse-2, value))
		},
	} {
		for _, library := range []config.Client{config.ClientConfluent, config.ClientFranz} {
			t.Run(name+"/"+string(library), func(t *testing.T) {
				const endOffset = responseCount * recordsPerResponse
				fetcher := openFetcher(
					t,
					library,
					startScriptedSource(t, endOffset, func(offset int64, response *kmsg.FetchResponseTopicPartition) {
						response.RecordBatches = encodeResponse(offset - offset%recordsPerResponse)
					}),
				)
				// The first record of each response stays in flight, as if its destination were down.
				var batches []*record.Batch
				var reads []kafka.FetchResult
				heapBefore, chargedBytes := measureHeap(), 0
				for offset, deadline := int64(0), time.Now().Add(waitTimeout); offset < endOffset; {
					batch := new(record.Batch)
					read, found, err := fetcher.Fetch(batch,
						kafka.BatchLimits{Records: 1, Bytes: responseBytes}, time.Second)
					if err != nil || time.Now().After(deadline) {
						t.Fatalf("Read stopped at offset %d: %v", offset, err)
					}
					if !found {
						continue
					}
					if offset%recordsPerResponse == 0 {
						batches, reads, chargedBytes = append(
							batches,
							batch,
						), append(
							reads,
							read,
						), chargedBytes+batch.RetainedBytes()
					} else if read.Release != nil {
						read.Release()
					}
					offset = read.Next.Offset
				}
				const clientBytes = 24 * responseBytes // its spare buffers, and the last responses
				retainedBytes := measureHeap() - heapBefore
				if retainedBytes > chargedBytes*3/2+clientBytes {
					t.Errorf("%d batches are charged %d KiB and retain %d KiB",
						len(batches), chargedBytes>>10, retainedBytes>>10)
				}
				runtime.KeepAlive(batches)
				runtime.KeepAlive(reads)
			})
		}
	}
}
