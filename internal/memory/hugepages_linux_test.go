package memory_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/kafkarelay/kafka-relay/internal/memory"
)

// readMappingFlags returns the VmFlags of the mapping that contains address.
func readMappingFlags(t *testing.T, address uintptr) []string {
	t.Helper()
	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	containsAddress := false
	for line := range strings.Lines(string(mappings)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x ", &start, &end); err == nil {
			containsAddress = start <= address && address < end
		} else if containsAddress && strings.HasPrefix(line, "VmFlags:") {
			return strings.Fields(line)
		}
	}
	return nil
}

// The advice relies on where Go's allocator puts later objects, which a Go release could change.
func TestLaterAllocationsAreAdvisedToUseHugePages(t *testing.T) {
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip(err)
	}
	memory.Limits{GoRuntime: 128 << 20}.AdviseHugePages()
	buffer := make([]byte, 16<<20)
	flags := readMappingFlags(t, uintptr(unsafe.Pointer(&buffer[len(buffer)/2])))
	if !slices.Contains(flags, "hg") {
		t.Errorf("the buffer's mapping has the flags %v, expected hg", flags)
	}
}
