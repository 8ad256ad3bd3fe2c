package schemaregistry_test

import (
	"regexp"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
)

func TestRenamedTopicGetsTheSubjectAndCompatibilityOfItsNewName(t *testing.T) {
	f := newFixture(t)
	f.config.Destination.Topic = "eu.{topic}"
	f.config.Topics = config.TopicEntries{{Match: regexp.MustCompile(`^(?:orders)$`), To: "sales"}}
	f.source.levels["orders-value"] = "FULL"
	copied := f.assertTranslated(f.addCompatibleVersions(1)[1], stringPayload)
	if copied.Subject != "sales-value" || f.destination.levels["sales-value"] != "FULL" {
		t.Errorf("subject %s and levels %v, expected sales-value with FULL", copied.Subject, f.destination.levels)
	}

	f.config.Topics[0].To = "unregistered"
	f.steps = []string{"encode"}
	f.restart()
	f.assertBatchRetries("unregistered-value", "{}")
}
