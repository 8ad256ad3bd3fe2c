package memory

import (
	"math/bits"
	"sync"
)

// BufferPool is a bounded pool of byte slices, segregated by capacity, which avoids most garbage collection.
// A sync.Pool could return its largest slice for the smallest batch, and would retain several times the memory.
type BufferPool struct {
	mutex          sync.Mutex
	remainingBytes int // that the pool may still retain
	evictionClass  int // the size class of the last eviction
	classes        [32 * classesPerDoubling][][]byte
}

const classesPerDoubling = 8

// NewBufferPool returns a pool that retains at most maxIdleBytes.
func NewBufferPool(maxIdleBytes int) *BufferPool { return &BufferPool{remainingBytes: maxIdleBytes} }

// findSizeClass returns the smallest size class with capacity for count bytes.
func findSizeClass(count int) (class, capacity int) {
	if count <= classesPerDoubling {
		return count, count
	}
	shift := bits.Len(uint(count-1)) - bits.Len(classesPerDoubling)
	multiplier := (count-1)>>shift + 1
	return shift*classesPerDoubling + multiplier, multiplier << shift
}

// Get returns an empty slice with a capacity from count to 1.5 times count.
func (p *BufferPool) Get(count int) []byte {
	class, capacity := findSizeClass(count)
	var slice []byte
	p.mutex.Lock()
	for i := 0; i < 3 && slice == nil; i++ {
		slice = p.popSlice(class + i)
	}
	p.mutex.Unlock()
	if slice == nil {
		return make([]byte, 0, capacity)
	}
	return slice
}

// Put takes a result of Get.
func (p *BufferPool) Put(slice []byte) {
	class, capacity := findSizeClass(cap(slice))
	if capacity == 0 {
		return
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.remainingBytes -= capacity
	p.classes[class] = append(p.classes[class], slice[:0])
	// Eviction is round-robin over the classes, so that sizes which are no longer requested cannot fill the pool.
	for p.remainingBytes < 0 {
		p.evictionClass = (p.evictionClass + 1) % len(p.classes)
		p.popSlice(p.evictionClass)
	}
}

// popSlice returns nil if class is empty. The caller holds the mutex.
func (p *BufferPool) popSlice(class int) []byte {
	stack := p.classes[class]
	if len(stack) == 0 {
		return nil
	}
	last := len(stack) - 1
	slice := stack[last]
	stack[last] = nil
	p.classes[class] = stack[:last]
	p.remainingBytes += cap(slice)
	return slice
}
