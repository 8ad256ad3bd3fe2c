package client

import (
	"sync"
)

// PoolSizes tracks the producer pools that have resized themselves. It is safe for concurrent use.
type PoolSizes struct {
	mutex sync.Mutex
	sizes map[string]int // by destination name
}

// SetSize records the current size of a destination's pool.
func (p *PoolSizes) SetSize(destination string, size int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.sizes == nil {
		p.sizes = make(map[string]int)
	}
	p.sizes[destination] = size
}

// FindMaxSize returns the largest recorded size, or 1 if there is none.
func (p *PoolSizes) FindMaxSize() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	maxSize := 1
	for _, size := range p.sizes {
		maxSize = max(maxSize, size)
	}
	return maxSize
}
