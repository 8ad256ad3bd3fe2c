package cli_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestCompletionOffersCommandsFlagsAndTopics(t *testing.T) {
	t.Setenv("RELAY_SOURCE_TOPICS", "orders,users")
	const files, noFiles = ":0", ":4"
	for commandLine, expected := range map[string][]string{
		"de":                            {"dead-letters", "demo", noFiles},
		"dead-letters ":                 {"list", "show", noFiles},
		"lag --json --w":                {"--watch", noFiles},
		"replay --reason x --topic ":    {"orders", "users", noFiles},
		"completion z":                  {"zsh", noFiles},
		"check --config ":               {files},
		"test --config relay.yaml case": {files},
	} {
		args := append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(commandLine, " ")...)
		actual := strings.Fields(runCommand(t, 0, args...))
		if !slices.Equal(actual, expected) {
			t.Errorf("%q completes to %q, expected %q", commandLine, actual, expected)
		}
	}
}

func TestCompletionScriptsCallTheProgram(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish"} {
		assertRun(t, "completion "+shell, 0, shell+" completion", "cli.test", cobra.ShellCompRequestCmd)
	}
	assertRun(t, "completion", 2)
	assertRun(t, "completion csh", 2, "csh")
}
