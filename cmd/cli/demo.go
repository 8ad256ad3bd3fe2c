package cli

import (
	"context"
	"errors"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/demo"
)

func (a *app) newDemoCommand() *cobra.Command {
	var options demo.Options
	const short = "Relay synthetic events between two in-process clusters"
	cmd := newCommand("demo", short, func(ctx context.Context) error {
		if options.RecordCount == 0 && !options.KeepRunning {
			return usageError{errors.New("--records is 0, so the demo would check nothing")}
		}
		options.IsTerminal = isTerminal(a.stdout.Writer)
		// Unlike the relay, the demo stops when its terminal is closed.
		ctx, stop := signal.NotifyContext(withShutdownSignals(ctx), syscall.SIGHUP)
		defer stop()
		return demo.Run(ctx, options, a.stdout, newLogger(config.Log{Level: "error", Format: "console"}, a.stderr))
	})
	cmd.Example = formatExamples("demo", "demo --keep-running")
	flags := cmd.Flags()
	flags.BoolVar(&options.KeepRunning, "keep-running", false,
		"keep producing at a low rate until Ctrl-C, so that other tools can connect")
	flags.UintVar(&options.RecordCount, "records", 200_000, "number of events to relay")
	flags.BoolVar(&options.Confluent, "confluent", false, "use confluent-kafka-go instead of franz-go")
	return cmd
}
