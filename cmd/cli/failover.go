package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/command/failover"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

type failoverFlags struct{ apply, unfence, force, asJSON bool }

func (a *app) newFailoverCommand() *cobra.Command {
	var flags failoverFlags
	const short = "Fence the relay, and commit the last synced offsets"
	cmd := newCommand("failover", short, func(ctx context.Context) error {
		if flags.force && !flags.unfence {
			return usageError{errors.New("--force applies only to --unfence")}
		}
		return a.runFailover(ctx, flags)
	})
	cmd.Long = "Disaster recovery: make the destination ready to replace the source. It needs\n" +
		"only the destination. Without --apply, it prints what was replicated and what\n" +
		"would be committed. It is safe to run again."
	cmd.Example = formatExamples("failover", "failover --apply")
	cmd.Flags().BoolVar(&flags.apply, "apply", false, "fence the relay, commit the offsets, and grant write ACLs")
	cmd.Flags().BoolVar(&flags.unfence, "unfence", false, "lift a mistaken fence; this needs the source too")
	cmd.Flags().BoolVar(&flags.force, "force", false, "unfence although the destination has been written since")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print the result as JSON, with every offset")
	cmd.MarkFlagsMutuallyExclusive("apply", "unfence")
	return cmd
}

func (a *app) runFailover(ctx context.Context, flags failoverFlags) error {
	cfg, validationErrors := config.Load(a.configFile)
	factory.ValidateSettings(&cfg, &validationErrors)
	validationErrors = validationErrors.FilterForClusters(true)
	if !flags.unfence {
		validationErrors = validationErrors.FilterForDestination()
	}
	if len(validationErrors) > 0 {
		return validationErrors
	}
	if err := requireSourceCluster(&cfg, "it moves consumer groups from one cluster to another"); err != nil {
		return err
	}
	log := a.newQuietLogger(cfg)
	standby, err := failover.Open(ctx, &cfg, factory.New(cfg, nil, log), log)
	if err != nil {
		return err
	}
	defer standby.Close()
	standby.OnWait = func(duration time.Duration) {
		_, _ = fmt.Fprintf(a.stderr, "The fence is written. Waiting %s until no relay can write.\n", duration)
	}
	run := standby.Preview
	if flags.apply {
		run = standby.Apply
	} else if flags.unfence {
		if err := standby.Unfence(ctx, flags.force); err != nil {
			return err
		}
	}
	report, err := run(ctx)
	if report != nil && flags.asJSON {
		printJSON(a, report)
	} else if report != nil {
		a.printFailoverReport(report, flags)
	}
	if err == nil && flags.apply && !report.IsApplied {
		return errors.New("the relay is fenced, but a consumer group is not committed; fix that, and run this again")
	}
	return err
}

func (a *app) printFailoverReport(report *failover.Report, flags failoverFlags) {
	if !flags.unfence {
		a.printReplicatedTopics(report.Topics)
		a.printSyncedGroups(report.Groups, flags.apply)
		if len(report.WriteACLs) > 0 {
			a.printf("Write ACLs that a failover grants: %d. --json lists them.\n\n", len(report.WriteACLs))
		}
		if report.Failback != nil {
			a.printFailback(report.Failback.FenceTime, report.Failback.Unreplicated)
			a.printf("\n")
		}
		for _, warning := range report.Warnings {
			a.printMessage("Warning: %s", warning)
		}
	}
	fence := report.Fence
	switch {
	case fence == nil && flags.unfence:
		a.printf("The relay is not fenced. One that is running resumes by itself.\n")
	case fence == nil:
		a.printf("The relay is not fenced, and nothing was changed; add --apply to fail over.\n")
	case !fence.IsComplete:
		a.printParagraph("The failover of %s has not finished; run it again with --apply.", formatSeconds(fence.Time))
	case report.IsApplied:
		a.printParagraph("The relay is fenced since %s. Start the consumers and producers on the destination.",
			formatSeconds(fence.Time))
	default:
		a.printf("The relay is fenced since %s.\n", formatSeconds(fence.Time))
	}
}

func (a *app) printReplicatedTopics(topics []failover.Topic) {
	if len(topics) == 0 {
		return
	}
	rows := table{{"TOPIC", "LAST REPLICATED RECORD"}}
	for _, topic := range topics {
		name, lastRecord := topic.Name, "none"
		if topic.DestinationTopic != topic.Name {
			name += " -> " + topic.DestinationTopic
		}
		if topic.LastRecordTime != nil {
			lastRecord = formatSeconds(*topic.LastRecordTime)
		}
		rows = append(rows, []string{name, lastRecord})
	}
	a.printFittedTable(rows, 0)
	a.printf("\n")
}

func (a *app) printSyncedGroups(groups []failover.Group, isApplied bool) {
	if len(groups) == 0 {
		a.printf("The relay has stored the offsets of no consumer group.\n\n")
		return
	}
	rows := table{{"GROUP", "PARTITIONS", "OFFSETS"}}
	for _, group := range groups {
		rows = append(rows, []string{
			testrunner.QuoteIfUnprintable(group.Name), fmt.Sprint(len(group.Offsets)), describeGroup(group, isApplied),
		})
	}
	a.printFittedTable(rows, 2)
	a.printf("\n")
}

func describeGroup(group failover.Group, isApplied bool) string {
	if group.Problem != "" {
		return "CANNOT COMMIT: " + testrunner.QuoteIfUnprintable(group.Problem)
	}
	changeLabel := "to commit"
	if isApplied {
		changeLabel = "committed now"
	}
	var parts []string
	addCount := func(count int, label string) {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, label))
		}
	}
	addCount(group.ChangedCount, changeLabel)
	addCount(len(group.Offsets)-group.ChangedCount-group.AheadCount, "committed already")
	addCount(group.AheadCount, "consumed further on the destination")
	return strings.Join(parts, ", ")
}

func (a *app) printFailback(fenceTime time.Time, tails []syncstate.Tail) {
	const prefix = "This relay began at the opposite relay's fence of %s. "
	if len(tails) == 0 {
		a.printParagraph(prefix+"The destination has no unreplicated records from before it.", formatSeconds(fenceTime))
		return
	}
	a.printParagraph(prefix+"These offsets of the destination are not known to have been replicated before it. "+
		"If that relay crashed, the first records of a range may have been.", formatSeconds(fenceTime))
	rows := table{{"PARTITION", "FIRST OFFSET", "LAST OFFSET"}}
	for _, tail := range tails {
		partition := kafka.TopicPartition{Topic: tail.Topic, Partition: tail.Partition}
		rows = append(rows, []string{partition.String(), fmt.Sprint(tail.FirstOffset), fmt.Sprint(tail.EndOffset - 1)})
	}
	a.printFittedTable(rows, 0)
}
