package filesink_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"testing"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func BenchmarkRollingWriter(b *testing.B) {
	compressions := []config.FileCompression{config.FileUncompressed, config.FileGzip, config.FileZstd}
	for _, shape := range []struct{ recordCount, nameCount int }{{10, 1}, {100_000, 1}, {100_000, 200}} {
		for _, compression := range compressions {
			name := fmt.Sprintf("records=%d/names=%d/%s", shape.recordCount, shape.nameCount, compression)
			b.Run(name, func(b *testing.B) { measureWrites(b, compression, shape.recordCount, shape.nameCount) })
		}
	}
}

func measureWrites(b *testing.B, compression config.FileCompression, recordCount, nameCount int) {
	const format = "2027-01-09T09:36:%02d.%03dZ INFO [http-%d] GET /api/orders/%d status=200 bytes=%d trace=%x\n"
	var pairs []string
	byteCount := 0
	random := rand.New(rand.NewPCG(1, 2))
	for i := range recordCount {
		line := fmt.Sprintf(format,
			i/1000%60, i%1000, random.IntN(32), random.IntN(1e6), random.IntN(1e4), random.Uint64())
		pairs = append(pairs, fmt.Sprint(i%nameCount), line)
		byteCount += len(line)
	}
	records := newRecords(b, pairs...)
	settings := newRolledSettings(b.TempDir())
	settings.Compression = compression
	writer, err := filesink.New(settings, zap.NewNop())
	kafkatest.RequireNoError(b, err)
	b.SetBytes(int64(byteCount))
	b.ReportAllocs()
	for b.Loop() {
		kafkatest.RequireNoError(b, writer.Write(b.Context(), records))
	}
	closer, _ := writer.(io.Closer)
	kafkatest.RequireNoError(b, closer.Close())
}
