package kafka

import (
	"strings"
	"testing"
)

func TestPartitionListMergesRangesAndIsBounded(t *testing.T) {
	var partitions []TopicPartition
	for _, number := range []int32{4, 1, 0, 2, 1} {
		partitions = append(partitions, TopicPartition{Topic: "a", Partition: number})
	}
	partitions = append(partitions, TopicPartition{Topic: "b", Partition: 5})
	actual := FormatPartitions(partitions)
	if actual != "a[0-2], a[4], b[5]" {
		t.Errorf("FormatPartitions = %q", actual)
	}

	partitions = nil
	for index := range int32(60) {
		partitions = append(partitions, TopicPartition{Topic: "a", Partition: 2 * index})
	}
	actual = FormatPartitions(partitions)
	if !strings.HasSuffix(actual, "a[98] and 10 more") {
		t.Errorf("FormatPartitions = %q, expected 50 ranges and the count of the others", actual)
	}
}
