//go:build !linux

package memory

// AdviseHugePages does nothing outside Linux.
func (l Limits) AdviseHugePages() {}
