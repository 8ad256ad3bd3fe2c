package cli

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func listCommands(parent *cobra.Command) []*cobra.Command {
	commands := []*cobra.Command{parent}
	for _, child := range parent.Commands() {
		commands = append(commands, listCommands(child)...)
	}
	return commands
}

// splitExample returns the arguments that a shell passes for example, without its redirection.
func splitExample(t *testing.T, example string) []string {
	t.Helper()
	example, _, _ = strings.Cut(strings.ReplaceAll(example, " < ", " > "), " > ")
	output, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+example).Output()
	kafkatest.RequireNoError(t, err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")[1:]
}

func TestHelpOfEachCommandHasValidExamples(t *testing.T) {
	for _, cmd := range listCommands(new(app).newRootCommand()) {
		var help strings.Builder
		Execute(t.Context(), append(strings.Fields(cmd.CommandPath())[1:], "--help"), nil, &help, &help)
		if cmd.Example == "" || !strings.Contains(help.String(), cmd.Example) {
			t.Errorf("the help of %s has no example:\n%s", cmd.CommandPath(), &help)
		}
		if slices.ContainsFunc(strings.Split(help.String(), "\n"), func(line string) bool { return len(line) > 80 }) {
			t.Errorf("the help of %s exceeds 80 columns:\n%s", cmd.CommandPath(), &help)
		}
		for example := range strings.Lines(cmd.Example) {
			root := new(app).newRootCommand()
			for _, each := range listCommands(root) {
				each.RunE = func(*cobra.Command, []string) error { return nil }
			}
			root.SetArgs(splitExample(t, example))
			root.SetOut(io.Discard)
			executed, err := root.ExecuteC()
			if err != nil || !strings.HasPrefix(executed.CommandPath(), cmd.CommandPath()) {
				t.Errorf("example %q of %s runs %s: %v", example, cmd.CommandPath(), executed.CommandPath(), err)
			}
		}
	}
}
