package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/command/offsets"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newOffsetsCommand() *cobra.Command {
	var flags migrationFlags
	var options offsets.Options
	var groups []string
	const short = "Translate consumer group offsets to the destination"
	cmd := newCommand("offsets --groups NAME,...", short, func(ctx context.Context) error {
		options.Groups = config.SplitGroupPatterns(strings.Join(groups, ","))
		if len(options.Groups) == 0 {
			return usageError{errors.New("--groups is required; '.*' selects all groups of the relayed topics")}
		}
		return a.runOffsets(ctx, flags, options)
	})
	cmd.Long = "Offset translation: map the committed offsets of consumer groups at the source\n" +
		"to the destination, so that the consumers can migrate without skipping a record.\n" +
		"Without --apply, nothing is committed."
	cmd.Example = formatExamples("offsets --groups billing,'audit.*'", "offsets --groups billing --apply")
	a.addMigrationFlags(cmd, &flags)
	cmd.Flags().StringArrayVar(&groups, "groups", nil,
		"`names` of consumer groups at the source, or regular expressions that match whole names")
	cmd.Flags().BoolVar(&options.Apply, "apply", false, "commit the translated offsets at the destination")
	cmd.Flags().BoolVar(&options.Rewind, "rewind", false,
		"also overwrite committed offsets at the destination that are higher than the translated ones")
	return cmd
}

func (a *app) runOffsets(ctx context.Context, flags migrationFlags, options offsets.Options) error {
	var groups []*offsets.Group
	err := a.withClusterPair(ctx, flags.Options, func(pair *migration.ClusterPair) (err error) {
		groups, err = offsets.Translate(ctx, pair, options)
		return err
	})
	if flags.asJSON && groups != nil {
		printJSON(a, groups)
	} else {
		for _, group := range groups {
			a.printGroup(group, options.Apply)
		}
	}
	isRejected := func(group *offsets.Group) bool { return group.RejectionReason != "" }
	if err == nil && slices.ContainsFunc(groups, isRejected) {
		return reportedError{errors.New("a consumer group was rejected")}
	}
	return err
}

func (a *app) printGroup(group *offsets.Group, apply bool) {
	rows := [][]string{{"SOURCE", "OFFSET", "DESTINATION", "OFFSET", "METHOD"}}
	for _, result := range group.Partitions {
		source := result.SourceTopic
		sourceOffset := "(all consumed)"
		if result.SourceOffset != nil {
			source = fmt.Sprintf("%s[%d]", result.SourceTopic, result.Partition)
			sourceOffset = fmt.Sprint(*result.SourceOffset)
		}
		method := string(result.Method)
		if result.KeptOffset != nil {
			method += fmt.Sprintf("; keeping committed offset %d, unless you add --rewind", *result.KeptOffset)
		}
		destination := fmt.Sprintf("%s[%d]", result.DestinationTopic, result.Partition)
		rows = append(rows, []string{source, sourceOffset, destination, fmt.Sprint(result.DestinationOffset), method})
	}
	a.printf("Group %s\n", testrunner.QuoteIfUnprintable(group.Name))
	if len(group.Partitions) > 0 {
		a.printTable(rows)
	}
	a.printList("The group also has offsets on topics that are not relayed", group.OtherTopics)
	a.printList("auto.offset.reset applies to the partitions with no offset at the source", group.UncommittedPartitions)
	if group.HasSourceMembers {
		a.printf("The group is active at the source; records that it consumes from now on will be duplicates.\n")
	}
	switch {
	case group.RejectionReason != "":
		a.printf(logevent.GroupRejected+": %s\n\n", testrunner.QuoteIfUnprintable(group.RejectionReason))
	case group.Applied:
		a.printf("Committed at the destination.\n\n")
	case apply:
		a.printf("Nothing was committed.\n\n")
	default:
		a.printf("Nothing was committed; add --apply to commit these offsets.\n\n")
	}
}
