package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/kafkarelay/kafka-relay/internal/command/lag"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

// lagView formats a lag report as text.
type lagView struct {
	width   int
	maxRows int // of each table
}

func (a *app) newLagView(flags lagFlags) lagView {
	view := lagView{maxRows: 16}
	view.width, _ = a.measureOutput()
	if flags.showAll {
		view.maxRows = math.MaxInt
	}
	return view
}

// format takes a nil previous if there is no earlier report from which to compute rates.
func (v lagView) format(report lag.Report, previous *lag.Report) string {
	if report.Unit == lag.UnitBytes {
		return v.formatFileSummary(report, previous) + "\n" + v.formatPartitions(report)
	}
	sections := []string{v.formatSummary(report, previous)}
	if len(report.Topics) > 1 {
		sections = append(sections, v.formatTopics(report))
	}
	if len(report.Members) > 0 {
		sections = append(sections, v.formatMembers(report))
	}
	return strings.Join(append(sections, v.formatPartitions(report)), "\n")
}

func (v lagView) formatSummary(report lag.Report, previous *lag.Report) string {
	lines := table{{fmt.Sprintf("Group %s at %s: lag %s in %s partitions", testrunner.QuoteIfUnprintable(report.Group),
		formatSeconds(report.Time), humanize.Comma(report.Lag), humanize.Comma(int64(len(report.Partitions))))}}
	addLine := func(format string, values ...any) { lines = append(lines, []string{fmt.Sprintf(format, values...)}) }
	if previous != nil {
		addLine("%s", formatRates("Offsets", report, *previous))
	}
	counts := make(map[lag.State]int64)
	for _, partition := range report.Partitions {
		counts[partition.State]++
	}
	delete(counts, lag.StateOK)
	var states []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		states = append(states, humanize.Comma(counts[state])+" "+string(state))
	}
	if len(states) > 0 {
		addLine("Partitions by state: %s", strings.Join(states, ", "))
	}
	if report.LeaseGroup != "" {
		addLine("Lease group on the destination: %s", testrunner.QuoteIfUnprintable(report.LeaseGroup))
	}
	if len(report.Members) == 0 {
		addLine("The group has no members: no relay with this guarantee is running.")
	} else if report.IsRebalancing {
		addLine("The group is rebalancing, so partitions may lack an owner.")
	}
	return append(lines, formatProblems(report)...).format(0, v.width)
}

func (v lagView) formatFileSummary(report lag.Report, previous *lag.Report) string {
	lines := table{{fmt.Sprintf("At %s: lag %s bytes in %s files", formatSeconds(report.Time),
		humanize.Comma(report.Lag), humanize.Comma(int64(len(report.Partitions))))}}
	if previous != nil {
		lines = append(lines, []string{formatRates("Bytes", report, *previous)})
	}
	return append(lines, formatProblems(report)...).format(0, v.width)
}

func formatRates(unit string, report, previous lag.Report) string {
	committed, appended := report.Rates(previous)
	return fmt.Sprintf("%s per second: %s committed, %s appended",
		unit, humanize.Comma(int64(math.Round(committed))), humanize.Comma(int64(math.Round(appended))))
}

func formatProblems(report lag.Report) (lines table) {
	for _, problem := range report.Problems {
		lines = append(lines, []string{"INCOMPLETE: " + testrunner.QuoteIfUnprintable(problem)})
	}
	return lines
}

// formatTable formats the header and the first maxRows of rowCount rows.
func (v lagView) formatTable(header []string, flexibleColumn, rowCount int, formatRow func(int) []string) string {
	rows := table{header}
	for index := range min(rowCount, v.maxRows) {
		rows = append(rows, formatRow(index))
	}
	text := rows.format(flexibleColumn, v.width)
	if rowCount > v.maxRows {
		text += fmt.Sprintf("... and %s more; --all prints them\n", humanize.Comma(int64(rowCount-v.maxRows)))
	}
	return text
}

