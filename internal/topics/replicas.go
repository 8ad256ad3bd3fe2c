package topics

import (
	"context"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// detectPossibleReplicas records the source topics that another two_way relay may have replicated from a topic of this
// destination: those whose name contains that topic's name. A replica's records are never relayed back, so creating its
// default topic eagerly would add an empty replica of a replica, which the other relay would replicate in turn.
func (d *DestinationTopics) detectPossibleReplicas(ctx context.Context, sources []kafka.Topic) error {
	cfg := &d.cache.config
	isRenamed := func(source kafka.Topic) bool {
		return !d.resolveSettings(source.Name).Topic.MergesTopics() && d.DefaultTopic(source.Name) != source.Name
	}
	if !cfg.TwoWay || cfg.Source.TopicPattern == nil || !slices.ContainsFunc(sources, isRenamed) {
		return nil
	}
	destinationNames, err := d.admin.ListTopicNames(ctx)
	if err != nil {
		return err
	}
	replicas := make(map[string]bool)
	for _, source := range sources {
		mayBeOriginal := func(name string) bool { return name != source.Name && strings.Contains(source.Name, name) }
		isListed := slices.Contains(cfg.Source.Topics, source.Name)
		replicas[source.Name] = !isListed && isRenamed(source) && slices.ContainsFunc(destinationNames, mayBeOriginal)
	}
	d.possibleReplicas.Store(&replicas)
	return nil
}
