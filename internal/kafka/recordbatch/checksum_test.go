package recordbatch

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/record"
)

func TestSealKeepsAValidChecksumValidAndAWrongOneWrong(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	for range 200 {
		value := make([]byte, random.IntN(1<<random.IntN(20)))
		for index := range min(len(value), 100) {
			value[index] = byte(random.Uint32())
		}
		allocate := func(byteCount int) []byte { return make([]byte, 0, byteCount) }
		batch := new(Encoder).Encode([]*record.Record{{Value: value}}, None, allocate)
		isCorrupt := random.IntN(2) == 0
		if isCorrupt {
			batch.Data[headerSize+random.IntN(len(batch.Data)-headerSize)]++
		}
		for range 2 {
			batch.Seal(Producer{ID: random.Int64(), Epoch: 3, IsTransactional: random.IntN(2) == 0}, random.Int32())
		}
		_, err := parseBatch(batch.Data)
		if errors.Is(err, errChecksum) != isCorrupt {
			t.Fatalf("a batch of %d bytes, corrupt = %t, gives %v", len(batch.Data), isCorrupt, err)
		}
	}
}
