// Package cli is the kafka-relay command line: flags, output and wiring. A binary with plug-ins is one call:
//
//	func main() { cli.Main(transform.Each("my_step", myStep)) }
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

// The exit codes.
const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// Plugin is a [transform.Def] or a [sink.Def].
type Plugin interface{ PluginName() string }

// Main runs the command in os.Args with the given plug-ins available, and exits.
func Main(plugins ...Plugin) {
	// A closed terminal or a reload request sends SIGHUP, which by default terminates the process without a drain.
	signal.Ignore(syscall.SIGHUP)
	os.Exit(Execute(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr, plugins...))
}

// Execute runs one command and returns its exit code. Cancelling ctx requests a graceful shutdown.
func Execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer, plugins ...Plugin) int {
	app := &app{stdout: &checkedWriter{Writer: stdout}, stderr: stderr}
	for _, plugin := range plugins {
		switch def := plugin.(type) {
		case transform.Def:
			app.plugins.Steps = append(app.plugins.Steps, def)
		case sink.Def:
			app.plugins.Sinks = append(app.plugins.Sinks, def)
		}
	}
	root := app.newRootCommand()
	if !isCompletionRequest(args) { // for which cobra parses the flags twice
		rejectRepeatedFlags(root)
	}
	root.SetArgs(append([]string{}, args...)) // cobra replaces nil with os.Args
	root.SetIn(stdin)
	root.SetOut(app.stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		err = app.stdout.firstError
	}
	if err == nil {
		return exitSuccess
	}
	if _, reported := errors.AsType[reportedError](err); !reported {
		_, _ = fmt.Fprintln(stderr, "kafka-relay:", err)
	}
	_, isInvalidConfig := errors.AsType[config.ValidationErrors](err)
	_, isClusterConflict := errors.AsType[topics.ConfigError](err)
	_, isUsageError := errors.AsType[usageError](err)
	if isInvalidConfig || isClusterConflict || isUsageError || !app.isParsed {
		return exitUsage
	}
	return exitFailure
}

func (a *app) newRootCommand() *cobra.Command {
	root := a.newRunCommand()
	root.Use = "kafka-relay"
	root.Short = "Relay and transform records from Kafka or log files to Kafka, files, HDFS or S3"
	root.Long = root.Short + ".\n\nWithout a command, it runs the relay. Settings come from RELAY_* environment\n" +
		"variables and an optional YAML file; kafka-relay check --all lists them."
	root.Version = formatVersion()
	root.PersistentFlags().StringVar(&a.configFile, "config", "",
		"YAML configuration `file` (or set RELAY_CONFIG); environment variables override it")
	_ = root.RegisterFlagCompletionFunc("config", completeFiles) // it fails only if root lacks the flag
	root.Example = formatExamples("--config relay.yaml", "lag --help")
	run := a.newRunCommand()
	run.Example = formatExamples("run --config relay.yaml")
	root.AddCommand(run, a.newCheckCommand(), a.newTestCommand(), a.newPreviewCommand(), a.newLagCommand(),
		a.newDeadLettersCommand(), a.newReplayCommand(), a.newVerifyCommand(), a.newOffsetsCommand(),
		a.newFailoverCommand(), a.newImportCommand(),
		a.newSchemaCommand(), a.newCompletionCommand(), a.newDemoCommand(), a.newVersionCommand())
	narrowHelp(root)
	root.Args = nil // cobra then suggests a command for an unknown argument
	root.CompletionOptions.DisableDefaultCmd = true
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := cmd.ValidateFlagGroups() // cobra would do this only after this hook
		a.isParsed = err == nil
		return err
	}
	return root
}

// newCommand returns a subcommand without positional arguments.
func newCommand(use, short string, run func(ctx context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) },
	}
}

type app struct {
	plugins    pipeline.Plugins
	stdout     *checkedWriter
	stderr     io.Writer
	configFile string
	isParsed   bool // cobra has accepted the command line
}

// reportedError marks an error that the command has already logged or printed in its own format.
type reportedError struct{ error }

func (e reportedError) Unwrap() error { return e.error }

// usageError is an invalid flag, or an invalid file named on the command line.
type usageError struct{ error }

// loadConfig loads and validates the settings, and returns all validation errors together.
func (a *app) loadConfig() (config.Config, pipeline.Pipeline, error) {
	return a.loadPartialConfig(func(all config.ValidationErrors) config.ValidationErrors { return all })
}

// loadPartialConfig is loadConfig for a command that ignores the errors which filterErrors removes.
func (a *app) loadPartialConfig(
	filterErrors func(config.ValidationErrors) config.ValidationErrors,
) (config.Config, pipeline.Pipeline, error) {
	cfg, validationErrors := config.Load(a.configFile)
	stages := a.buildPipeline(&cfg, &validationErrors)
	validationErrors = filterErrors(validationErrors)
	if len(validationErrors) > 0 {
		return cfg, stages, validationErrors
	}
	return cfg, stages, nil
}

// buildPipeline completes the validation of cfg, and adds its errors to errs.
func (a *app) buildPipeline(cfg *config.Config, errs *config.ValidationErrors) pipeline.Pipeline {
	factory.ValidateSettings(cfg, errs)
	return pipeline.New(cfg, a.plugins, a.newRegistries(cfg), errs)
}
