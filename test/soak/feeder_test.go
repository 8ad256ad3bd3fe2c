package soak

import (
	"bytes"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// forwardedBatchRecords gives a batch of about 8 KiB compressed. The relay forwards batches from 4 KiB.
const forwardedBatchRecords = 100

// startFeeding produces at a rate that spreads the records over all faults. stop waits until minRecordCount records
// have been produced, and returns the count.
func (s *soak) startFeeding() (stop func() int) {
	const tick = 40 * time.Millisecond
	typicalFaultDuration := *sessionTimeout + time.Second
	perTick := *minRecordCount/int(time.Duration(*faultCount)*typicalFaultDuration/tick) + 1
	var stopping atomic.Bool
	generateRecords := func(yield func(*kgo.Record) bool) {
		random := rand.New(rand.NewPCG(s.seed, 1))
		dueCount := 0
		burstSize := 0
		needsMore := func() bool { return !stopping.Load() || s.producedCount < *minRecordCount }
		for ticks := time.Tick(tick); s.Context().Err() == nil && needsMore(); <-ticks {
			dueCount += perTick
			if dueCount < s.producedCount+burstSize {
				continue
			}
			s.feedMutex.Lock()
			for ; s.producedCount < dueCount; s.producedCount++ {
				yield(s.stream.Record(s.producedCount))
			}
			s.feedMutex.Unlock()
			burstSize = s.chooseBurstSize(random)
		}
	}
	compressor := s.newRotatingCompressor()
	done := make(chan error, 1)
	go func() {
		done <- s.source.ProduceRecords(s.Context(), s.inputTopic, generateRecords,
			kgo.WithCompressor(compressor), kgo.WithHooks(&s.acknowledged))
	}()
	return func() int {
		stopping.Store(true)
		s.requireNoError(<-done)
		return s.producedCount
	}
}

// acknowledgementCounter is a kgo hook that counts the records for which the feeder has received a response.
type acknowledgementCounter struct{ atomic.Int64 }

func (c *acknowledgementCounter) OnProduceRecordUnbuffered(*kgo.Record, error) { c.Add(1) }

// chooseBurstSize returns the minimum number of records to produce at once. Without steps, two thirds of the bursts
// give each partition a batch that is large enough to be forwarded.
func (s *soak) chooseBurstSize(random *rand.Rand) int {
	if s.hasSteps || random.IntN(3) == 0 {
		return 0
	}
	return int(s.stream.Partitions) * forwardedBatchRecords
}

// rotatingCompressor uses the next codec for each batch.
type rotatingCompressor struct {
	compressors []kgo.Compressor
	batchCount  atomic.Int64
}

func (s *soak) newRotatingCompressor() *rotatingCompressor {
	rotating := new(rotatingCompressor)
	for _, codec := range []kgo.CompressionCodec{
		kgo.Lz4Compression(), kgo.SnappyCompression(), kgo.ZstdCompression(), kgo.GzipCompression(),
	} {
		compressor, err := kgo.DefaultCompressor(codec)
		s.requireNoError(err)
		rotating.compressors = append(rotating.compressors, compressor)
	}
	return rotating
}

// Compress leaves every fifth batch uncompressed.
func (c *rotatingCompressor) Compress(
	buffer *bytes.Buffer, data []byte, flags ...kgo.CompressFlag,
) ([]byte, kgo.CompressionCodecType) {
	index := int(c.batchCount.Add(1)) % (len(c.compressors) + 1)
	if index == len(c.compressors) {
		return data, kgo.CodecNone
	}
	return c.compressors[index].Compress(buffer, data, flags...)
}
