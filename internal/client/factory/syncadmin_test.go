package factory

import (
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/confluent"
	"github.com/kafkarelay/kafka-relay/internal/kafka/franz"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// syncResponses are the results of the requests that sync repeats.
type syncResponses struct {
	topics       map[string]kafka.Topic
	leaders      map[kafka.TopicPartition]bool
	starts, ends kafka.Offsets
	groups       []string
	offsets      kafka.CommittedOffsets
}

func collectSyncResponses(t *testing.T, admin kafka.Admin, partitions []kafka.TopicPartition) (r syncResponses) {
	t.Helper()
	var errs [6]error
	names := kafka.CollectTopicNames(partitions)
	r.topics, errs[0] = admin.DescribeTopics(t.Context(), names)
	r.leaders, errs[1] = admin.ListLeaders(t.Context(), names)
	r.starts, errs[2] = admin.ListLogStartOffsets(t.Context(), partitions)
	r.ends, errs[3] = admin.ListHighWatermarks(t.Context(), partitions)
	r.groups, errs[4] = admin.ListGroupNames(t.Context())
	r.offsets, errs[5] = admin.Group("synced").FetchAllOffsets(t.Context())
	kafkatest.RequireNoError(t, errors.Join(errs[:]...))
	return r
}

func TestSyncAdminAgreesWithItsFallback(t *testing.T) {
	const topicCount = 20 // some of the random ids have a character in which the base64 alphabets differ
	fake := kfake.MustCluster(kfake.NumBrokers(2))
	defer fake.Close()
	producer, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...))
	kafkatest.RequireNoError(t, err)
	defer producer.Close()
	var partitions []kafka.TopicPartition
	commits := make(kafka.CommittedOffsets)
	for index := range topicCount {
		partition := kafka.TopicPartition{Topic: fmt.Sprint("topic", index), Partition: int32(index % 2)}
		kafkatest.RequireNoError(t, fake.CreateTopic(partition.Topic, partition.Partition+1, nil))
		partitions = append(partitions, partition)
		commits[partition] = kafka.OffsetAndMetadata{Position: kafka.NewPosition(int64(index)), Metadata: "metadata"}
	}
	kafkatest.RequireNoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: "topic0"}).FirstErr())
	cfg := config.Default()
	cfg.Source.Brokers = fake.ListenAddrs()
	cluster := newCluster(cfg, cfg.Source.Connection, zap.NewNop())
	fallback := confluent.NewLazyAdmin(cluster, "relay")
	admin, err := franz.NewSyncAdmin(cluster, fallback)
	kafkatest.RequireNoError(t, err)
	defer admin.Close()

	missing := []kafka.TopicPartition{{Topic: "topic0", Partition: 7}}
	_, expectedErr := fallback.ListHighWatermarks(t.Context(), missing)
	if _, err := admin.ListHighWatermarks(t.Context(), missing); err == nil || err.Error() != fmt.Sprint(expectedErr) {
		t.Errorf("a missing partition returned error %v, expected %v", err, expectedErr)
	}
	kafkatest.RequireNoError(t, admin.Group("synced").AlterGroupOffsets(t.Context(), commits))
	expected := collectSyncResponses(t, fallback, partitions)
	if !reflect.DeepEqual(expected.offsets, commits) || expected.ends[partitions[0]] != 1 {
		t.Errorf("the fallback returned %+v, expected commits %v and one record", expected, commits)
	}
	fallback.Close() // its requests now fail
	kafkatest.RequireNoError(t, admin.Group("synced").AlterGroupOffsets(t.Context(), commits))
	actual := collectSyncResponses(t, admin, partitions)
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("responses are %+v, expected %+v", actual, expected)
	}
}