func (v lagView) formatTopics(report lag.Report) string {
	topics := slices.Clone(report.Topics)
	slices.SortStableFunc(topics, func(a, b lag.Topic) int { return cmp.Compare(b.Lag, a.Lag) })
	return v.formatTable([]string{"TOPIC", "PARTITIONS", "LAG"}, 0, len(topics), func(index int) []string {
		topic := topics[index]
		return []string{topic.Name, fmt.Sprint(topic.PartitionCount), humanize.Comma(topic.Lag)}
	})
}

func (v lagView) formatMembers(report lag.Report) string {
	header := []string{"OWNER", "CLIENT ID", "HOST", "PARTITIONS", "LAG"}
	return v.formatTable(header, 1, len(report.Members), func(index int) []string {
		member := report.Members[index]
		client := testrunner.QuoteIfUnprintable(member.ClientID)
		if member.InstanceID != "" {
			client += " (" + testrunner.QuoteIfUnprintable(member.InstanceID) + ")"
		}
		return []string{
			formatMemberNumber(index), client, testrunner.QuoteIfUnprintable(member.Host),
			fmt.Sprint(member.PartitionCount), humanize.Comma(member.Lag),
		}
	})
}

func formatMemberNumber(index int) string { return fmt.Sprint("#", index+1) }

// formatPartitions lists those that need attention first, and then those with the highest lag.
func (v lagView) formatPartitions(report lag.Report) string {
	partitions := slices.Clone(report.Partitions)
	if len(partitions) > v.maxRows {
		slices.SortStableFunc(partitions, func(a, b lag.Partition) int {
			if a.State.NeedsAttention() == b.State.NeedsAttention() {
				return cmp.Compare(b.KnownLag(), a.KnownLag())
			} else if a.State.NeedsAttention() {
				return -1
			}
			return 1
		})
	}
	owners := make(map[string]string)
	for index, member := range report.Members {
		owners[member.ID] = formatMemberNumber(index)
	}
	var badRecord *kafka.RecordLocation
	header := []string{"PARTITION", "COMMITTED", "LAG", "OWNER", "STATE"}
	if report.Unit == lag.UnitBytes {
		header = []string{"PARTITION", "POSITION", "LAG BYTES", "FILE", "STATE"}
	}
	text := v.formatTable(header, 4, len(partitions), func(index int) []string {
		partition := partitions[index]
		committed, lagText, owner := "-", "?", "-"
		if partition.Committed != nil {
			committed = fmt.Sprint(*partition.Committed)
		}
		if partition.Lag != nil {
			lagText = humanize.Comma(*partition.Lag)
		}
		if partition.Owner != nil {
			owner = owners[*partition.Owner]
		} else if partition.File != "" {
			owner = testrunner.QuoteIfUnprintable(partition.File)
		}
		if badRecord == nil && (partition.State == lag.StatePaused || partition.State == lag.StateHalted) {
			badRecord = &kafka.RecordLocation{TopicPartition: partition.Name(), Offset: *partition.Committed}
		}
		return []string{partition.Name().String(), committed, lagText, owner, formatPartitionState(partition)}
	})
	if badRecord != nil {
		text += fmt.Sprintf("\nTo see a bad record: kafka-relay preview --at %s\n", badRecord)
	}
	return text
}

func formatPartitionState(partition lag.Partition) string {
	text := string(partition.State)
	switch partition.State {
	case lag.StatePaused:
		text += " since " + formatSeconds(partition.PausedSince)
		if partition.PausedStep != "" {
			text += " by " + testrunner.QuoteIfUnprintable(partition.PausedStep)
		}
	case lag.StateDeleted:
		text += ": " + humanize.Comma(partition.DeletedCount) + " offsets lost"
	case lag.StateBeyondEnd:
		text += fmt.Sprintf(": the log ends at %d", *partition.End)
	}
	return text
}
