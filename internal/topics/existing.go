package topics

import (
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// DescribeDestinationTopics returns the destination's topics to which cfg maps a selected source topic, and those of
// otherNames that exist. It needs no source cluster. sourceName is the value of {source}.
func DescribeDestinationTopics(
	ctx context.Context, destination kafka.Admin, cfg *config.Config, sourceName string, otherNames map[string]bool,
) (map[string]kafka.Topic, error) {
	names, err := destination.ListTopicNames(ctx)
	if err != nil {
		return nil, err
	}
	return destination.DescribeTopics(ctx, slices.DeleteFunc(names, func(name string) bool {
		return !otherNames[name] && !cfg.IsDestinationTopic(name, sourceName)
	}))
}
