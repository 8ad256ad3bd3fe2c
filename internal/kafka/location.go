package kafka

import (
	"fmt"
	"strconv"
	"strings"
)

// RecordLocation identifies one record of a cluster.
type RecordLocation struct {
	TopicPartition
	Offset int64
}

// String returns the form that ParseRecordLocation accepts.
func (l RecordLocation) String() string {
	return fmt.Sprintf("%s/%d/%d", l.Topic, l.Partition, l.Offset)
}

// ParseRecordLocation parses TOPIC/PARTITION/OFFSET. Its error begins with the quoted text.
func ParseRecordLocation(text string) (RecordLocation, error) {
	fields := strings.Split(text, "/")
	if len(fields) != 3 {
		return RecordLocation{}, fmt.Errorf("%q is not TOPIC/PARTITION/OFFSET, such as orders/0/635", text)
	}
	if err := CheckTopicName(fields[0]); err != nil {
		return RecordLocation{}, fmt.Errorf("%q has an invalid topic: %w", text, err)
	}
	partition, err := strconv.ParseUint(fields[1], 10, 31)
	if err != nil {
		return RecordLocation{}, fmt.Errorf("%q has partition %q; use one integer from 0", text, fields[1])
	}
	offset, err := strconv.ParseUint(fields[2], 10, 63)
	if err != nil {
		return RecordLocation{}, fmt.Errorf("%q has offset %q; use one integer from 0", text, fields[2])
	}
	return RecordLocation{TopicPartition{fields[0], int32(partition)}, int64(offset)}, nil
}
