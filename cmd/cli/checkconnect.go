package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/command/check"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const (
	topicExists  = "exists"
	topicMissing = "would be created"
)

func (p checkPrinter) ReportEndpoints(endpoints []check.Endpoint) {
	var rows table
	for _, endpoint := range endpoints {
		rows = append(rows, []string{endpoint.Name + ":", endpoint.State})
	}
	p.printf("\n")
	p.printFittedTable(rows, 1)
	p.printf("\n")
}

func (p checkPrinter) ReportTopics(plans []topics.TopicPlan, omittedTopics []string, isEmptySelection bool) {
	if isEmptySelection {
		p.printf("No source topic is selected yet. Patterns must match whole names.\n")
	} else if len(plans) > 0 {
		p.printTopicPlans(plans)
	}
	if len(omittedTopics) > 0 {
		p.printf("\n")
		p.printMessage("These %s: %s", topics.OmittedMessage, strings.Join(omittedTopics, ", "))
	}
}

func (p checkPrinter) ReportEntryWarnings(warnings []string) {
	for _, warning := range warnings {
		p.printMessage("Warning: %s", warning)
	}
}

// footnotes holds the details that many rows of a table share.
type footnotes struct{ rows table }

// add returns the label of the footnote that has text.
func (f *footnotes) add(text string) string {
	index := slices.IndexFunc(f.rows, func(row []string) bool { return row[1] == text })
	if index < 0 {
		index = len(f.rows)
		f.rows = append(f.rows, []string{fmt.Sprintf("[%d]", index+1), text})
	}
	return f.rows[index][0]
}

func (p checkPrinter) printTopicPlans(plans []topics.TopicPlan) {
	rows := table{{"TOPIC", "PARTITIONS", "PARTITIONING", "DESTINATION TOPIC"}}
	var notes footnotes
	for _, plan := range plans {
		name := p.formatTopicMapping(plan)
		if plan.OnDemand {
			rows = append(rows, []string{name, "", "", "created on demand"})
			continue
		}
		state := topicExists
		if plan.Create != nil {
			state = topicMissing + " " + notes.add(formatNewTopic(plan.Create))
		} else if plan.NeedsMorePartitions() {
			state += " " + notes.add("needs more partitions")
		}
		partitionCounts := fmt.Sprintf("%d -> %d", plan.Source.PartitionCount, plan.PartitionCount)
		if p.config.Source.ReadsFiles() {
			partitionCounts = fmt.Sprint(plan.PartitionCount)
		}
		rows = append(rows, []string{name, partitionCounts, string(plan.Rule), state})
	}
	p.printFittedTable(rows, 0)
	p.printFittedTable(notes.rows, 1)
	for _, plan := range plans {
		for _, warning := range plan.Warnings {
			p.printMessage("Warning for %s -> %s: %s", plan.Source.Name, plan.Topic, warning)
		}
	}
}

// formatTopicMapping omits a destination topic that has its source's name.
func (p checkPrinter) formatTopicMapping(plan topics.TopicPlan) string {
	text := plan.Source.Name
	if plan.Topic != plan.Source.Name {
		text += " -> " + cmp.Or(plan.Topic, "(set by a step)")
	}
	if len(p.config.Destinations) > 0 {
		text += " at " + plan.Destination
	}
	return text
}

// ReportForwarding lists the topics by destination and result, and explains each reason once.
func (p checkPrinter) ReportForwarding(results []check.Forwarding) {
	if len(results) == 0 {
		return
	}
	topicNames := make(map[string][]string) // by formatted result
	reasons := make(map[status.ReencodeReason]bool)
	for _, result := range results {
		label := "eligible"
		if result.Reason != "" {
			label = "no: " + string(result.Reason)
		}
		if len(p.config.Destinations) > 0 && result.Destination != "" {
			label += ", at " + result.Destination
		}
		topicNames[label] = append(topicNames[label], result.Topic)
		reasons[result.Reason] = true
	}
	rows := table{{"FORWARDING", "TOPICS"}}
	for _, label := range slices.Sorted(maps.Keys(topicNames)) {
		rows = append(rows, []string{label, strings.Join(topicNames[label], ", ")})
	}
	p.printf("\n")
	p.printFittedTable(rows, 1)
	p.printf("\n")
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		description, advice := reason.Describe()
		if reason == "" {
			description = "Batches are forwarded whole if their size, codec and format allow it."
			advice = "check does not test that; a running relay's status page has the result."
		}
		p.printParagraph("%s: %s %s", cmp.Or(string(reason), "eligible"), description, advice)
	}
}

func (p checkPrinter) ReportSync(sync check.Sync) {
	state := topicExists
	if sync.ToCreate != nil {
		state = topicMissing + ": " + formatNewTopic(sync.ToCreate)
	}
	p.printf("\n")
	p.printParagraph("State topic %s, on the destination, %s", sync.StateTopic, state)
	p.printList("Synced groups", sync.Groups)
}

func (p checkPrinter) ReportDeadLetterTopic(toCreate *kafka.NewTopic) {
	state := topicExists
	if toCreate != nil {
		state = topicMissing + ": " + formatNewTopic(toCreate)
	}
	p.printf("\n")
	p.printParagraph("Dead-letter topic %s, on the %s, %s",
		p.config.DeadLetter.Topic, p.config.DeadLetterConnection().Side, state)
}

func (p checkPrinter) ReportLeases(group string, leases []lease.Topic) {
	p.printf("\n")
	p.printParagraph("Offsets are committed on the destination, in consumer group %s.", group)
	for _, topic := range leases {
		state := topicMissing
		if topic.Exists {
			state = topicExists
		}
		p.printf("Lease topic of %s:\n  %s  %s\n", topic.Source, topic.Name, state)
	}
}

func (p checkPrinter) ReportFailback(start *syncstate.Start) {
	p.printf("\n")
	p.printFailback(start.FenceTime, start.Tails)
}

func formatNewTopic(topic *kafka.NewTopic) string {
	text := "replication=default"
	if topic.ReplicationFactor > 0 {
		text = fmt.Sprintf("replication=%d", topic.ReplicationFactor)
	}
	for _, name := range slices.Sorted(maps.Keys(topic.Config)) {
		text += " " + name + "=" + topic.Config[name]
	}
	return text
}
