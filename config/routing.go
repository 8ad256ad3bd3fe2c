package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// validateDestinations validates the destinations and the routes to them, and applies their dependent defaults.
func (l *loader) validateDestinations() {
	if len(l.Destinations) == 0 {
		if len(l.Destination.Brokers) == 0 {
			l.rejectSetting("destination.brokers", "is not set; list at least one host:port")
		}
		if len(l.Routes) > 0 {
			l.rejectSetting(routesKey, "requires named destinations; set RELAY_DESTINATIONS")
		}
		l.validateKafkaDestination(&l.Destination)
	} else {
		l.validateNamedDestinations()
		l.validateRoutes()
	}
	name := l.DeadLetter.Cluster
	if name != string(SideSource) && !slices.Contains(l.UngroupedKafkaDestinations(), l.FindDestination(name)) {
		l.rejectSetting("dead_letter.cluster", "is %q; use source, or a Kafka destination that is in no group (%s)",
			name, strings.Join(l.listDestinationNames(), ", "))
	}
}

func (c *Config) listDestinationNames() (names []string) {
	for _, destination := range c.AllDestinations() {
		names = append(names, destination.Name)
	}
	return names
}

func (l *loader) validateLinger(d *Destination) {
	if d.Linger > l.DrainTimeout/4 {
		l.rejectSetting(d.SettingKey("linger"), "exceeds a quarter of drain_timeout, "+
			"which leaves too little time for a graceful shutdown; change one of them")
	}
}

func (l *loader) validateKafkaDestination(d *Destination) {
	l.validateLinger(d)
	l.validateSecurity(d.Connection)
	l.validateProperties(d.Connection)
}

func (l *loader) validateNamedDestinations() {
	for _, key := range l.listSetKeys(l.Destination.kafkaSettings()) {
		l.rejectSetting(key, "cannot be combined with destinations; move it into one of them")
	}
	if l.TwoWay {
		l.rejectSetting("two_way", "cannot be combined with destinations; use the destination section")
	}
	for _, d := range l.Destinations {
		kind := d.Kind()
		if kind == KindKafka && len(d.Brokers) == 0 {
			l.rejectSetting(string(d.Side), "requires one of brokers, file.root, custom, failover and balance")
			continue
		}
		for _, key := range l.listSetKeys(d.namedSettings()) {
			if !kind.usesKey(strings.TrimPrefix(key, d.SettingKey(""))) {
				l.rejectSetting(key, "has no effect on a %s destination; remove it", kind)
			}
		}
		switch kind {
		case KindKafka:
			l.validateKafkaDestination(d)
		case KindFailover, KindBalance:
			l.validateDestinationGroup(d)
		case KindFile:
			d.Producers = d.InitialProducers()
			l.validateFileDestination(d)
		case KindCustom:
			d.Producers = d.InitialProducers()
		}
	}
}

// usesKey reports whether key, which is relative to the destination, applies to destinations of kind k.
func (k Kind) usesKey(key string) bool {
	section, _, _ := strings.Cut(key, ".")
	switch section {
	case "file", "custom", "failover", "balance":
		return section == string(k)
	case "options":
		return k == KindCustom
	case "after", "max_backoff":
		return k == KindFailover || k == KindBalance
	case "producers":
		return k == KindKafka || k == KindCustom
	case "linger":
		return k == KindKafka || k == KindFile
	}
	return k == KindKafka
}

func (l *loader) validateDestinationGroup(group *Destination) {
	key := group.SettingKey(string(group.Kind()))
	if len(group.GroupDestinations()) < 2 {
		l.rejectSetting(key, "requires at least 2 destinations")
	}
	for _, name := range group.GroupDestinations() {
		destination := l.FindDestination(name)
		firstGroup := l.FindDestinationGroup(name)
		switch {
		case destination == nil:
			l.rejectSetting(key, "lists %q, which is not a destination; %s",
				name, suggest.FormatHint(name, l.listDestinationNames()))
		case len(destination.GroupDestinations()) > 0:
			l.rejectSetting(key, "lists %s, but groups cannot be nested; list its destinations instead", name)
		case firstGroup != group:
			l.rejectSetting(key, "lists %s, which is already in group %s; declare it again under a second name",
				name, firstGroup.Name)
		}
	}
}

// validateRoutes also adds the implicit route if there are no routes and only one possible target.
func (l *loader) validateRoutes() {
	if l.errs.hasKey(routesKey) {
		return
	}
	targets := slices.DeleteFunc(slices.Clone(l.Destinations), func(d *Destination) bool {
		return l.FindDestinationGroup(d.Name) != nil
	})
	if len(l.Routes) == 0 {
		if len(targets) != 1 {
			l.rejectSetting(routesKey, "is not set; with several destinations, add a route to each")
			return
		}
		l.Routes = []step.Route{{To: targets[0].Name}}
	}
	for i, route := range l.Routes {
		if err := l.validateRoute(route); err != nil {
			l.errs.AddError(&l.Config, routesKey, fmt.Errorf("route %d %w", i+1, err))
		}
	}
	if l.errs.hasKey(routesKey) {
		return
	}
	for _, target := range targets {
		hasRoute := slices.ContainsFunc(l.Routes, func(route step.Route) bool { return route.To == target.Name })
		if !hasRoute && target.Name != l.DeadLetter.Cluster {
			l.rejectSetting(string(target.Side), "would receive no records; add a route to it, or remove it")
		}
	}
}

func (c *Config) validateRoute(route step.Route) error {
	matchesAll := func(route step.Route) bool { return route.When == "" && !route.Otherwise }
	transformsForSameTarget := func(other step.Route) bool { return other.To == route.To && len(other.Steps) > 0 }
	group := c.FindDestinationGroup(route.To)
	switch {
	case group != nil:
		return fmt.Errorf("targets %s, which is in group %s; target the group, "+
			"or declare the destination again under a second name", route.To, group.Name)
	case !route.Drop && c.FindDestination(route.To) == nil:
		return fmt.Errorf("targets %q, which is not a destination; %s",
			route.To, suggest.FormatHint(route.To, c.listDestinationNames()))
	case route.Otherwise && slices.ContainsFunc(c.Routes, matchesAll):
		return errors.New("is unreachable, because a route without when matches every record; add when to that route")
	case matchesAll(route) && len(route.Steps) == 0 && slices.ContainsFunc(c.Routes, transformsForSameTarget):
		return fmt.Errorf("would also deliver untransformed copies of the records that another route "+
			"transforms for %s; add otherwise: true, or when: true to deliver both", route.To)
	}
	return nil
}
