package config_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func loadTopicEntries(t *testing.T, file string, overrides variables) (config.Config, config.ValidationErrors) {
	t.Helper()
	return loadConfig(t, file, newRequiredVariables(), variables{"RELAY_SOURCE_TOPIC_PATTERN": ".*"}, overrides)
}

func TestTopicEntriesLoadFromAFileOrAVariable(t *testing.T) {
	const entries = `[{Match: 'prod\.orders', to: '{source}.orders', partitions: 6, config: {retention.ms: 010},
  config.segment.ms: null, transforms: [{mask: email}], paused: yes}, {match: [prod.*, other], partitions: }]`
	for _, file := range []string{"topics: " + entries, "topics: [{match: overridden}]"} {
		overrides := variables{"RELAY_TOPICS": ""}
		if strings.Contains(file, "overridden") {
			overrides["RELAY_TOPICS"] = entries
		}
		cfg, errs := loadTopicEntries(t, file, overrides)
		if errs != nil {
			t.Fatal(errs)
		}
		entry := cfg.Topics.Find("prod.orders")
		if entry.To != "{source}.orders" || entry.Partitions != 6 || !entry.Paused || len(entry.Transforms) != 1 ||
			!maps.Equal(entry.Config, map[string]string{"retention.ms": "010", "segment.ms": ""}) {
			t.Errorf("entry = %+v", entry)
		}
		findCached := cfg.Topics.NewCachedFinder()
		for topic, expected := range map[string]int{"prod.orders": 0, "prod.orders2": 1, "other": 1, "another": -1} {
			actual := []int{cfg.Topics.FindIndex(topic), findCached(topic), findCached(topic)}
			if !slices.Equal(actual, []int{expected, expected, expected}) {
				t.Errorf("indexes for %s = %v, expected %d", topic, actual, expected)
			}
		}
	}
}

func TestTopicEntryErrorsNameTheEntryAndTheSetting(t *testing.T) {
	for entries, detail := range map[string]string{
		"orders":                          "source.topics",
		"[orders]":                        "source.topics",
		"{orders: {to: b}}":               "match:",
		"[{match: a}, {to: b}]":           "entry 2 has no match",
		"[{match: '', paused: true}]":     "entry 1 has no match",
		"[{match: '*.orders'}]":           "match is not a regular expression",
		"[{match: 'orders*'}]":            "entry 1 (orders*)",
		`[{match: 'prod\.*'}]`:            ".*",
		"[{match: a, to: 'b c'}]":         "entry 1 (a) has an invalid setting: to",
		"[{partitions: 0, match: a}]":     "entry 1 (a) has an invalid setting: partitions",
		"[{match: a, paused: maybe}]":     "paused",
		"[{match: a, transforms: }]":      "entry 1 (a) has transforms without a value",
		"[{match: a, config: [b]}]":       "config",
		"[{match: a, transforms: [{}]}]":  "transforms step 1",
		"[{match: a, transform: [mask]}]": "transforms?",
		"[{match: a, secret:canary}]":     "entry 1 (a)",
		"[{match: a, to: b, To: c}]":      "to twice",
		"[{match: a, transforms: [hash: {secret: '${env:UNSET_}'}]}]": "UNSET_",

		"[{match: 'a.*'}, {match: 'b, ab'}]":                    "entry 2 (b|ab) is unreachable for ab",
		"[{match: '.*'}, {match: 'a[0-9]'}]":                    "entry 2 (a[0-9]) is unreachable",
		"[{match: 'a.+'}, {match: 'a.+'}]":                      "entry 2 (a.+) is unreachable",
		"[{match: a, to: c, partitions: 2}, {match: b, to: c}]": "entry 2 (b) has the same to as entry 1 (a)",
	} {
		_, errs := loadTopicEntries(t, "topics: "+entries, nil)
		assertSingleError(t, entries, errs, "topics", detail)
	}
	const fileOnly = "destinations: {logs: {file: {root: /logs}}}\ntopics: [{match: a, to: b}]"
	_, errs := loadConfig(t, fileOnly, newSourceVariables())
	assertSingleError(t, fileOnly, errs, "topics", "Kafka destination")

	const misspelt = "topics: [{match: custmers, transforms: [{mask: email}]}]"
	_, errs = loadConfig(t, misspelt, newRequiredVariables(), variables{"RELAY_SOURCE_TOPICS": "customers"})
	assertSingleError(t, misspelt, errs, "topics", "topic customers")
}

func TestReviewRejectsTopicsThatAnUnusedEntryWasMeantToMask(t *testing.T) {
	const (
		masks    = ", transforms: [{mask: email}]}"
		unused   = logevent.TopicEntryUnused
		bypassed = logevent.TopicStepsBypassed
	)
	selected := []string{"clicks", "orders", "orders-retry", "prod.eu.customers"}
	for _, test := range []struct {
		entries  string
		rejected []string
		warnings []string
	}{
		{entries: "{match: orders" + masks},
		{entries: "{match: '(orders|clicks)', to: b}, {match: '[op|].*-.*'" + masks},
		{"{match: invoices" + masks, nil, []string{unused}},
		{"{match: clikcs, to: b}", nil, []string{unused}},
		{"{match: clikcs" + masks, []string{"clicks"}, []string{unused}},
		{"{match: Clicks" + masks, []string{"clicks"}, []string{unused}},
		{"{match: [orders, clikcs]" + masks, []string{"clicks"}, []string{unused}},
		{"{match: customers" + masks, []string{"prod.eu.customers"}, []string{unused}},
		{`{match: 'prd\.eu\..*'` + masks, []string{"prod.eu.customers"}, []string{unused}},
		{"{match: clikcs" + masks + ", {match: '.*', to: b}", []string{"clicks"}, []string{unused}},
		{"{match: clikcs" + masks + ", {match: clicks}", nil, []string{unused}},
		{
			`{match: 'prod\..*'}, {match: 'prod\.eu\..*'` + masks,
			[]string{"prod.eu.customers"},
			[]string{bypassed, unused},
		},
		{"{match: orders, paused: true}, {match: '.*'" + masks, nil, []string{bypassed}},
		{entries: "{match: '[a-z].*'" + masks + ", {match: '.*'" + masks},
		{`{match: 'prod\.eu\..*'` + masks + `, {match: 'prod\..*'` + masks, nil, []string{unused}},
		{entries: "{match: orders, transforms: []}, {match: '.*'" + masks},
	} {
		cfg, errs := loadTopicEntries(t, "topics: ["+test.entries+"]", nil)
		review := cfg.Topics.Review(selected)
		if errs != nil || !slices.Equal(slices.Sorted(maps.Keys(review.Rejections)), test.rejected) ||
			!slices.EqualFunc(review.Warnings, test.warnings, strings.Contains) {
			t.Errorf("%s: errors %v, review %+v; expected rejections %q and warnings %q",
				test.entries, errs, review, test.rejected, test.warnings)
		}
	}
}
