package config_test

import "testing"

func TestIsDestinationTopicInvertsTheMapping(t *testing.T) {
	environment := newRequiredVariables()
	delete(environment, "RELAY_SOURCE_TOPICS")
	cfg, errs := loadConfig(t, `
source: {topic_pattern: 'shop\..*', exclude_pattern: shop.tmp}
destination.topic: '{source}.{topic}'
topics: [{match: 'shop\.orders', to: orders}]`, environment)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	for name, expected := range map[string]bool{
		"eu.shop.users": true, "orders": true,
		"eu.shop.orders": false, "eu.shop.tmp": false, "us.shop.users": false, "shop.users": false, "eu.other": false,
	} {
		actual := cfg.IsDestinationTopic(name, "eu")
		if actual != expected {
			t.Errorf("IsDestinationTopic(%q) = %t, expected %t", name, actual, expected)
		}
	}
}
