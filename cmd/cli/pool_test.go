package cli_test

import "testing"

func TestCheckShowsTheSizeRangeOfThePool(t *testing.T) {
	setRequiredEnv(t)
	t.Setenv("RELAY_CLIENT", "confluent")
	assertRun(t, "check", 0, "destination.producers: auto", "at 4,", "to 12.")
	t.Setenv("RELAY_GUARANTEE", "exactly_once")
	assertRun(t, "check", 0, "destination.producers: auto", "at 4 under exactly_once")
}
