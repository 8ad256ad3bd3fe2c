package verify_test

import (
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/verify"
)

func TestNondeterministicStepsWeakenOnlyTheComparisonOfTheirTopic(t *testing.T) {
	f := commandtest.NewWithSettings(t, `
topics:
  - {match: prod.users, to: users}
  - {match: timed, transforms: [{set: {field: at, expr: 'now()'}}]}
  - {match: recent, transforms: [{filter: 'timestamp > now()'}]}
`)
	original := commandtest.NewRecord("a", `{"at":1}`, 1)
	changed := commandtest.NewRecord("a", `{"at":2}`, 1)
	for _, topic := range []string{"prod.users", "timed", "recent"} {
		f.Source.SetTopic(topic, original)
	}
	f.Destination.SetTopic("timed", changed)
	f.Destination.SetTopic("users", original)
	report := runVerify(t, f, nil)
	if report.Matched != 2 || len(report.Unverified) != 1 || !strings.Contains(report.Unverified[0], "(recent)") {
		t.Errorf("report = %+v, expected 2 matches and one unverified topic", report)
	}

	f.Destination.SetTopic("users", changed)
	runVerify(t, f, differences{verify.Altered: 1})
}
