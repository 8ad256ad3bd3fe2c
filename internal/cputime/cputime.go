// Package cputime measures the CPU usage of the process.
package cputime

import (
	"syscall"
	"time"
)

// Read returns the user and system time that the process has used.
func Read() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail with these arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// IsSaturated reports whether a process that uses usedCPUs of cpuCount is CPU-bound.
func IsSaturated(usedCPUs float64, cpuCount int) bool { return usedCPUs > 0.8*float64(cpuCount) }

// Meter measures the usage between its readings. Its first reading is about 0.
type Meter struct {
	readAt   time.Time
	usedTime time.Duration
}

// MeasureCPUs returns the mean number of CPUs in use since the previous call.
func (m *Meter) MeasureCPUs(now time.Time) float64 {
	previous := *m
	*m = Meter{readAt: now, usedTime: Read()}
	return float64(m.usedTime-previous.usedTime) / float64(now.Sub(previous.readAt))
}
