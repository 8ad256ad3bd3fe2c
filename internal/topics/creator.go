package topics

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// Creator plans and creates topics on one cluster.
type Creator struct {
	cluster   cluster
	side      config.Side
	overrides config.NewTopics
	advice    string // appended to the error for a topic that the cluster rejects
	log       *zap.Logger
}

// Creator returns a Creator for the destination. advice is appended to the error for a topic that the cluster rejects.
func (d *DestinationTopics) Creator(advice string) Creator {
	return Creator{cluster{d.admin, d.ClusterInfo()}, d.settings.Side, d.settings.NewTopics, advice, d.log}
}

func (d *DestinationTopics) newRelayedTopicCreator() Creator {
	settings := d.settings.SettingKey("new_topics")
	if len(d.cache.config.Topics) > 0 {
		settings += " and topics"
	}
	return d.Creator("check " + settings + ", in whose config null removes a key, or create the topic yourself")
}

func (c Creator) describeDefaults(ctx context.Context) (topicDefaults, error) {
	brokerConfig, err := c.cluster.DescribeBrokerConfig(ctx)
	return topicDefaults{c.cluster.BrokerCount, brokerConfig, c.overrides}, err
}

// PlanInternalTopics returns topics for the relay's own state, with unlimited retention, in a form that the cluster
// accepts. partitionCounts is keyed by topic name. It creates nothing.
func (c Creator) PlanInternalTopics(ctx context.Context, partitionCounts map[string]int32) ([]kafka.NewTopic, error) {
	if len(partitionCounts) == 0 {
		return nil, nil
	}
	defaults, err := c.describeDefaults(ctx)
	if err != nil {
		return nil, err
	}
	var specs []topicSpec
	for _, name := range slices.Sorted(maps.Keys(partitionCounts)) {
		specs = append(specs, newInternalTopicSpec(name, partitionCounts[name], defaults))
	}
	return c.negotiateSpecs(ctx, specs)
}

// PlanStateTopic is PlanInternalTopics for a compacted topic with one partition. It returns nothing if that exists.
func (c Creator) PlanStateTopic(ctx context.Context, name string, maxBatchBytes int64) ([]kafka.NewTopic, error) {
	existing, err := c.cluster.DescribeTopics(ctx, []string{name})
	if err != nil || len(existing) > 0 {
		return nil, err
	}
	defaults, err := c.describeDefaults(ctx)
	if err != nil {
		return nil, err
	}
	spec := newInternalTopicSpec(name, 1, defaults)
	spec.Config[cleanupPolicyKey] = "compact"
	// Every start reads the whole topic, and a broker does not compact the active segment.
	spec.addPreference(newOption("segment.ms", (10 * time.Minute).Milliseconds()))
	spec.addPreference(newOption("segment.bytes", 2*maxBatchBytes))
	spec.addPreference(newOption(maxMessageBytesKey, maxBatchBytes))
	return c.negotiateSpecs(ctx, []topicSpec{spec})
}

// Create creates topics, and waits until they are in the metadata. It returns those that are, even with an error.
func (c Creator) Create(ctx context.Context, topics []kafka.NewTopic) (created map[string]kafka.Topic, _ error) {
	if len(topics) == 0 {
		return nil, nil
	}
	failures, err := kafka.SplitTopicErrors(c.cluster.CreateTopics(ctx, topics))
	if err != nil {
		return nil, err
	}
	hasFailed := func(topic kafka.NewTopic) bool { return failures[topic.Name] != nil }
	topics = slices.DeleteFunc(slices.Clone(topics), hasFailed)
	var names []string
	for _, topic := range topics {
		names = append(names, topic.Name)
	}
	// Brokers receive a new topic's metadata shortly after the controller has responded.
	const propagationTimeout = 10 * time.Second
	ctx, cancel := context.WithTimeout(ctx, propagationTimeout)
	defer cancel()
	created = make(map[string]kafka.Topic)
	err = retry.Do(ctx, func(error) {}, func() error {
		described, err := c.cluster.DescribeTopics(ctx, names)
		maps.Copy(created, described)
		if err == nil && len(described) < len(names) {
			return errors.New("a new topic is not in the metadata yet")
		}
		return err
	})
	if err != nil {
		return created, errors.Join(c.wrapCreateFailures(failures), fmt.Errorf("wait for new topics: %w", err))
	}
	for _, topic := range topics {
		c.log.Info(logevent.TopicCreated, zap.String("topic", topic.Name),
			zap.Int32("partitions", topic.PartitionCount), zap.Any("config", topic.Config))
	}
	return created, c.wrapCreateFailures(failures)
}

// wrapCreateFailures returns a joined topicError for each topic that cannot be created.
func (c Creator) wrapCreateFailures(failures kafka.TopicErrors) error {
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(failures)) {
		err := fmt.Errorf("cannot create topic %s on the %s: %w", name, c.side, failures[name])
		rejection, isRejected := errors.AsType[*kafka.RejectedError](err)
		switch {
		case !isRejected:
			errs = append(errs, topicError{err, fatalOnFirstStart})
		case rejection.InvalidTopicName:
			errs = append(errs, topicError{NewConfigErrorf("%w; give it another name", err), fatalNever})
		default:
			errs = append(errs, topicError{NewConfigErrorf("%w; %s", err, c.advice), fatalOnFirstStart})
		}
	}
	return errors.Join(errs...)
}
