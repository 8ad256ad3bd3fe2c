package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/command/verify"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newVerifyCommand() *cobra.Command {
	var flags migrationFlags
	var allowDuplicates bool
	const short = "Find missing, duplicate, reordered and altered records"
	cmd := newCommand("verify", short, func(ctx context.Context) error {
		return a.runVerify(ctx, flags, allowDuplicates)
	})
	cmd.Example = formatExamples("verify", "verify --to archive --wait --json")
	a.addMigrationFlags(cmd, &flags)
	cmd.Flags().BoolVar(&allowDuplicates, "allow-repeats", false,
		"exit 0 if the only differences are duplicates, which a crash can cause")
	return cmd
}

func (a *app) runVerify(ctx context.Context, flags migrationFlags, allowDuplicates bool) error {
	var report verify.Report
	var differs bool
	err := a.withClusterPair(ctx, flags.Options, func(pair *migration.ClusterPair) (err error) {
		report, err = verify.Run(ctx, pair)
		differs = report.HasDifferences(allowDuplicates, pair.Config.ErrorPolicy().CommitsBadRecords())
		return err
	})
	if err != nil {
		return err
	}
	passed := !differs && len(report.Unverified) == 0
	if flags.asJSON {
		printJSON(a, struct {
			Passed bool `json:"passed"`
			verify.Report
		}{passed, report})
	} else {
		a.printReport(report, differs)
	}
	if !passed {
		return reportedError{errors.New("the copy is not complete")}
	}
	return nil
}

func (a *app) printReport(report verify.Report, differs bool) {
	a.printf("The steps output %d records for %d source records. The destination holds %d:\n",
		report.Expected, report.Source, report.Destination)
	a.printDestinationCounts(report)
	for _, note := range report.Notes {
		a.printf("%s\n", testrunner.QuoteIfUnprintable(note))
	}
	formatCounts := func(name string, counts map[verify.Kind]int64) []string {
		row := []string{name}
		for _, kind := range verify.Kinds() {
			row = append(row, fmt.Sprint(counts[kind]))
		}
		return row
	}
	rows := [][]string{{}, {"TOPIC", "MISSING", "REPEATED", "REORDERED", "ALTERED", "UNEXPECTED", "BAD"}}
	for _, topic := range slices.Sorted(maps.Keys(report.Topics)) {
		rows = append(rows, formatCounts(topic, report.Topics[topic]))
	}
	rows = append(rows, formatCounts("(all)", report.Differences), nil)
	if len(report.Examples) > 0 {
		rows = append(rows, []string{"EXAMPLE", "SOURCE", "DESTINATION"})
		for _, example := range report.Examples {
			destination := formatLocation(example.Destination)
			if example.Reason != "" {
				destination = testrunner.QuoteIfUnprintable(example.Reason)
			}
			rows = append(rows, []string{string(example.Kind), formatLocation(example.Source), destination})
		}
		rows = append(rows, nil)
	}
	a.printTable(rows)
	if report.RelayLag > 0 {
		a.printf("The relay's consumer group is stalled with a lag of %d offsets. Run the relay, and add --wait.\n"+
			"If the relay is running, kafka-relay lag shows whether a partition is paused.\n", report.RelayLag)
	}
	for _, reason := range report.Unverified {
		a.printf("%s\n", reason)
	}
	a.printList("Not verified", report.OtherDestinations)
	a.printf("%s.\n", formatVerdict(report, differs))
}

// printDestinationCounts prints counts whose sum is report.Destination.
func (a *app) printDestinationCounts(report verify.Report) {
	differingCount := report.Destination - report.Matched - report.Superseded - report.Outside - report.Foreign
	a.printf("  %d match\n", report.Matched)
	for _, category := range []struct {
		count int64
		text  string
	}{
		{report.Superseded, "are tombstones or older records of a key, in compacted topics"},
		{report.Outside - report.Unexplained, "are not compared: from outside the range, or no longer at the source"},
		{report.Unexplained, "are not compared: the source has no such record, and may have deleted it"},
		{report.Foreign, "are not compared: from other sources"},
		{differingCount, "differ or are duplicates"},
	} {
		if category.count > 0 {
			a.printf("  %d %s\n", category.count, category.text)
		}
	}
}

// formatVerdict returns the last line, which claims no more than the report covers.
func formatVerdict(report verify.Report, differs bool) string {
	badCount := report.Differences[verify.Bad]
	verdict := logevent.VerifyComplete
	switch {
	case differs:
		return logevent.VerifyDiffers
	case len(report.Unverified) > 0:
		return logevent.VerifyNotVerified
	case badCount > 0 && report.Skipped > 0:
		verdict = fmt.Sprintf("The copy lacks only the %d bad records that on_error dead-letters or skips, "+
			"and the %d that skip_records lists", badCount, report.Skipped)
	case report.Skipped > 0:
		verdict = fmt.Sprintf("The copy lacks only the %d records that skip_records lists", report.Skipped)
	case badCount > 0:
		verdict = fmt.Sprintf("The copy lacks only the %d bad records that on_error dead-letters or skips", badCount)
	case report.Expected == 0:
		return logevent.VerifyNothingCompared +
			": the source has no records in the range, or none is relayed to this destination"
	}
	if len(report.OtherDestinations) > 0 {
		verdict += ", at this destination"
	}
	if report.StartsAtFailover {
		verdict += ", " + logevent.VerifySinceFailover
	}
	if report.DeletedOffsets > 0 || report.Unexplained > 0 {
		verdict += ", " + logevent.VerifyRetainedOnly
	}
	if report.ReplacedKeys > 0 || report.IgnoresContent || report.Looped > 0 {
		verdict += ", apart from what is noted above"
	}
	return verdict
}

func formatLocation(location *verify.RecordLocation) string {
	if location == nil {
		return "-"
	}
	return fmt.Sprintf("%s[%d] offset %d", location.Topic, location.Partition, location.Offset)
}
