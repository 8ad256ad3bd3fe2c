package status

import "slices"

// Health is the result of the relay's liveness and readiness checks.
type Health struct {
	// LivenessError describes a hang that only a restart would fix, or is empty.
	LivenessError string
	// StuckReasons lists why the relay makes no progress on pending work.
	StuckReasons []string
	// NotReadyReason is set while the relay is not relaying for a normal reason, such as startup or shutdown.
	NotReadyReason string
	// IsFenced is true while a failover forbids the relay to write. NotReadyReason then says so.
	IsFenced bool
	// ThrottledBy names the clusters whose quotas throttle the relay. It does not affect readiness.
	ThrottledBy []string
	// PausedReasons describes the partitions that are paused at a bad record. It does not affect readiness, since
	// an unready pod would block the rolling update that delivers the fix.
	PausedReasons []string
	// ReloadProblem is why the previous settings are still running, or is empty. It does not affect readiness.
	ReloadProblem string
}

// ReadinessErrors returns why the relay is not ready, or an empty slice. It can be ready with no partitions.
func (h Health) ReadinessErrors() []string {
	reasons := append([]string{h.LivenessError}, h.StuckReasons...)
	reasons = slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" })
	if len(reasons) == 0 && h.NotReadyReason != "" {
		return []string{h.NotReadyReason}
	}
	return reasons
}
