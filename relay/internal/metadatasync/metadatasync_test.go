package metadatasync_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

var errInjected = errors.New("injected error")

func newReadACL() kafka.ACL {
	return kafka.ACL{
		ResourceType: kafka.ResourceTopic, Name: relaytest.Topic,
		Principal: "User:billing", Host: "*", Operation: kafka.OperationRead,
	}
}

func hasReadACL(f *relaytest.Fixture) bool {
	acls, err := f.Destination.DescribeACLs(f.Context())
	return err == nil && slices.Equal(acls, []kafka.ACL{newReadACL()})
}

func TestDriftIsReportedWithoutSync(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination, func(f *relaytest.Fixture) {
		waitForDrift := func(expected int) {
			f.WaitUntil("the drift is counted", func() bool {
				count, found := f.Relay.Stats().MetadataSync.DriftCounts["destination"][relaytest.Topic]
				return found && count == expected
			})
		}
		f.Start()
		waitForDrift(0)
		changes := map[string][]kafka.ConfigChange{relaytest.Topic: {{Key: "cleanup.policy", Value: "compact"}}}
		kafkatest.RequireNoError(f, f.Source.AlterTopicConfigs(f.Context(), changes))
		waitForDrift(1)
		names, err := f.Destination.ListTopicNames(f.Context())
		if err != nil || !slices.Equal(names, []string{relaytest.Topic}) {
			f.Errorf("destination topics = %q, error = %v", names, err)
		}
	})
}

func TestFailingACLSyncIsReportedAndDoesNotStopRecords(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination+"sync: {acls: true}", func(f *relaytest.Fixture) {
		kafkatest.RequireNoError(f, f.Source.CreateACLs(f.Context(), []kafka.ACL{newReadACL()}))
		f.Destination.SetError("CreateACLs", errInjected)
		f.Source.Append(0, "a")
		f.Start()
		f.WaitForCommit()
		time.Sleep(30 * time.Second) // virtual time, for several rounds
		stats := f.Relay.Stats()
		logCount := f.Logs.FilterMessage(logevent.MetadataSyncFailed).Len()
		if !stats.MetadataSync.AreACLsFailing || len(stats.Health.ReadinessErrors()) > 0 || logCount != 1 {
			f.Errorf("status = %+v, health = %+v, log count = %d", stats.MetadataSync, stats.Health, logCount)
		}
		f.Destination.SetError("CreateACLs", nil)
		f.WaitUntil("the ACL is copied", func() bool {
			return hasReadACL(f) && !f.Relay.Stats().MetadataSync.AreACLsFailing
		})
	})
}

func TestRunWithStopAtEndSucceedsOnlyIfItHasSynced(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination+"sync: {acls: true}\nstop_at_end: true", func(f *relaytest.Fixture) {
		kafkatest.RequireNoError(f, f.Source.CreateACLs(f.Context(), []kafka.ACL{newReadACL()}))
		for _, injected := range []error{errInjected, nil} {
			f.Destination.SetError("CreateACLs", injected)
			f.Start()
			if err := f.Wait(); !errors.Is(err, injected) || hasReadACL(f) != (injected == nil) {
				f.Errorf("error = %v, expected %v; the ACL is copied = %t", err, injected, hasReadACL(f))
			}
		}
	})
}
