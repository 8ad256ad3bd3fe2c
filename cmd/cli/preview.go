package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/preview"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newPreviewCommand() *cobra.Command {
	var fromStdin bool
	var count uint16
	var locationText, topic string
	cmd := &cobra.Command{
		Use:     "preview",
		Short:   "Show records before and after the steps (read-only)",
		Example: formatExamples("preview --count 20", "preview --at orders/0/635", "preview --stdin < events.jsonl"),
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("at") {
				return a.previewLocation(cmd.Context(), locationText)
			}
			if !fromStdin {
				return a.previewSource(cmd.Context(), topic, int(count))
			}
			if !cmd.Flags().Changed("count") {
				return a.previewLines(cmd.Context(), cmd.InOrStdin(), topic, math.MaxInt)
			}
			return a.previewLines(cmd.Context(), cmd.InOrStdin(), topic, int(count))
		},
	}
	cmd.Flags().BoolVar(&fromStdin, "stdin", false,
		"read one record value per line from standard input, instead of from the source cluster")
	cmd.Flags().Uint16VarP(&count, "count", "n", 5, "number of records to show; with --stdin, all unless this is set")
	cmd.Flags().StringVar(&locationText, "at", "", "show the source record at `TOPIC/PARTITION/OFFSET`")
	cmd.Flags().StringVar(&topic, "topic", "", "read only this source topic; with --stdin, apply its steps")
	cmd.MarkFlagsMutuallyExclusive("at", "topic")
	cmd.MarkFlagsMutuallyExclusive("at", "stdin")
	cmd.MarkFlagsMutuallyExclusive("at", "count")
	return cmd
}

// parseLocation parses the TOPIC/PARTITION/OFFSET of a flag or an argument.
func parseLocation(text string) (kafka.RecordLocation, error) {
	location, err := kafka.ParseRecordLocation(text)
	if err != nil {
		return location, usageError{err}
	}
	return location, nil
}

func (a *app) previewLocation(ctx context.Context, locationText string) error {
	location, err := parseLocation(locationText)
	if err != nil {
		return err
	}
	cfg, stages, err := a.loadPartialConfig(func(all config.ValidationErrors) config.ValidationErrors {
		return slices.DeleteFunc(all.FilterForSource(), func(each config.ValidationError) bool {
			return each.Key == "source.group" || each.Key == "source.topics"
		})
	})
	if err != nil {
		return err
	}
	input, err := preview.FetchAt(ctx, newCommandClients(), cfg, location, a.newQuietLogger(cfg))
	if err != nil {
		return err
	}
	summary, err := preview.Run(ctx, stages, input,
		func(title string, record testrunner.Record, outcome testrunner.Outcome) {
			a.printOutcome(title+", at "+testrunner.FormatTime(record.Timestamp), record, outcome)
		})
	if err != nil {
		return err
	}
	// One record says little about the spelling of a path, so the unmatched paths are omitted.
	summary.UnmatchedPaths = nil
	err = a.reportSummary(summary)
	if slices.Contains(cfg.SkipRecords, location.String()) {
		a.printf("skip_records lists it, so the relay skips it.\n")
	} else if summary.OutputCount > 0 {
		a.printf("A destination can still reject it for its size, its timestamp or a missing key.\n")
	}
	return err
}

// narrowSelection makes source select only topic, unless topic is empty. It rejects a topic that the settings would not
// relay, since a misspelt one would be shown without the steps of its entry.
func narrowSelection(source *config.Source, topic string) error {
	if topic == "" {
		return nil
	}
	hasSelection := len(source.Topics) > 0 || source.TopicPattern != nil
	if hasSelection && !source.SelectsTopic(topic) {
		return usageError{fmt.Errorf("--topic is %q, which the source settings do not select", topic)}
	}
	source.Topics = []string{topic}
	source.TopicPattern = nil
	return nil
}

func (a *app) previewSource(ctx context.Context, topic string, count int) error {
	cfg, stages, err := a.loadPartialConfig(config.ValidationErrors.FilterForSource)
	if err = cmp.Or(err, narrowSelection(&cfg.Source, topic)); err != nil {
		return err
	}
	input, err := preview.FetchLatest(ctx, newCommandClients(), cfg, count, a.newQuietLogger(cfg))
	if err != nil {
		return err
	}
	return a.runPreview(ctx, stages, input)
}

func (a *app) previewLines(ctx context.Context, stdin io.Reader, topic string, count int) error {
	cfg, stages, err := a.loadPartialConfig(config.ValidationErrors.FilterForOfflinePreview)
	if err = cmp.Or(err, narrowSelection(&cfg.Source, topic)); err != nil {
		return err
	}
	if cfg.Topics.HasSteps() && (len(cfg.Source.Topics) != 1 || cfg.Source.TopicPattern != nil) {
		return usageError{errors.New("the steps depend on the source topic; name it with --topic")}
	}
	return a.runPreview(ctx, stages, preview.ReadLines(ctx, cfg, stdin, count))
}

func (a *app) runPreview(ctx context.Context, stages pipeline.Pipeline, input preview.Input) error {
	summary, err := preview.Run(ctx, stages, input, a.printOutcome)
	if err != nil {
		return err
	}
	return a.reportSummary(summary)
}

// reportSummary prints summary, and fails if a step failed on any record, as the relay would.
func (a *app) reportSummary(summary preview.Summary) error {
	a.printf("%d in, %d out, %d filtered, %d failed\n",
		summary.InputCount, summary.OutputCount, summary.FilteredCount, summary.FailedCount)
	if len(summary.UnmatchedPaths) > 0 {
		a.printf("\nThese matched nothing in any record. Check their spelling:\n  %s\n",
			strings.Join(summary.UnmatchedPaths, "\n  "))
	}
	if summary.FailedCount > 0 {
		return reportedError{fmt.Errorf("%d records failed", summary.FailedCount)}
	}
	return nil
}

func (a *app) printOutcome(title string, input testrunner.Record, outcome testrunner.Outcome) {
	const indent = "\n          "
	a.printf("%s\n  before  %s\n", title, strings.Join(input.FormatLines(input), indent))
	for _, output := range outcome.Outputs {
		a.printf("  after   %s\n", strings.Join(output.FormatLines(input), indent))
	}
	if outcome.Failure != nil {
		a.printf("  FAILED  %s\n", testrunner.FormatFailure(outcome.Failure))
	} else if len(outcome.Outputs) == 0 {
		a.printf("  after   (filtered out)\n")
	}
	a.printf("\n")
}
