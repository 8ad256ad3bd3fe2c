package cli_test

import "testing"

func TestPreviewAppliesTheStepsOfTheNamedTopic(t *testing.T) {
	t.Setenv("RELAY_SOURCE_TOPICS", "clicks, users")
	t.Setenv("RELAY_TOPICS", "[{match: users, transforms: [{remove: email}]}]")
	const input = `{"email":"a"}`
	assertExactOutput(t, "preview --stdin --topic users", input, 0, `line 1
  before  value    {"email":"a"}
  after   value    {}

1 in, 1 out, 0 filtered, 0 failed
`)
	assertRun(t, "preview --stdin --topic usres", 2, "usres")
	assertRun(t, "preview --stdin", 2, "--topic")
}
