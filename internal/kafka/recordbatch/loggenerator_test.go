package recordbatch_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafka/recordbatch"
)

const firstTimestamp = 1_700_000_000_000

// logGenerator writes a random, valid log.
type logGenerator struct {
	random       *rand.Rand
	compressions []compression
	maxFieldSize int

	data             []byte
	nextOffset       int64
	leaderEpoch      int32
	openTransactions map[int64]int64 // first offsets, by producer id
	aborted          []recordbatch.AbortedTransaction
}

func newLogGenerator(seed uint64, compressions []compression, maxFieldSize int) *logGenerator {
	return &logGenerator{
		random:           rand.New(rand.NewPCG(seed, 0)),
		compressions:     compressions,
		maxFieldSize:     maxFieldSize,
		openTransactions: make(map[int64]int64),
	}
}

func (g *logGenerator) isOneIn(count int) bool { return g.random.IntN(count) == 0 }

// generateFetch returns a response with at least batchCount batches, the last of which may be partial.
func (g *logGenerator) generateFetch(batchCount int) fetch {
	const producerCount = 3
	g.nextOffset = g.random.Int64N(3) << 40
	startOffset := g.nextOffset
	legacyCount := max(0, g.random.IntN(batchCount+1)-batchCount/2)
	for index := range batchCount {
		g.nextOffset += g.generateGap()
		g.leaderEpoch += g.random.Int32N(2)
		producerID := g.random.Int64N(producerCount)
		_, isOpen := g.openTransactions[producerID]
		switch {
		case index < legacyCount:
			g.appendLegacyMessage()
		case isOpen && g.isOneIn(2):
			g.endTransaction(producerID)
		default:
			g.appendDataBatch(producerID)
		}
	}
	for producerID := range int64(producerCount) {
		if _, ok := g.openTransactions[producerID]; ok {
			g.endTransaction(producerID)
		}
	}
	g.random.Shuffle(len(g.aborted), func(i, j int) { g.aborted[i], g.aborted[j] = g.aborted[j], g.aborted[i] })
	if g.isOneIn(3) {
		entries := splitEntries(g.data)
		g.data = g.data[:len(g.data)-g.random.IntN(len(entries[len(entries)-1]))]
	}
	offset := startOffset + g.random.Int64N((g.nextOffset-startOffset)/3+1)
	return fetch{data: g.data, aborted: g.aborted, offset: offset}
}

// generateGap returns a number of offsets that compaction has removed.
func (g *logGenerator) generateGap() int64 {
	if g.isOneIn(8) {
		return 1 + g.random.Int64N(70)
	}
	return 0
}

func (g *logGenerator) generateField() []byte {
	switch g.random.IntN(6) {
	case 0:
		return nil
	case 1:
		return []byte{}
	}
	size := 1 + g.random.IntN(min(140, g.maxFieldSize))
	if g.isOneIn(200) {
		size = 1 + g.random.IntN(g.maxFieldSize)
	}
	pattern := strconv.AppendUint(nil, g.random.Uint64(), 36)
	return bytes.Repeat(pattern, size/len(pattern)+1)[:size]
}

func (g *logGenerator) generateRecord() kmsg.Record {
	generated := kmsg.Record{Key: g.generateField(), Value: g.generateField()}
	if !g.isOneIn(4) {
		generated.TimestampDelta64 = g.random.Int64N(1<<g.random.IntN(63)) - 100
	}
	for range max(0, g.random.IntN(7)-3) {
		key := []string{"", "trace", "type", string(g.generateField())}[g.random.IntN(4)]
		generated.Headers = append(generated.Headers, kmsg.Header{Key: key, Value: g.generateField()})
	}
	return generated
}

func (g *logGenerator) selectCompression() compression {
	return g.compressions[g.random.IntN(len(g.compressions))]
}

func (g *logGenerator) appendDataBatch(producerID int64) {
	header := kmsg.RecordBatch{ProducerID: producerID}
	if g.isOneIn(2) {
		header.Attributes |= transactionalFlag
		if _, ok := g.openTransactions[producerID]; !ok {
			g.openTransactions[producerID] = g.nextOffset
		}
	}
	if g.isOneIn(5) {
		header.Attributes |= logAppendTimeFlag
	}
	if g.isOneIn(5) {
		header.Attributes |= deleteHorizonFlag
	}
	records := make([]kmsg.Record, g.random.IntN(7))
	var offsetCount int32
	for index := range records {
		records[index] = g.generateRecord()
		records[index].OffsetDelta = offsetCount + int32(g.generateGap())
		offsetCount = records[index].OffsetDelta + 1
	}
	header.LastOffsetDelta = max(0, offsetCount+int32(g.generateGap())-1)
	g.appendBatch(header, records, g.selectCompression())
}

func (g *logGenerator) endTransaction(producerID int64) {
	marker := kmsg.Record{Key: []byte{0, 0, 0, 1}, Value: make([]byte, 6)}
	records := []kmsg.Record{marker}
	switch g.random.IntN(5) {
	case 0, 1:
		marker.Key[3] = 0
		g.aborted = append(g.aborted,
			recordbatch.AbortedTransaction{ProducerID: producerID, FirstOffset: g.openTransactions[producerID]})
	case 2:
		records = nil // compaction has removed the marker
	}
	delete(g.openTransactions, producerID)
	header := kmsg.RecordBatch{ProducerID: producerID, Attributes: transactionalFlag | controlFlag}
	g.appendBatch(header, records, noCompression())
}

func (g *logGenerator) appendBatch(header kmsg.RecordBatch, records []kmsg.Record, format compression) {
	header.FirstOffset = g.nextOffset
	header.PartitionLeaderEpoch = g.leaderEpoch
	header.FirstTimestamp = firstTimestamp + g.random.Int64N(1000)
	header.MaxTimestamp = firstTimestamp + g.random.Int64N(1000)
	g.data = append(g.data, buildBatch(header, records, format)...)
	g.nextOffset += int64(header.LastOffsetDelta) + 1
}

func (g *logGenerator) appendLegacyMessage() {
	format := g.selectCompression()
	outer := g.generateLegacyMessage(int8(g.random.IntN(2)))
	if outer.Magic == 1 && g.isOneIn(3) {
		outer.Attributes = logAppendTimeFlag
	}
	if slices.Contains([]recordbatch.Codec{recordbatch.None, recordbatch.Zstd}, format.codec) {
		g.data = append(g.data, buildLegacyMessage(outer)...)
		return
	}
	baseOffset := outer.Offset * int64(outer.Magic) // inner offsets are absolute in format 0
	var messageSet []byte
	for range 1 + g.random.IntN(4) {
		g.nextOffset += g.generateGap()
		inner := g.generateLegacyMessage(outer.Magic)
		outer.Offset = inner.Offset
		inner.Offset -= baseOffset
		messageSet = append(messageSet, buildLegacyMessage(inner)...)
	}
	outer.Attributes |= int8(format.codec)
	outer.Key = nil
	outer.Value = format.compress(messageSet)
	g.data = append(g.data, buildLegacyMessage(outer)...)
}

func (g *logGenerator) generateLegacyMessage(magic int8) kmsg.MessageV1 {
	g.nextOffset++
	return kmsg.MessageV1{
		Offset:    g.nextOffset - 1,
		Magic:     magic,
		Timestamp: firstTimestamp + g.random.Int64N(1000),
		Key:       g.generateField(),
		Value:     g.generateField(),
	}
}
