package record

const cacheLineBytes = 64

// Prefetch loads into the CPU's cache the values of the outputs, and the storage in which steps will write about as
// many bytes. Another core has usually used both last. The cache misses of this loop overlap, whereas the steps would
// wait for each. The result only keeps the compiler from removing the loads.
//
//go:noinline
func (b *Batch) Prefetch() (sum byte) {
	for _, record := range b.outputs {
		sum += prefetchBytes(record.Value)
	}
	unused := b.scratch.block[len(b.scratch.block):cap(b.scratch.block)]
	return sum + prefetchBytes(unused[:min(len(unused), b.inputBytes)])
}

func prefetchBytes(data []byte) (sum byte) {
	for offset := 0; offset < len(data); offset += cacheLineBytes {
		sum += data[offset]
	}
	return sum
}
