package logevent

// Starts and reloads. The docs quote these up to the semicolon, so that part must not change.
const (
	RelayStarting   = "starting kafka-relay"
	ReloadApplied   = "reloaded the settings"
	ReloadUnchanged = "the running settings are current"
	ReloadPending   = "a reload is waiting; the previous settings still apply"
	ReloadFailed    = "cannot reload the settings; the previous ones still apply"
)

// PreviousRunFailed is logged if the relay that a reload replaces stops with an error.
const PreviousRunFailed = "the previous settings ended with an error; continuing with the new ones"
