package memory

import (
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// AdviseHugePages asks the kernel for huge pages, which many hosts give only on request, in the lower half of the Go
// heap. Buffered records span more memory than the TLB maps with small pages. Call it before the heap grows.
//
// The runtime has no such setting, but the advice outlives the slice, and the allocator prefers low addresses. A huge
// page can be resident while the runtime counts it as released, so the advice covers only what a busy relay fills.
func (l Limits) AdviseHugePages() {
	const maxAdvisedBytes = 1 << 30
	_ = unix.Madvise(make([]byte, min(l.GoRuntime/2, maxAdvisedBytes)), unix.MADV_HUGEPAGE) // it is only a hint
	debug.FreeOSMemory()
}
