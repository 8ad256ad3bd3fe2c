package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/command/replay"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newReplayCommand() *cobra.Command {
	var options replay.Options
	const short = "Reprocess the dead-letter topic (DLQ), and deliver its records"
	cmd := newCommand("replay", short, func(ctx context.Context) error { return a.runReplay(ctx, options) })
	cmd.Example = formatExamples("replay --dry-run", "replay --topic orders --reason 'step 2 (hash)'")
	a.addFilterFlags(cmd, &options.Filter)
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false,
		"run the steps and print the totals, without producing records or committing offsets")
	cmd.Flags().BoolVar(&options.AllowCompacted, "allow-compacted", false,
		"allow writes to compacted topics, where a replayed record overwrites any newer record with the same key")
	return cmd
}

func (a *app) runReplay(ctx context.Context, options replay.Options) error {
	cfg, stages, err := a.loadConfig()
	if err != nil {
		return err
	}
	if err := requireDeadLetterTopic(&cfg); err != nil {
		return err
	}
	configureGoRuntime(client.ComputeMemoryLimits(cfg))
	if cfg.Log.Level == "info" {
		cfg.Log.Level = "warn" // the printed totals replace the info logs
	}
	bar := newProgressBar(a.stderr, true)
	instance := replay.New(cfg, stages, options, newLogger(cfg.Log, bar))
	err = bar.track(instance.Progress, func() error { return instance.Run(withShutdownSignals(ctx)) })
	totals := instance.Totals()
	_, total := instance.Progress()
	if err == nil || total > 0 {
		a.printTotals(totals, options.DryRun)
	}
	if err == nil && totals.FailedCount > 0 {
		return reportedError{errors.New("records failed again")}
	}
	return err
}

func (a *app) printTotals(totals replay.Totals, dryRun bool) {
	if dryRun {
		a.printf("Dry run: nothing was written or committed, so broker rejections are not counted.\n")
	}
	a.printf("%d replayed, %d filtered, %d failed again\n",
		totals.ReplayedCount, totals.FilteredCount, totals.FailedCount)
	for _, reason := range slices.Sorted(maps.Keys(totals.CountsByReason)) {
		a.printf("  %d  %s\n", totals.CountsByReason[reason], testrunner.QuoteIfUnprintable(reason))
	}
	if totals.FailedCount > 0 {
		a.printf("The failed records remain in the dead-letter topic for the next replay.\n")
	}
	if totals.OmittedCount > 0 {
		a.printf("Left %d dead letters pending, which --topic or --reason does not select.\n", totals.OmittedCount)
	}
	if totals.DuplicateCount > 0 {
		a.printf("Skipped %d duplicate dead letters.\n", totals.DuplicateCount)
	}
	if totals.ForeignCount > 0 {
		a.printf("Skipped %d records that are not dead letters of this source.group.\n", totals.ForeignCount)
	}
	if len(totals.CompactedTopics) > 0 {
		a.printf("A real run needs --allow-compacted, for %s.\n", strings.Join(totals.CompactedTopics, ", "))
	}
}
