package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// formatExamples returns the Example of a command. Each of arguments follows the program's name.
func formatExamples(arguments ...string) string {
	return "  kafka-relay " + strings.Join(arguments, "\n  kafka-relay ")
}

// narrowHelp makes the help of root and its subcommands fit 80 columns.
func narrowHelp(root *cobra.Command) {
	replacer := strings.NewReplacer(
		".FlagUsages ",
		".FlagUsagesWrapped 80 ",
		"more information about a command",
		"details",
	)
	root.SetUsageTemplate(replacer.Replace(root.UsageTemplate()))
}
