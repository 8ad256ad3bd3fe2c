package config_test

import (
	"strings"
	"testing"
)

func TestSyncGroupsSelectsNamesAndWholeNamePatterns(t *testing.T) {
	names := strings.Fields("a.b aa axb billing billing-eu g g.lease.id g.replay rebilling")
	for patterns, expected := range map[string]string{
		`billing`:                 "billing",
		`['billing.*', billing]`:  "billing billing-eu",
		`'a{2,3}, billing'`:       "aa billing",
		`a.b`:                     "a.b", // an existing group's name is not a pattern
		`a.[b]`:                   "a.b axb",
		`'g.*'`:                   "", // the relay's own groups
		`'["billing", "absent"]'`: "billing",
	} {
		cfg, errs := loadConfig(t, "sync.groups: "+patterns, newRequiredVariables())
		actual := strings.Join(cfg.SelectSyncedGroups(names), " ")
		if actual != expected || errs != nil {
			t.Errorf("%s selects %q, expected %q; errors: %v", patterns, actual, expected, errs)
		}
	}
}

func TestSyncExcludeGroupsOverridesSyncGroups(t *testing.T) {
	cfg, errs := loadConfig(t, "sync: {groups: '.*, connect-a', exclude_groups: 'connect-.*'}", newRequiredVariables())
	actual := strings.Join(cfg.SelectSyncedGroups([]string{"connect-a", "billing", "connect-b"}), " ")
	if actual != "billing" || cfg.Sync.SelectsGroup("connect-a") || errs != nil {
		t.Errorf("the selected groups are %q, expected billing; errors: %v", actual, errs)
	}
	_, errs = loadConfig(t, "sync.exclude_groups: a", newRequiredVariables())
	if len(errs) != 1 {
		t.Errorf("sync.exclude_groups without sync.groups has the errors %v, expected one", errs)
	}
}

func TestSyncGroupsRejectsInvalidPatterns(t *testing.T) {
	for _, patterns := range []string{`'*'`, `'a)|(b'`, `[{a: b}]`} {
		_, errs := loadConfig(t, "sync.groups: "+patterns, newRequiredVariables())
		if len(errs) != 1 {
			t.Errorf("%s has the errors %v, expected one", patterns, errs)
		}
	}
}

func TestStartAcceptsFailover(t *testing.T) {
	cfg, errs := loadConfig(t, "source.start: Failover", newRequiredVariables())
	if !cfg.Source.Start.Failover || cfg.Source.Start.String() != "failover" || errs != nil {
		t.Errorf("source.start is %+v; errors: %v", cfg.Source.Start, errs)
	}
}

func TestSyncRejectsSettingsThatRuleOutEveryTopic(t *testing.T) {
	const named = "destinations: "
	const twoClusters = "a: {brokers: 'a:1'}, b: {brokers: 'b:1'}"
	for _, test := range []struct{ settings, expectedKey string }{
		{"sync.groups: a\nordering: none", "ordering"},
		{"sync.groups: a\ndestination.partitioning: key", "destination.partitioning"},
		{"sync.groups: a\ndestination.partitioning: spread", "destination.partitioning"},
		{"sync.topic_configs: true\ndestination.shared: true", "destination.shared"},
		{"sync.acls: true\n" + named + "{a: {file: {root: /a}}}", "destination a"},
		{"sync.groups: a\n" + named + "{" + twoClusters + ", c: {failover: [a, b]}}", "destination c"},
		{"sync.groups: a\nroutes: [{to: a}, {to: b}]\n" + named + "{" + twoClusters + "}", "sync.groups"},
		{"source.start: failover\ntwo_way: true", "two_way"},
		{"source.start: failover\n" + named + "{a: {file: {root: /a}}}", "one Kafka destination"},
		{"sync.acls: true\nordering: none\ndestination.partitioning: key", ""},
		{"sync.groups: a\ntwo_way: true\nguarantee: exactly_once", ""},
		{"sync.groups: a\n" + named + "{a: {brokers: 'a:1'}}", ""},
	} {
		environment := newRequiredVariables()
		if strings.Contains(test.settings, named) {
			delete(environment, "RELAY_DESTINATION_BROKERS")
		}
		_, errs := loadConfig(t, test.settings, environment)
		isExpected := len(errs) == 1 && test.expectedKey != "" && strings.Contains(errs.Error(), test.expectedKey)
		if !isExpected && (len(errs) > 0 || test.expectedKey != "") {
			t.Errorf("%q has the errors %v, expected %q", test.settings, errs, test.expectedKey)
		}
	}
}
