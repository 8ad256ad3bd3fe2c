package topics

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// OmittedMessage precedes the list of topics that match source.topic_pattern but have internal names.
const OmittedMessage = "internal topics match source.topic_pattern, and are omitted unless source.topics lists them"

// SelectTopics returns the source topics that the settings select, sorted by name. topicErrs has an error for each
// topic in source.topics that does not exist, and for each selected topic that cannot be described. For the latter
// it returns the cached topic, if there is one. It must not be called concurrently with a refresh.
func (c *MetadataCache) SelectTopics(ctx context.Context) (topics []kafka.Topic, topicErrs []error, err error) {
	source := c.config.Source
	names := slices.Clone(source.Topics)
	if source.TopicPattern != nil {
		allNames, err := c.source.ListTopicNames(ctx)
		if err != nil {
			return nil, nil, err
		}
		c.updateOmittedTopics(allNames)
		names = append(names, allNames...)
	}
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !source.SelectsTopic(name) })

	existing, err := c.source.DescribeTopics(ctx, names)
	failures, err := kafka.SplitTopicErrors(err)
	if err != nil {
		return nil, nil, err
	}
	if err := wrapDescribeFailures(failures, source.Side); err != nil {
		topicErrs = append(topicErrs, err)
	}
	for _, name := range names {
		topic, exists := existing[name]
		cached := c.Source(name)
		switch {
		case failures[name] != nil:
			if cached != nil && c.Exists(cached) {
				topics = append(topics, cached.Topic())
			}
		case exists:
			topics = append(topics, topic)
		case slices.Contains(source.Topics, name):
			topicErrs = append(topicErrs, topicError{newMissingTopicError(ctx, c.source, name), fatalOnFirstStart})
		}
	}
	return topics, topicErrs, nil
}

// updateOmittedTopics stores the omitted topics among allNames, and logs those that the previous call did not have.
func (c *MetadataCache) updateOmittedTopics(allNames []string) {
	previous := c.omittedTopics
	c.omittedTopics = c.config.Source.FindOmittedTopics(allNames)
	added := slices.DeleteFunc(slices.Clone(c.omittedTopics), func(name string) bool {
		return slices.Contains(previous, name)
	})
	if len(added) > 0 {
		c.log.Info(OmittedMessage, zap.Strings("topics", added))
	}
}

// OmittedTopics returns the topics that the latest refresh or preview omitted as internal.
func (c *MetadataCache) OmittedTopics() []string {
	c.refreshMutex.Lock()
	defer c.refreshMutex.Unlock()
	return c.omittedTopics
}

func newMissingTopicError(ctx context.Context, admin kafka.Admin, name string) error {
	advice := "create it, or correct RELAY_SOURCE_TOPICS"
	allNames, _ := admin.ListTopicNames(ctx) // a failure only omits the suggestion
	if closest, found := suggest.FindClosest(name, allNames); found {
		advice = "did you mean " + closest + " in RELAY_SOURCE_TOPICS?"
	}
	return NewConfigErrorf("topic %s does not exist on the source; %s", name, advice)
}

// discoverTopics returns the selected source topics that can be relayed. topicErrs joins the errors of the others.
func (c *MetadataCache) discoverTopics(ctx context.Context) (topics []kafka.Topic, topicErrs, err error) {
	selected, errs, err := c.SelectTopics(ctx)
	if err != nil {
		return nil, nil, err
	}
	// A listed topic that does not exist yet counts too, since its destination topic must not be compacted either.
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(ListNames(selected), c.config.Source.Topics))))
	rejections := c.reviewEntries(names)
	for _, destination := range c.destinations {
		destination.indexDefaultTopics(names)
		if err := destination.detectPossibleReplicas(ctx, selected); err != nil {
			return nil, nil, err
		}
	}
	var uncheckedNames []string // of the topics that must not be compacted
	for _, topic := range selected {
		if c.Source(topic.Name) == nil && c.findTombstoneFailingStep(topic.Name) != "" {
			uncheckedNames = append(uncheckedNames, topic.Name)
		}
	}
	configs, err := c.source.DescribeTopicConfigs(ctx, uncheckedNames)
	if err != nil {
		return nil, nil, err
	}
	for _, topic := range selected {
		err := c.validateSourceTopic(topic.Name, configs[topic.Name])
		// A topic's deletion can leave its entry unused, which must not stop a similar topic that is being relayed.
		if rejections[topic.Name] != nil && c.Source(topic.Name) == nil {
			err = NewConfigErrorf("topics %w", rejections[topic.Name])
		}
		if err != nil {
			errs = append(errs, topicError{err, fatalOnFirstStart})
		} else if err := c.checkSyncedRouting(ctx, topic); err != nil {
			errs = append(errs, err)
		} else {
			topics = append(topics, topic)
		}
	}
	return topics, errors.Join(errs...), nil
}

// reviewEntries compares the topics setting with the selected topics, and logs the warnings that the previous call did
// not have. It returns the errors of the topics that must not be relayed, by name.
func (c *MetadataCache) reviewEntries(selected []string) map[string]error {
	if len(selected) > 0 && slices.Equal(selected, c.reviewedNames) { // a review compiles every pattern
		return c.review.Rejections
	}
	review := c.config.Topics.Review(selected)
	for _, warning := range review.Warnings {
		if !slices.Contains(c.review.Warnings, warning) {
			c.log.Warn(warning)
		}
	}
	c.review = review
	c.reviewedNames = selected
	return review.Rejections
}

// EntryWarnings returns the warnings about the topics setting from the latest refresh or preview.
func (c *MetadataCache) EntryWarnings() []string {
	c.refreshMutex.Lock()
	defer c.refreshMutex.Unlock()
	return c.review.Warnings
}

// findTombstoneFailingStep returns the label of a step that fails the tombstones of sourceTopic, or "".
func (c *MetadataCache) findTombstoneFailingStep(sourceTopic string) string {
	return c.plan.ForTopic(sourceTopic).Traits().TombstoneFailingStep
}

// validateSourceTopic takes nil entries if compaction need not be checked.
func (c *MetadataCache) validateSourceTopic(name string, entries configEntries) error {
	for _, destination := range c.destinations {
		// An on-demand topic is validated when a record needs it.
		if err := destination.validateDefaultTopic(name); err != nil && destination.isEagerFor(name) {
			return err
		}
	}
	if IsCompacted(entries) {
		return NewConfigErrorf("topic %s is compacted, so it has tombstones, and %s requires a value; give that step "+
			"tombstones: pass, which relays their keys unchanged, or tombstones: drop, which loses deletes",
			name, c.findTombstoneFailingStep(name))
	}
	return nil
}
