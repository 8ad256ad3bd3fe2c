package fingerprint

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

const baseline = `
source: {brokers: a:1, topics: t, group: g}
destinations: {main: {brokers: b:2}}
transforms: [{hash: {fields: [a], secret: pepper}}, {set: {x: 1, y: 2}}, {jq: .a}]
topics: [{match: t, transforms: [{mask: b}]}]
routes: [{to: main, when: 'topic == "t"', transforms: [{remove: c}]}]
`

func writeTempFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	kafkatest.RequireNoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readInput(t *testing.T, text string) *Input {
	t.Helper()
	cfg, errs := config.LoadFile(writeTempFile(t, text))
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return new(ReadInput(&cfg))
}

func TestInputDependsOnlyOnStepsAndSecrets(t *testing.T) {
	t.Setenv("PEPPER", "pepper")
	const steps = "transforms: [{hash: {fields: [a], secret: pepper}}, {set: {x: 1, y: 2}}, {jq: .a}]"
	const blockSteps = `transforms:
  # A comment.
  - hash:
      secret: "pepper"
      fields:
        - 'a'
  - set: {x: 1, "y": 2}
  - jq: |
      .a`
	expected := readInput(t, baseline).lines
	for _, test := range []struct {
		old, new string
		isEqual  bool
	}{
		{steps, blockSteps, true},
		{"secret: pepper", "secret: '${env:PEPPER}'", true},
		{"secret: pepper", "secret_file: " + writeTempFile(t, "pepper\r\n"), true},
		{"topics: t,", "topics: t, instance_id: pod-2,", true},
		{"[{mask: b}]}", "[{mask: b}], paused: true}, {match: u, to: v}", true},

		{"secret: pepper", "secret: pepper2", false},
		{"secret: pepper", "secret_file: " + writeTempFile(t, "pepper2"), false},
		{"fields: [a]", "fields: [a, b]", false},
		{"x: 1", "x: '1'", false},
		{"x: 1, y: 2", "y: 2, x: 1", false},
		{"{jq: .a}", "{jq: .a, when: 'value.a > 1'}", false},
		{"{jq: .a}", "{jq: .a, in: key}", false},
		{"mask: b", "mask: c", false},
		{"match: t", "match: t.*", false},
		{"[{match: t,", "[{match: u}, {match: t,", false},
		{"remove: c", "remove: d", false},
		{`"t"'`, `"u"'`, false},
	} {
		actual := readInput(t, strings.Replace(baseline, test.old, test.new, 1)).lines
		if slices.Equal(actual, expected) != test.isEqual {
			t.Errorf("with %s, equal = %t", test.new, !test.isEqual)
		}
	}
}

func TestKeyStretchingAppliesOnlyToStepsThatMayHaveASecret(t *testing.T) {
	t.Setenv("TOKEN", "token")
	const connections = "source: {brokers: a:1, topics: t, group: '${env:TOKEN}'}\n" +
		"destinations: {main: {brokers: b:2}}\n"
	const route = "\nroutes: [{to: main}]"
	for text, expected := range map[string]bool{
		"transforms: [{Mask: a}, {jq: .a}, plugin]" + route:                      false,
		"transforms: [{hash: {fields: a, secret: pepper}}]" + route:              true,
		"transforms: [{plugin: {key: pepper}}]" + route:                          true,
		"transforms: [{set: {a: '${env:TOKEN}'}}]" + route:                       true,
		"topics: [{match: t, transforms: [{set: {a: '${env:TOKEN}'}}]}]" + route: true,
		`routes: [{to: main, when: 'headers.a == "${env:TOKEN}"'}]`:              true,
	} {
		if readInput(t, connections+text).mayHaveSecret != expected {
			t.Errorf("with %s, mayHaveSecret = %t", text, !expected)
		}
	}
}

// Replicas of different versions are compared during a rolling update.
func TestFingerprintIsStableAndSalted(t *testing.T) {
	const expected = "a088537f6812"
	actual := readInput(t, baseline).Compute()
	ofOtherGroup := readInput(t, strings.Replace(baseline, "group: g", "group: h", 1)).Compute()
	if actual != expected || ofOtherGroup == expected {
		t.Errorf("fingerprints = %s and %s, expected only the first to be %s", actual, ofOtherGroup, expected)
	}
}
