package memory

import (
	"math/rand/v2"
	"testing"
)

func TestBufferPoolReturnsEachSliceOnceAndStaysWithinItsLimit(t *testing.T) {
	const limit = 100_000
	random := rand.New(rand.NewPCG(4, 0))
	pool := NewBufferPool(limit)
	var acquired [][]byte
	inUse := make(map[*byte]bool)
	reusedCount := 0
	for range 5000 {
		if len(acquired) > 0 && random.IntN(2) == 0 {
			delete(inUse, &acquired[0][0])
			pool.Put(acquired[0])
			acquired = acquired[1:]
			continue
		}
		count := 100 + random.IntN(1<<random.IntN(16))
		slice := pool.Get(count)
		if len(slice) != 0 || cap(slice) < count || cap(slice) > count*3/2 || inUse[&slice[:1][0]] {
			t.Fatalf("Get(%d) returned capacity %d, or a slice that is in use", count, cap(slice))
		}
		slice = slice[:1]
		reusedCount += int(slice[0])
		slice[0] = 1
		acquired = append(acquired, slice)
		inUse[&slice[0]] = true
		retainedBytes := 0
		for _, stack := range pool.classes {
			for _, idle := range stack {
				retainedBytes += cap(idle)
			}
		}
		if retainedBytes > limit || retainedBytes != limit-pool.remainingBytes {
			t.Fatalf("the pool retains %d bytes and counts %d", retainedBytes, limit-pool.remainingBytes)
		}
	}
	if reusedCount < 1000 {
		t.Errorf("%d slices were reused, expected at least 1000", reusedCount)
	}
}
