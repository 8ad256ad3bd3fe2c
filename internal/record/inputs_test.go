package record_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

func TestHasInputHeaderReflectsEveryChangeOfTheInputs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	keys := []string{"a", "a", "a", "a", "b", "c"}
	var batch, other record.Batch
	for offset := range int64(5000) {
		choice := random.IntN(10)
		switch {
		case choice == 0:
			batch.Reset("t", 0)
		case choice == 1:
			batch.Truncate(offset - 3)
		case choice == 2 && len(batch.Inputs()) > 0:
			batch.MoveFirstInput(&other)
		default:
			headers := batch.AllocateHeaders(1)
			headers[0].Key = keys[random.IntN(len(keys))]
			batch.AddInput(offset, nil, nil, headers, time.Time{})
		}
		if random.IntN(2) == 0 {
			continue
		}
		key := keys[len(keys)-1-random.IntN(10)/9]
		expected := slices.ContainsFunc(batch.Inputs(), func(r record.Record) bool { return r.Headers[0].Key == key })
		if batch.HasInputHeader(key) != expected {
			t.Fatalf("operation %d: HasInputHeader(%q) is not %t", offset, key, expected)
		}
	}
}
