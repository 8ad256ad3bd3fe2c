package masking_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/masking"
	"github.com/kafkarelay/kafka-relay/internal/datagen"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/transformtest"
)

func TestBaselineAndStepsProduceTheSameOutput(t *testing.T) {
	walker := masking.NewWalker()
	steps := transformtest.New(t, masking.Steps)
	keptCount := 0
	for id := range uint64(1000) {
		expected, err := walker.Mask(nil, datagen.NewEvent(id).Value)
		var actual []byte
		for _, output := range steps.Run(transformtest.Record{Value: datagen.NewEvent(id).Value}).Outputs {
			actual = output.Value
			keptCount++
		}
		if err != nil || !bytes.Equal(actual, expected) {
			t.Fatalf("event %d, error %v:\nsteps %s\nbaseline %s", id, err, actual, expected)
		}
	}
	if keptCount < 850 || keptCount > 950 {
		t.Errorf("%d of 1000 events were kept", keptCount)
	}
}

const batchSize = 500

func newEventBatch() (batch *record.Batch, values [][]byte) {
	batch = new(record.Batch)
	batch.Reset("clicks", 0)
	for id := range uint64(batchSize) {
		event := datagen.NewEvent(id)
		headers := []transform.Header{{Key: "trace", Value: []byte("4bf92f3577b34da6")}}
		batch.AddInput(int64(id), event.Key, event.Value, headers, time.UnixMilli(1_798_761_600_000))
		values = append(values, event.Value)
	}
	return batch, values
}

// runPerRecord calls runBatch so that one benchmark operation is one record. The first two calls are the warm-up.
func runPerRecord(b *testing.B, runBatch func()) {
	runBatch()
	runBatch()
	b.ReportAllocs()
	b.ResetTimer()
	for done := 0; done < b.N; done += batchSize {
		runBatch()
	}
}

func benchmarkSteps(b *testing.B, transforms string) {
	batch, _ := newEventBatch()
	steps := transformtest.New(b, transforms)
	runPerRecord(b, func() { steps.Apply(batch) })
	failures := batch.Failures()
	if len(failures) > 0 {
		b.Fatal(failures[0])
	}
}

// The target is that steps take at most 1.5 times as long as the baseline, which is the floor case.
func BenchmarkMasking(b *testing.B) {
	b.Run("floor", func(b *testing.B) {
		_, values := newEventBatch()
		walker := masking.NewWalker()
		out := make([]byte, 0, 4096)
		runPerRecord(b, func() {
			for _, value := range values {
				if _, err := walker.Mask(out, value); err != nil {
					b.Fatal(err)
				}
			}
		})
	})
	b.Run("steps", func(b *testing.B) { benchmarkSteps(b, masking.Steps) })
}

func BenchmarkStep(b *testing.B) {
	for line := range strings.Lines(`set | set: {field: dc, value: eu}
		set-expr | set: {field: gross, expr: value.total * 1.2}
		set-header | set: {field: user, expr: value.user.id}, in: headers
		remove | remove: [user.ip, 'cards[*].number']
		keep | keep: [id, user.country, total]
		rename | rename: {from: agent, to: ua}
		rename-move | rename: {from: user.id, to: user_id}
		hash | hash: {fields: user.email, secret: s}
		hash-key | hash: {secret: s}, in: key
		mask | mask: {fields: 'cards[*].number', keep_last: 4}
		replace | replace: {fields: page, pattern: '\d+', with: N}
		cast | cast: {fields: total, to: integer}
		convert_time | convert_time: {fields: time, from: unix_ms}
		flatten | flatten: _
		extract | extract: user
		wrap | wrap: event
		jq | jq: '{id, country: .user.country}'
		filter | filter: 'value.level != "debug" && value.total > 100'
		filter-function | filter: 'len(value.tags) > 1 && lower(value.user.country) != "de"'
		filter-text | filter: 'value matches "checkout|search"'
		sample | sample: 50%
		key | key: user.id
		split | split: tags
		topic | topic: '{topic}.{value.type}'
		timestamp | timestamp: {field: time, from: unix_ms}
		capture | capture: '"type":"(?P<type>\w+)"'
		stamp | stamp: [host, time, uuid, origin]`) {
		name, step, _ := strings.Cut(strings.TrimSpace(line), " | ")
		b.Run(name, func(b *testing.B) { benchmarkSteps(b, "[{"+step+"}]") })
	}
}

// Time should be linear in the value size, so the MB/s should be constant.
func BenchmarkSize(b *testing.B) {
	for _, shape := range []struct{ name, member string }{
		{"fields", `"field_%d":"some text of a usual length, to fill the value up to its size, and a little more"`},
		{"cards", `"cards":[{"number":"%d","brand":"visa"}]`}, // duplicate names, each of which is edited
	} {
		for _, members := range []int{10, 100, 1000, 10_000} {
			value := bytes.TrimSuffix(datagen.NewEvent(1).Value, []byte("}"))
			for i := range members {
				value = fmt.Appendf(append(value, ','), shape.member, i)
			}
			value = append(value, '}')
			b.Run(fmt.Sprintf("%s-%d", shape.name, members), func(b *testing.B) {
				var batch record.Batch
				batch.AddInput(0, nil, value, nil, time.Now())
				steps := transformtest.New(b, masking.Steps+"- flatten\n")
				b.SetBytes(int64(len(value)))
				for b.Loop() {
					steps.Apply(&batch)
				}
				if len(batch.Outputs()) != 1 {
					b.Fatal(batch.Failures())
				}
			})
		}
	}
}
