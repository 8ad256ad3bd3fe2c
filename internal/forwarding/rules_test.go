package forwarding_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/forwarding"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func TestTopicIsForwardedOnlyIfNothingReadsItsRecords(t *testing.T) {
	const single = "destination: {brokers: ['b:1']}\n"
	const several = "destinations: {a: {brokers: ['a:1']}, b: {brokers: ['b:1']}}\nroutes: "
	const otherwise = ", {otherwise: true, to: b}]"
	for settings, expected := range map[string]struct {
		routeNumbers []int
		reason       status.ReencodeReason
	}{
		single:                                                 {routeNumbers: []int{0}},
		single + "client: confluent":                           {reason: status.ReasonClient},
		single + "two_way: true":                               {reason: status.ReasonSteps},
		single + "transforms: [{stamp: origin}]":               {reason: status.ReasonSteps},
		several + "[{to: a}, {to: b}]":                         {routeNumbers: []int{1, 2}},
		several + "[{to: a}, {to: a}, {to: b}]":                {routeNumbers: []int{1, 3}},
		several + `[{to: a, when: 'topic == "t"'}` + otherwise: {routeNumbers: []int{1}},
		several + `[{to: a, when: 'topic == "u"', transforms: [{mask: x}]}` + otherwise: {routeNumbers: []int{2}},
		several + `[{to: a, when: 'topic == "t"', transforms: [{mask: x}]}` + otherwise: {reason: status.ReasonSteps},
		several + `[{to: a, when: 'topic == "t"', tombstones: drop}, {to: b}]`:          {reason: status.ReasonRoutes},
		several + `[{to: a, when: 'partition == 0'}` + otherwise:                        {reason: status.ReasonRoutes},
		several + `[{to: a, when: 'headers.x == nil'}` + otherwise:                      {reason: status.ReasonRoutes},
		several + `[{to: a, when: 'uuid() < topic'}` + otherwise:                        {reason: status.ReasonRoutes},
		several + `[{to: a, when: 'topic == "u"'}, {to: b, when: 'topic == "v"'}]`:      {reason: status.ReasonRoutes},
	} {
		path := filepath.Join(t.TempDir(), "relay.yaml")
		content := "source: {brokers: ['s:1'], topics: [t], group: g}\n" + settings
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, errs := config.LoadFile(path)
		plan := pipeline.New(&cfg, pipeline.Plugins{}, schemaregistry.NewStandalone(&cfg, nil), &errs).Plan
		if len(errs) > 0 {
			t.Fatalf("%s: %v", settings, errs)
		}
		routes, reason := forwarding.RouteTopic(&cfg, plan, "t")
		if reason != expected.reason || !slices.Equal(routes.Numbers, expected.routeNumbers) {
			t.Errorf("%s: routes %v with reason %q, expected %+v", settings, routes.Numbers, reason, expected)
		}
	}
}
