package tail

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

func TestALastLineWaitsForItsNewline(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log", byteOrderMark+"one\r\n\r\ntw")
		f.start()
		f.relayPastTimeouts()
		f.assertDelivered("one", "")
		f.appendText("app.log", "o\r")
		f.relayPastTimeouts()
		f.appendText("app.log", "\n")
		f.relayOnce()
		f.assertDelivered("two")
	})
}

func TestALastMultilineRecordWaitsForTheTimeout(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.MultilineStart = regexp.MustCompile(`^\d`)
		f.appendText("app.log", "1 error\r\n\tat a\r\n2 error\n")
		f.start()
		f.relayFor(f.options.MultilineTimeout / 2)
		f.assertDelivered("1 error\n\tat a")
		f.appendText("app.log", "\tat b\n")
		f.relayFor(f.options.MultilineTimeout * 3 / 4)
		f.assertDelivered()
		f.relayFor(f.options.MultilineTimeout)
		f.assertDelivered("2 error\n\tat b")
	})
}

func TestAnOversizedLineIsCutOnceItIsComplete(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.MaxLineBytes = 4
		f.start()
		for range 3 {
			f.appendText("app.log", strings.Repeat("x", newlineSearchSize+1))
			f.relayOnce()
		}
		f.assertDelivered()
		f.appendText("app.log", "\r\nnext\r\n")
		f.relayOnce()
		if f.delivered[0].lineBytes != strconv.Itoa(3*(newlineSearchSize+1)) || f.delivered[1].lineBytes != "" {
			t.Errorf("delivered %+v", f.delivered)
		}
		f.assertDelivered("xxxx", "next")
	})
}

// splitWholeText is the oracle of FuzzLines, for the complete text of a finished file.
func splitWholeText(text string, options Options) (records []deliveredRecord) {
	var offset int64
	canJoin := false
	for line := range strings.Lines(text) {
		value := strings.TrimLeft(line, "\x00")
		next := deliveredRecord{name: "app.log", offset: offset + int64(len(line)-len(value))}
		canJoin = canJoin && next.offset == offset
		offset += int64(len(line))
		if next.offset == 0 {
			value = strings.TrimPrefix(value, byteOrderMark)
		}
		value, hasNewline := strings.CutSuffix(value, "\n")
		next.value = strings.TrimSuffix(value, "\r")
		switch {
		case !hasNewline && next.value == "":
		case len(next.value) > options.MaxLineBytes:
			next.lineBytes = strconv.Itoa(len(next.value))
			next.value = next.value[:options.MaxLineBytes]
			records = append(records, next)
			canJoin = false
		case canJoin && !options.MultilineStart.MatchString(next.value) &&
			len(records[len(records)-1].value+"\n"+next.value) <= options.MaxLineBytes:
			records[len(records)-1].value += "\n" + next.value
		default:
			records = append(records, next)
			canJoin = options.MultilineStart != nil
		}
	}
	return records
}

// FuzzLines checks that the records depend on neither the sizes of the writes nor those of the batches.
func FuzzLines(fuzz *testing.F) {
	random := rand.New(rand.NewPCG(1, 0))
	tokens := []string{"\n", "\n", "\r\n", "\r", "1", " at", "\x00", byteOrderMark, "~"}
	for seed := range uint64(24) {
		var text strings.Builder
		for range random.IntN(200) {
			text.WriteString(tokens[random.IntN(len(tokens))])
		}
		fuzz.Add(text.String(), seed)
	}
	fuzz.Fuzz(func(t *testing.T, text string, seed uint64) {
		text = strings.Replace(text, "~", strings.Repeat("x", minReadSize-2), 20) // so that records span reads
		runWithFixture(t, func(f *fixture) {
			random := rand.New(rand.NewPCG(seed, 0))
			if seed%2 == 0 {
				f.options.MultilineStart = regexp.MustCompile(`^\d`)
			}
			f.options.MultilineTimeout = time.Hour
			f.options.RotationTimeout = time.Second
			f.options.MaxLineBytes = []int{3, 20, minReadSize, 3 * minReadSize}[random.IntN(4)]
			f.limits = kafka.BatchLimits{Records: 1 + random.IntN(20), Bytes: 1 << random.IntN(16)}
			f.appendText("app.log", "")
			f.start()
			for rest := text; rest != ""; {
				count := 1 + random.IntN(len(rest))
				f.appendText("app.log", rest[:count])
				rest = rest[count:]
				f.scanWithoutFetching()
				for f.poll() {
					f.acknowledge(1)
				}
			}
			f.removeFile("app.log")
			f.relayPastTimeouts()
			expected := splitWholeText(text, f.options)
			if !slices.Equal(f.delivered, expected) {
				t.Errorf("delivered %.30v, expected %.30v", f.delivered, expected)
			}
			f.assertFileCount(0)
		})
	})
}

func openBenchmarkSource(b *testing.B, fileCount int, text string, multilineStart *regexp.Regexp) *Source {
	directory := b.TempDir()
	for index := range fileCount {
		if err := os.WriteFile(filepath.Join(directory, strconv.Itoa(index)+".log"), []byte(text), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	source, err := Open(Options{
		Patterns:       []string{filepath.Join(directory, "*.log")},
		PositionFile:   filepath.Join(b.TempDir(), "positions.json"),
		MultilineStart: multilineStart,
		MaxLineBytes:   1 << 20,
		MaxOpenFiles:   1024,
		PollInterval:   250 * time.Millisecond,
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = source.Close() })
	return source
}

func BenchmarkFetch(b *testing.B) {
	const lineCount = 200_000
	multilineStarts := map[string]*regexp.Regexp{"lines": nil, "multiline": regexp.MustCompile(`^\d{4}-`)}
	for name, multilineStart := range multilineStarts {
		b.Run(name, func(b *testing.B) {
			_, text := generateLines("2027-", lineCount)
			fetcher := openBenchmarkSource(b, 1, text, multilineStart).NewFetcher()
			var batch record.Batch
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				fetcher.Assign(map[kafka.TopicPartition]kafka.Position{newPartition(0): kafka.NewPosition(0)})
				for {
					result, found, _ := fetcher.Fetch(&batch, kafka.MaxBatchLimits(), 0)
					if !found {
						break
					}
					result.Release()
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*lineCount), "ns/line")
		})
	}
}

func BenchmarkIdleScanOf5000Files(b *testing.B) {
	source := openBenchmarkSource(b, 5000, "line\n", nil)
	source.runScan(false) // the second verification
	for b.Loop() {
		source.runScan(false)
	}
}
