package filesource_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/tail"
)

func hashPath(hostName, path string, partition int32) int32 {
	var batch record.Batch
	batch.Reset(tail.Topic, partition)
	batch.AddInput(0, nil, nil, []record.Header{{Key: tail.PathHeader, Value: []byte(path)}}, time.Time{})
	return filesource.NewPathHasher(config.Source{Name: hostName})(&batch)
}

func TestSettingsAndFetcherNameTheSameTopic(t *testing.T) {
	if config.FilesTopic != tail.Topic {
		t.Errorf("config.FilesTopic is %q, and tail.Topic is %q", config.FilesTopic, tail.Topic)
	}
}

// A change of the hash would move each file to another destination partition at an upgrade.
func TestPathHashIsFixedAndIndependentOfThePartitionIndex(t *testing.T) {
	const expected = 2011736496
	for partition := range int32(3) {
		actual := hashPath("node-1", "/var/log/app.log", partition)
		if actual != expected {
			t.Errorf("the hash of partition %d is %d, expected %d", partition, actual, expected)
		}
	}
}

func TestPathHashSpreadsHostsAndPaths(t *testing.T) {
	const sampleCount, partitionCount = 1600, 16
	for name, hashSample := range map[string]func(index int) int32{
		"hosts": func(index int) int32 { return hashPath(fmt.Sprint("node-", index), "/app.log", 0) },
		"paths": func(index int) int32 { return hashPath("node", fmt.Sprintf("/app-%d.log", index), 0) },
	} {
		counts := make([]int, partitionCount)
		for index := range sampleCount {
			counts[hashSample(index)%partitionCount]++
		}
		const mean = sampleCount / partitionCount
		if slices.Min(counts) < mean/2 || slices.Max(counts) > mean*3/2 {
			t.Errorf("the %s have the counts %v by partition, expected about %d each", name, counts, mean)
		}
	}
}
