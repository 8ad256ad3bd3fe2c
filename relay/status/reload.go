package status

import "time"

// ReloadState is whether the running settings are those of the settings file.
type ReloadState string

// In each state but ReloadCurrent, the previous settings are still running.
const (
	ReloadCurrent ReloadState = "current"
	ReloadPending ReloadState = "pending" // valid settings wait for a cluster or for the drain
	ReloadFailed  ReloadState = "failed"
)

// Reload is the state of live reloading. It does not affect readiness.
type Reload struct {
	State ReloadState `json:"state"`
	// Error is why the reload failed, or what it is waiting for. It may have several lines.
	Error string `json:"error,omitempty"`
	// Fingerprint identifies the running steps and hash secrets.
	Fingerprint  string    `json:"fingerprint"`
	AppliedCount int64     `json:"applied"`
	FailedCount  int64     `json:"failures"`
	AppliedAt    time.Time `json:"applied_at,omitzero"` // of the latest reload
}

// DescribeProblem returns why the running settings are outdated, or an empty string.
func (r Reload) DescribeProblem() string {
	if r.Error == "" {
		return ""
	}
	return "the previous settings still apply; reload " + string(r.State) + ": " + r.Error
}
