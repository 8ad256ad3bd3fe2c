//go:build !linux

package kafkatest

import (
	"syscall"
	"time"
)

func killOnParentExit() *syscall.SysProcAttr { return nil }

// PeakMemory returns 0: it is implemented only on Linux.
func (p *Process) PeakMemory() int { return 0 }

// CPUTime returns 0: it is implemented only on Linux.
func (p *Process) CPUTime() time.Duration { return 0 }
