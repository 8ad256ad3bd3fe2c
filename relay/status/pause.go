package status

import "time"

// PauseReason is why a partition is paused. It is a metric label.
type PauseReason string

const (
	// PausedAtBadRecord means that on_error is pause, and that the record at Pause.Offset is bad.
	PausedAtBadRecord PauseReason = "bad_record"
	// PausedBySetting means that the partition's entry in topics has paused: true.
	PausedBySetting PauseReason = "setting"
)

// Pause describes a partition that the relay owns and does not fetch until its settings change.
// A partition that is held during an outage resumes by itself, and has no Pause.
type Pause struct {
	Reason PauseReason `json:"reason"`
	// Offset is that of the bad record, or under PausedBySetting the first offset that is not relayed.
	Offset int64 `json:"offset"`
	// Step is where the bad record failed, such as "step 2 (hash)" or "destination".
	Step string `json:"step,omitempty"`
	// Cause is the bad record's error message, as the log has it.
	Cause string `json:"cause,omitempty"`
	// Since is when the partition was paused. For a bad record, it is kept through restarts and rebalances.
	Since time.Time `json:"since"`
}
