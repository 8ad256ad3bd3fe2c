package topics

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// ConfigSyncer tracks the config drift of one destination's topics, and with sync.topic_configs removes it.
// It is not safe for concurrent use.
//
// A difference alone does not show which side has changed. The syncer therefore remembers the value at which the two
// topics last agreed: if the destination still has it, the source has changed.
type ConfigSyncer struct {
	destination *DestinationTopics
	mayWrite    func() bool
	histories   map[string]*configHistory // by source topic
}

// configHistory is what earlier comparisons have shown about one topic.
type configHistory struct {
	source *Source
	// agreed has the destination's value as of the last agreement or alteration. replaced has the value that an
	// alteration has replaced, until the next agreement.
	agreed, replaced configValues
	loggedDrift      []ConfigDifference
	// destructive has the differences whose update would delete existing records. They are not checked again.
	destructive []ConfigDifference
}

// configUpdate is a set of differences of one topic that are applied together.
type configUpdate struct {
	comparison       *ConfigComparison
	history          *configHistory
	differences      []ConfigDifference
	reducesRetention bool
}

// NewConfigSyncer takes a function that returns false if the relay may be fenced.
func (d *DestinationTopics) NewConfigSyncer(mayWrite func() bool) *ConfigSyncer {
	return &ConfigSyncer{destination: d, mayWrite: mayWrite}
}

// Sync compares the topics once. It returns the number of differences that remain in each topic that it could compare,
// by source topic, or nil if the comparison failed.
func (s *ConfigSyncer) Sync(ctx context.Context) (driftCounts map[string]int, err error) {
	comparisons, err := s.destination.CompareConfigs(ctx, s.destination.ListCopies())
	if err != nil {
		return nil, err
	}
	s.updateHistories(comparisons)
	if s.destination.cache.config.Sync.TopicConfigs {
		err = errors.Join(CheckConfigsReadable(comparisons), s.applyDifferences(ctx, comparisons))
	}
	driftCounts = make(map[string]int)
	for sourceName, comparison := range comparisons {
		if !comparison.IsUnreadable {
			driftCounts[sourceName] = len(comparison.Differences)
			s.logDrift(sourceName, comparison)
		}
	}
	return driftCounts, err
}

// CheckConfigsReadable returns an error for each of comparisons that lacks a config.
func CheckConfigsReadable(comparisons map[string]*ConfigComparison) error {
	failures := make(kafka.TopicErrors)
	for sourceName, comparison := range comparisons {
		if comparison.IsUnreadable {
			failures[sourceName] = errors.New(logevent.AccessDenied +
				"; sync.topic_configs needs DescribeConfigs on the source topic and on the destination topic")
		}
	}
	return failures.OrNil()
}

func (s *ConfigSyncer) updateHistories(comparisons map[string]*ConfigComparison) {
	previous := s.histories
	s.histories = make(map[string]*configHistory, len(comparisons))
	for sourceName, comparison := range comparisons {
		history := previous[sourceName]
		source := s.destination.cache.Source(sourceName)
		if history == nil || history.source != source { // a recreated topic's config is no change of the old one's
			history = &configHistory{source: source, agreed: make(configValues), replaced: make(configValues)}
		}
		s.histories[sourceName] = history
		if !s.destination.cache.config.Sync.TopicConfigs {
			continue
		}
		for key, entry := range comparison.destination {
			if !slices.ContainsFunc(comparison.Differences, func(d ConfigDifference) bool { return d.Key == key }) {
				history.agreed[key] = entry.Value
				delete(history.replaced, key)
			}
		}
	}
}

// isSourceChange reports whether the source has moved away from a value that the destination still has. A return to
// the value that was just replaced does not count: under two_way, two relays could exchange two values indefinitely.
func (s *ConfigSyncer) isSourceChange(history *configHistory, difference ConfigDifference) bool {
	agreed, hasAgreed := history.agreed[difference.Key]
	replaced, wasReplaced := history.replaced[difference.Key]
	mayBeEcho := s.destination.cache.config.TwoWay && wasReplaced && hasSameItems(replaced, difference.Expected)
	return hasAgreed && hasSameItems(agreed, difference.Actual) && !mayBeEcho
}

