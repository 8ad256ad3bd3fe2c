package kafka

import (
	"fmt"
	"slices"
	"strings"
)

// FormatPartitions returns a list such as "orders[0-199], users[3]". partitions may have duplicates.
func FormatPartitions(partitions []TopicPartition) string {
	const maxRangeCount = 50
	partitions = slices.Compact(slices.SortedFunc(slices.Values(partitions), TopicPartition.Compare))
	var ranges []string
	for len(partitions) > 0 && len(ranges) < maxRangeCount {
		first := partitions[0]
		count := 1
		for count < len(partitions) &&
			partitions[count] == (TopicPartition{Topic: first.Topic, Partition: first.Partition + int32(count)}) {
			count++
		}
		text := first.String()
		if count > 1 {
			text = fmt.Sprintf("%s[%d-%d]", first.Topic, first.Partition, partitions[count-1].Partition)
		}
		ranges = append(ranges, text)
		partitions = partitions[count:]
	}
	list := strings.Join(ranges, ", ")
	if len(partitions) > 0 {
		list += fmt.Sprintf(" and %d more", len(partitions))
	}
	return list
}
