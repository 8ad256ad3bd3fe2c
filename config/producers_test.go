package config_test

import (
	"slices"
	"testing"
)

func TestPoolSizeRange(t *testing.T) {
	const (
		source = "source: {brokers: [a:1], topics: [t], group: g}\n"
		single = source + "destination: {brokers: [b:1]}\n"
	)
	for _, test := range []struct {
		text     string
		override string // RELAY_DESTINATION_PRODUCERS
		expected [][2]int
	}{
		{single, "", [][2]int{{4, 16}}},
		{single, "4", [][2]int{{4, 4}}},
		{source + "destination: {brokers: [b:1], producers: 7}", "", [][2]int{{7, 7}}},
		{source + "destination: {brokers: [b:1], producers: 7}", "Auto", [][2]int{{4, 16}}},
		{single + "client: confluent", "", [][2]int{{4, 12}}},
		{single + "memory_limit: 96MiB", "", [][2]int{{4, 6}}},
		{single + "memory_limit: 4GiB", "", [][2]int{{4, 32}}},
		{single + "guarantee: exactly_once", "auto", [][2]int{{4, 4}}},
		{source + `destinations:
  a: {brokers: [b:1]}
  b: {brokers: [c:1], producers: auto}
  c: {brokers: [d:1], producers: 2}
  d: {custom: webhook, producers: auto}
routes: [{to: a}, {to: b}, {to: c}, {to: d}]`, "", [][2]int{{4, 10}, {4, 10}, {2, 2}, {1, 1}}},
	} {
		t.Run("", func(t *testing.T) {
			cfg, errs := loadConfig(t, test.text, variables{"RELAY_DESTINATION_PRODUCERS": test.override})
			if len(errs) > 0 {
				t.Fatal(errs)
			}
			var actual [][2]int
			for _, destination := range cfg.AllDestinations() {
				actual = append(actual, [2]int{destination.InitialProducers(), cfg.ComputeMaxProducers(destination)})
			}
			if !slices.Equal(actual, test.expected) {
				t.Errorf("sizes = %v, expected %v for:\n%s", actual, test.expected, test.text)
			}
		})
	}
}