// applyDifferences sends one request for the retention configs and one for each other config, so that a config which
// the destination rejects does not block the others. It removes the applied differences from comparisons.
func (s *ConfigSyncer) applyDifferences(ctx context.Context, comparisons map[string]*ConfigComparison) error {
	var errs []error
	requests := make(map[string][]configUpdate) // by key, or by "" for the retention configs
	for sourceName, comparison := range comparisons {
		for key, differences := range groupDifferences(comparison.Differences) {
			update := configUpdate{comparison: comparison, history: s.histories[sourceName], differences: differences}
			isAllowed, err := s.reviewUpdate(ctx, &update)
			errs = append(errs, err)
			if isAllowed {
				requests[key] = append(requests[key], update)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(requests)) {
		if s.mayWrite() {
			errs = append(errs, s.sendUpdates(ctx, requests[key]))
		}
	}
	return errors.Join(errs...)
}

func groupDifferences(differences []ConfigDifference) map[string][]ConfigDifference {
	groups := make(map[string][]ConfigDifference)
	for _, difference := range differences {
		key := difference.Key
		if slices.Contains(listRetentionKeys(), key) {
			key = ""
		}
		groups[key] = append(groups[key], difference)
	}
	return groups
}

// reviewUpdate reports whether update may be applied, and sets its reducesRetention.
func (s *ConfigSyncer) reviewUpdate(ctx context.Context, update *configUpdate) (isAllowed bool, _ error) {
	// A retention config that has never been compared, since it did not apply, changes with the others.
	var followsChange, hasOtherCause bool
	for _, difference := range update.differences {
		_, hasAgreed := update.history.agreed[difference.Key]
		isChange := s.isSourceChange(update.history, difference)
		followsChange = followsChange || isChange
		hasOtherCause = hasOtherCause || !isChange && (hasAgreed || !isCompactionKey(difference.Key))
	}
	followsChange = followsChange && !hasOtherCause
	if s.destination.cache.config.TwoWay && !followsChange {
		return false, nil
	}
	change := newRetentionChange(update.comparison, update.differences)
	update.reducesRetention = change.reducesRetention()
	switch {
	case change.retainsLessThanSource():
		return false, nil
	case !update.reducesRetention:
		return true, nil
	case followsChange: // the config of a recreated topic looks like a change until the next refresh
		return s.destination.cache.isCurrentSource(ctx, update.history.source)
	case slices.Equal(update.history.destructive, update.differences):
		return false, nil
	}
	hasRecords, err := s.destination.hasRecordsBefore(ctx, update.comparison.Topic, change.computeCutoff(time.Now()))
	if hasRecords {
		update.history.destructive = update.differences
	}
	return err == nil && !hasRecords, err
}

func (s *ConfigSyncer) sendUpdates(ctx context.Context, updates []configUpdate) error {
	changes := make(map[string][]kafka.ConfigChange)
	for _, update := range updates {
		for _, difference := range update.differences {
			changes[update.comparison.Topic] = append(
				changes[update.comparison.Topic],
				kafka.ConfigChange{
					Key:      difference.Key,
					Value:    difference.Expected,
					IsDelete: difference.RemovesOverride,
				},
			)
		}
	}
	alterErr := s.destination.admin.AlterTopicConfigs(ctx, changes)
	failures, err := kafka.SplitTopicErrors(alterErr)
	for _, update := range updates {
		if err == nil && failures[update.comparison.Topic] == nil {
			s.recordUpdate(update)
		}
	}
	return alterErr
}

func (s *ConfigSyncer) recordUpdate(update configUpdate) {
	for _, difference := range update.differences {
		update.history.agreed[difference.Key] = difference.Expected
		update.history.replaced[difference.Key] = difference.Actual
	}
	comparison := update.comparison
	comparison.Differences = slices.DeleteFunc(comparison.Differences, func(difference ConfigDifference) bool {
		return slices.Contains(update.differences, difference)
	})
	log := s.destination.log.With(
		zap.String("topic", comparison.Topic),
		zap.Stringers("differences", update.differences),
	)
	if update.reducesRetention {
		log.Warn(logevent.RetentionReduced)
	} else {
		log.Info(logevent.TopicConfigAltered)
	}
}

// logDrift logs the differences of a topic when they have changed. They are a warning only if sync has left them.
func (s *ConfigSyncer) logDrift(sourceName string, comparison *ConfigComparison) {
	history := s.histories[sourceName]
	isNew := len(comparison.Differences) > 0 && !slices.Equal(history.loggedDrift, comparison.Differences)
	history.loggedDrift = comparison.Differences
	if !isNew {
		return
	}
	level := zap.InfoLevel
	if s.destination.cache.config.Sync.TopicConfigs {
		level = zap.WarnLevel
	}
	s.destination.log.Log(level, logevent.TopicConfigDrift, zap.String("from", sourceName),
		zap.String("to", comparison.Topic), zap.Stringers("differences", comparison.Differences))
}
