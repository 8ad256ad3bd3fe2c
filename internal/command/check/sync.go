package check

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/aclsync"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Sync describes what a relay with a state topic would do.
type Sync struct {
	StateTopic string
	ToCreate   *kafka.NewTopic // nil if StateTopic exists
	Groups     []string        // the source's groups that sync.groups selects
}

// checkConfigDrift adds a warning to plans for each config that does not follow the source. With sync.topic_configs,
// it fails if the configs cannot be read or altered.
func (c checker) checkConfigDrift(ctx context.Context, plans []topics.TopicPlan) error {
	var errs []error
	for _, settings := range c.config.AllDestinations() {
		destination := c.cache.Destination(settings.Name)
		if destination == nil {
			continue
		}
		copies := destination.ListPlannedCopies(plans)
		comparisons, err := destination.CompareConfigs(ctx, copies)
		errs = append(errs, err)
		for i, plan := range plans {
			if comparison := comparisons[plan.Source.Name]; comparison != nil && plan.Destination == settings.Name {
				for _, difference := range comparison.Differences {
					plans[i].Warnings = append(
						plans[i].Warnings,
						fmt.Sprintf("%s: %s", logevent.ConfigDrift, difference),
					)
				}
			}
		}
		if c.config.Sync.TopicConfigs {
			names := slices.Sorted(maps.Keys(copies))
			errs = append(errs, topics.CheckConfigsReadable(comparisons),
				destination.Admin().CheckAuthorized(ctx, kafka.OperationAlterConfigs, kafka.ResourceTopic, names...))
		}
	}
	return errors.Join(errs...)
}

// checkSync fails if the relay could not use the state topic, or sync the groups or the ACLs.
func (c checker) checkSync(ctx context.Context, plans []topics.TopicPlan) error {
	if !c.config.Sync.UsesStateTopic() {
		return nil
	}
	destination := c.cache.Destination(c.config.AllDestinations()[0].Name)
	report := Sync{StateTopic: syncstate.FormatTopicName(c.config.Source.Group)}
	missing, err := syncstate.PlanTopic(ctx, destination, report.StateTopic)
	if err != nil {
		return err
	}
	var errs []error
	if len(missing) > 0 {
		report.ToCreate = &missing[0]
	} else {
		for _, operation := range []kafka.Operation{kafka.OperationRead, kafka.OperationWrite} {
			errs = append(
				errs,
				destination.Admin().CheckAuthorized(ctx, operation, kafka.ResourceTopic, report.StateTopic),
			)
		}
	}
	sourceStateTopics, err := syncstate.ListTopics(ctx, c.source)
	errs = append(
		errs,
		err,
		c.source.CheckAuthorized(ctx, kafka.OperationRead, kafka.ResourceTopic, sourceStateTopics...),
	)
	if c.config.Sync.HasGroups() {
		report.Groups, err = c.checkSyncedGroups(ctx, slices.Sorted(maps.Keys(destination.ListPlannedCopies(plans))))
		errs = append(errs, err)
	}
	if c.config.Sync.ACLs {
		err := aclsync.CheckAccess(ctx, c.source, destination.Admin())
		if errors.Is(err, aclsync.ErrNoSourceACLs) {
			c.reporter.ReportEntryWarnings([]string{err.Error()})
		} else if err != nil {
			errs = append(errs, fmt.Errorf("sync.acls: %w", err))
		}
	}
	c.reporter.ReportSync(report)
	return errors.Join(errs...)
}

// checkSyncedGroups returns the selected groups. A commit needs Read on the group, and on the destination topics.
func (c checker) checkSyncedGroups(ctx context.Context, destinationTopics []string) ([]string, error) {
	names, err := c.source.ListGroupNames(ctx)
	if err != nil {
		return nil, err
	}
	groups := c.config.SelectSyncedGroups(names)
	for _, pattern := range c.config.Sync.Groups {
		matches, _ := config.MatchGroups(pattern, groups)
		if len(matches) == 0 {
			warning := fmt.Sprintf("sync.groups has %q, which selects no source group yet; "+
				"a pattern must match whole names, and a group is listed only with Describe on it", pattern)
			c.reporter.ReportEntryWarnings([]string{warning})
		}
	}
	admin, err := c.clients.Destinations[c.config.AllDestinations()[0].Name].GroupAdmin(c.config.Source.Group)
	if err != nil {
		return groups, err
	}
	defer admin.Close()
	err = errors.Join(admin.CheckAuthorized(ctx, kafka.OperationRead, kafka.ResourceGroup, groups...),
		admin.CheckAuthorized(ctx, kafka.OperationRead, kafka.ResourceTopic, destinationTopics...))
	if err != nil {
		return groups, fmt.Errorf("sync.groups: %w", err)
	}
	return groups, nil
}
