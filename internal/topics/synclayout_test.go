package topics

import (
	"regexp"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

func newKeyChangingPlan() chain.Plan {
	return chain.Plan{}.WithStep("rekey", step.Stage{Traits: step.Traits{OneToOne: true}})
}

func TestUntranslatableLayoutsAreRejectedAtStart(t *testing.T) {
	for name, test := range map[string]struct {
		prepare       func(*fixture)
		expectedNames []string
		supportsACLs  bool
	}{
		"key step": {
			func(f *fixture) { f.plan = newKeyChangingPlan() }, []string{"rekey", "destination.partitioning"}, true,
		},
		"partition count": {
			func(f *fixture) { f.config.Destination.NewTopics.Partitions = 7 },
			[]string{"7", "destination.partitioning"},
			true,
		},
		"merge": {
			func(f *fixture) {
				putTopic(f.source, "refunds", 3, nil)
				f.config.Source.Topics = []string{"orders", "refunds"}
				f.config.Destination.Topic = "all"
			},
			[]string{"refunds", "destination.topic"},
			false,
		},
		"conditional topic step": {
			func(f *fixture) {
				f.plan = f.plan.WithStep("topic", step.Stage{
					Traits: step.Traits{KeepsKeys: true}, Nondeterminism: step.Nondeterminism{MaySetTopic: true},
				})
			},
			[]string{"transforms"},
			false,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			test.prepare(f)
			f.config.Sync.Groups = []string{"billing"}
			expectedNames := append(
				[]string{"orders", "sync.groups", logevent.UntranslatableLayout},
				test.expectedNames...)
			_, _, err := f.connect().cache.Preview(t.Context())
			f.assertConfigError(err, expectedNames...)
			f.assertConfigError(f.connect().initialize(), expectedNames...)
			f.assertDestinationTopics()

			f.config.Sync = config.Sync{ACLs: true}
			assertEqual(t, "sync.acls is accepted", f.connect().initialize() == nil, test.supportsACLs)
		})
	}
}

func TestStoredHashingIsRejectedWhenSyncIsAddedUnlessPartitionsArePreserved(t *testing.T) {
	f := newFixture(t)
	putTopic(f.destination, "orders", 2, nil)
	f.start().commitOffset(0)
	f.setPartitionCount(f.destination, "orders", 3)
	f.config.Sync.Groups = []string{"billing"}
	f.assertConfigError(f.connect().initialize(), "orders", "destination.partitioning")
	f.config.Destination.Partitioning = config.PartitionPreserve
	f.start().assertReady("orders")
}

func TestLaterTopicWithAnUntranslatableLayoutDoesNotStopTheOthers(t *testing.T) {
	f := newFixture(t)
	f.config.Source.Topics = nil
	f.config.Source.TopicPattern = regexp.MustCompile(".*")
	f.config.Destination.Topic = "all"
	f.config.Sync.Groups = []string{"billing"}
	f.start().commitOffset(0)
	putTopic(f.source, "refunds", 3, nil)
	f.assertConfigError(f.cache.Refresh(t.Context()), "topic refunds "+logevent.UntranslatableLayout)
	f.assertReady("orders")

	topicErrs, err := f.connect().cache.Initialize(t.Context())
	f.requireNoError(err)
	f.assertConfigError(topicErrs, "topic refunds "+logevent.UntranslatableLayout)
	f.assertReady("orders")
	assertEqual(t, "copies", f.topics.ListCopies(), map[string]string{"all": "orders"})
}
