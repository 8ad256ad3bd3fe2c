package cli

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

type lagFlags struct {
	watch, asJSON, showAll bool
	interval               time.Duration
}

func (a *app) newLagCommand() *cobra.Command {
	var flags lagFlags
	const short = "Show the group's lag, its members and its paused partitions"
	cmd := newCommand("lag", short, func(ctx context.Context) error {
		if flags.interval < 100*time.Millisecond {
			return usageError{fmt.Errorf("--interval is %s; use at least 100ms", flags.interval)}
		}
		return a.runLag(ctx, flags)
	})
	cmd.Long = short + ".\nIt reads only the brokers, or the position file of source.files,\n" +
		"so it works whether or not a relay is running."
	cmd.Example = formatExamples("lag", "lag --watch", "lag --json")
	cmd.Flags().BoolVar(&flags.watch, "watch", false, "repeat until Ctrl-C, and show the rates")
	cmd.Flags().DurationVar(&flags.interval, "interval", 2*time.Second, "delay between the reports of --watch")
	cmd.Flags().
		BoolVar(&flags.asJSON, "json", false, "print every partition as JSON; with --watch, one line per report")
	cmd.Flags().BoolVar(&flags.showAll, "all", false, "print every row, not only the most important ones")
	return cmd
}

func (a *app) runLag(ctx context.Context, flags lagFlags) error {
	cfg, err := a.loadClusterConfig(func(cfg *config.Config) bool { return cfg.Guarantee == config.ExactlyOnce })
	if err != nil {
		return err
	}
	log := a.newQuietLogger(cfg)
	if cfg.Source.ReadsFiles() {
		return a.reportLag(ctx, func(context.Context) (lag.Report, error) { return lag.SampleFiles(&cfg, log) }, flags)
	}
	sampler, err := lag.Open(ctx, newCommandClients(), cfg, factory.NewTimestampSeeker(cfg, log), log)
	if err != nil {
		return err
	}
	defer sampler.Close()
	return a.reportLag(ctx, sampler.Sample, flags)
}

type sampleLagFunc func(context.Context) (lag.Report, error)

func (a *app) reportLag(ctx context.Context, sampleLag sampleLagFunc, flags lagFlags) error {
	report, err := sampleLag(ctx)
	if err != nil {
		return err
	}
	if flags.watch {
		a.watchLag(withShutdownSignals(ctx), sampleLag, report, flags)
		return nil
	}
	if flags.asJSON {
		printJSON(a, report)
	} else {
		a.printf("%s", a.newLagView(flags).format(report, nil))
	}
	if len(report.Problems) > 0 {
		return reportedError{errors.New("the report is incomplete")}
	}
	return nil
}

// watchLag prints report, and further ones until ctx ends or the output fails. It continues through an outage.
func (a *app) watchLag(ctx context.Context, sampleLag sampleLagFunc, report lag.Report, flags lagFlags) {
	a.printWatchedReport(report, nil, flags)
	for a.stdout.firstError == nil && retry.Sleep(ctx, flags.interval) {
		next, err := sampleLag(ctx)
		if err == nil {
			a.printWatchedReport(next, &report, flags)
			report = next
		} else if ctx.Err() == nil {
			_, _ = fmt.Fprintf(a.stderr, "kafka-relay: no report at %s: %v\n", formatSeconds(time.Now()), err)
		}
	}
}

func (a *app) printWatchedReport(report lag.Report, previous *lag.Report, flags lagFlags) {
	if flags.asJSON {
		printJSON(a, report, jsontext.Multiline(false), jsontext.SpaceAfterColon(false))
		return
	}
	_, height := a.measureOutput()
	view := a.newLagView(flags)
	text := view.format(report, previous)
	if height == 0 {
		a.printf("%s\n", text)
		return
	}
	for !flags.showAll && view.maxRows > 1 && strings.Count(text, "\n") >= height {
		view.maxRows--
		text = view.format(report, previous)
	}
	const clearScreen = "\x1b[H\x1b[2J"
	a.printf("%s%s", clearScreen, text)
}
