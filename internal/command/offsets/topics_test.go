package offsets_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/command/offsets"
)

func TestEachTopicIsTranslatedByItsOwnSteps(t *testing.T) {
	f := commandtest.NewWithSettings(t, `
topics:
  - {match: orders, transforms: [{stamp: origin}]}
  - {match: prod.users, to: users}
  - {match: dynamic, transforms: [{topic: other, when: 'key == "a"'}]}
  - {match: 'left, right', to: merged}
`)
	for _, topic := range []string{"orders", "prod.users", "dynamic", "left", "right"} {
		f.Source.SetTopic(topic, newCopies("", 0, 1, 2)...)
		f.Source.CommitTopic("relay", topic, 3)
		f.Source.CommitTopic("reads-"+topic, topic, 2)
	}
	f.Destination.SetTopic("orders", newCopies("source", 0, 0, 1, 2)...)
	for _, topic := range []string{"users", "dynamic", "merged"} {
		f.Destination.SetTopic(topic, newCopies("", 0, 1, 2)...)
	}
	actual := make(map[string]string) // without the rejected groups
	for _, group := range translate(t, f, offsets.Options{}) {
		for _, result := range group.Partitions {
			actual[group.Name] = fmt.Sprintf("%s %d %s",
				result.DestinationTopic, result.DestinationOffset, result.Method)
		}
	}
	expected := map[string]string{
		"reads-orders":     fmt.Sprint("orders 3 ", offsets.ByOriginHeader),
		"reads-prod.users": fmt.Sprint("users 2 ", offsets.ByTimestamp),
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("translations = %q, expected %q", actual, expected)
	}
}
