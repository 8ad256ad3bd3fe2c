package cli

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
)

func (a *app) newCompletionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|zsh|fish",
		Short: "Print a shell completion script",
		Long:  "Print a shell completion script. That for bash needs bash-completion.",
		Example: formatExamples(
			"completion bash > /etc/bash_completion.d/kafka-relay",
			"completion zsh > \"${fpath[1]}/_kafka-relay\"",
			"completion fish > ~/.config/fish/completions/kafka-relay.fish",
		),
		ValidArgs: []string{"bash", "zsh", "fish"},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(_ *cobra.Command, args []string) error {
			// A script only calls the program, which may have plug-ins and another name.
			program := &cobra.Command{Use: filepath.Base(os.Args[0])}
			switch args[0] {
			case "bash":
				return program.GenBashCompletionV2(a.stdout, true)
			case "zsh":
				return program.GenZshCompletion(a.stdout)
			}
			return program.GenFishCompletion(a.stdout, true)
		},
	}
}

// isCompletionRequest reports whether a completion script has made the call.
func isCompletionRequest(args []string) bool {
	return len(args) > 0 && (args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd)
}

// completeFlag completes the values of a flag from the settings, even invalid ones. It connects to nothing.
func (a *app) completeFlag(cmd *cobra.Command, flag string, listValues func(config.Config) []string) {
	complete := func(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
		cfg, _ := config.Load(a.configFile)
		return listValues(cfg), cobra.ShellCompDirectiveNoFileComp
	}
	_ = cmd.RegisterFlagCompletionFunc(flag, complete) // it fails only if cmd lacks the flag
}

// completeFiles lets the shell complete file names, which the root command turns off by default.
func completeFiles(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}
