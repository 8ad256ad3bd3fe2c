package cli_test

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/command/preview"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestPreviewAtNeedsOnlyTheBrokersAndDetectsCompaction(t *testing.T) {
	fake := kfake.MustCluster(kfake.NumBrokers(1))
	defer fake.Close()
	source, err := kafkatest.AttachCluster(fake.ListenAddrs()[0])
	kafkatest.RequireNoError(t, err)
	defer source.Close()
	kafkatest.RequireNoError(
		t,
		source.CreateTopic(t.Context(), "rows", 1, map[string]string{"cleanup.policy": "compact"}),
	)
	for _, record := range [][2]string{{"a", "kept"}, {"b", "old"}, {"b", "new"}, {"c", "last"}} {
		records := slices.Values([]*kgo.Record{kgo.KeyStringRecord(record[0], record[1])})
		kafkatest.RequireNoError(t, source.ProduceRecords(t.Context(), "rows", records))
	}
	fake.Compact()
	t.Setenv("RELAY_SOURCE_BROKERS", source.Address)
	for _, client := range []string{"franz", "confluent"} {
		t.Setenv("RELAY_CLIENT", client)
		assertRun(t, "preview --at rows/0/1", 1, preview.ErrCompacted.Error())
		assertRun(t, "preview --at rows/0/2", 0, "new")
	}
}
