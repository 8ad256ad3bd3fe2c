package test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// alterSourceConfig changes the source topic's config. An empty value removes an override.
func (f *fixture) alterSourceConfig(values settings) {
	var changes []kadm.AlterConfig
	for key, value := range values {
		change := kadm.AlterConfig{Name: key, Value: &value}
		if value == "" {
			change = kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key}
		}
		changes = append(changes, change)
	}
	responses, err := f.source.Admin.AlterTopicConfigs(f.newContext(), changes, f.topic)
	f.requireNoError(err)
	f.requireNoError(responses[0].Err)
}

// waitForDestinationConfig compares only the keys in expected.
func (f *fixture) waitForDestinationConfig(topic string, expected settings) {
	f.Helper()
	f.waitUntil(fmt.Sprint("the destination topic has ", expected), func() bool {
		resources, err := f.destination.Admin.DescribeTopicConfigs(f.newContext(), topic)
		f.requireNoError(err)
		actual := make(settings)
		for _, entry := range resources[0].Configs {
			if expected[entry.Key] != "" {
				actual[entry.Key] = entry.MaybeValue()
			}
		}
		return maps.Equal(actual, expected)
	})
}

// waitForDestinationACLs waits until the literal ACLs of principal on topic are expected, such as "ALLOW READ".
func (f *fixture) waitForDestinationACLs(topic, principal string, expected ...string) {
	f.Helper()
	filter := kadm.NewACLs().Topics(topic).ResourcePatternType(kadm.ACLPatternLiteral).
		Allow(principal).AllowHosts().Deny(principal).DenyHosts().Operations(kadm.OpAny)
	f.waitUntil(fmt.Sprintf("the ACLs of %s on %s are %q", principal, topic, expected), func() bool {
		results, err := f.destination.Admin.DescribeACLs(f.newContext(), filter)
		f.requireNoError(err)
		var actual []string
		for _, result := range results {
			f.requireNoError(result.Err)
			for _, acl := range result.Described {
				actual = append(actual, fmt.Sprint(acl.Permission, " ", acl.Operation))
			}
		}
		slices.Sort(actual)
		return slices.Equal(actual, expected)
	})
}

func TestSyncWithTheDocumentedACLs(t *testing.T) {
	f := newFixture(t, "franz").useSecuredCluster()
	output := f.topic + ".out"
	group := f.topic + "-billing"
	// The secured cluster is on both sides, so each side has its own user, which is named after a fixture's topic.
	destinationUser := f
	destinationUser.fixture = new(*f.fixture)
	destinationUser.topic += "-destination"
	f.applySettings("source", f.buildAuthSettings("SCRAM-SHA-512"))
	f.applySettings("destination", destinationUser.buildAuthSettings("SCRAM-SHA-256"))
	grantRows := func(purposePrefix string) {
		for user, isDestination := range map[*securedFixture]bool{&f: false, &destinationUser: true} {
			f.grantDocumentedACLs(*user, func(resource, purpose string) bool {
				isOnDestination := resource == "Destination topics" || strings.Contains(purpose, "on the destination")
				return strings.HasPrefix(purpose, purposePrefix) && isOnDestination == isDestination
			})
		}
	}
	grantRows("Always")
	grantRows("For `sync.groups`")
	f.createTopic(f.destination, output, 2, settings{"retention.ms": "-1", "segment.bytes": "3000000"})
	f.commitOffsets(f.source, group, kafkatest.Offsets{0: 7})
	maps.Copy(f.settings, settings{"sync.groups": group, "sync.interval": "200ms"})
	relay := f.startRelay(nil)
	f.waitUntil("the group's offset is synced", func() bool {
		offsets, err := f.destination.FetchGroupOffsets(f.newContext(), group)
		f.requireNoError(err)
		return offsets[output][0].At == 7
	})
	relay.stopGracefully()
	relay.assertOutputLacks(authorizationFailed)

	grantRows("For `sync.topic_configs`")
	f.settings["sync.acls"] = "true"
	f.runCheckConnect().assertExitCode(1).waitForLine("source", logevent.AccessDenied, "DESCRIBE").
		waitForLine(logevent.ConfigDrift, "segment.bytes")
	grantRows("For `sync.acls`, on the source")
	destinationUser.grantACL(kadm.NewACLs().Clusters(), kadm.ACLPatternLiteral, kadm.OpDescribe)
	f.runCheckConnect().assertExitCode(1).waitForLine("destination", logevent.AccessDenied, "ALTER")
	grantRows("For `sync.acls`, on the destination")
	f.settings["sync.topic_configs"] = "true"
	f.runCheckConnect().assertExitCode(0)

	application := "User:" + f.topic + "-application"
	allow := func(name string, pattern kadm.ACLPattern, operation kadm.ACLOperation) {
		acls := kadm.NewACLs().Topics(name).ResourcePatternType(pattern).Operations(operation)
		f.createACL(f.source, acls.Allow(application).AllowHosts("*"))
	}
	allow(output, kadm.ACLPatternLiteral, kadm.OpDescribe) // the destination's own, which equals a copy
	allow(f.topic, kadm.ACLPatternLiteral, kadm.OpAll)
	allow(f.topic[:5], kadm.ACLPatternPrefixed, kadm.OpDelete)
	wildcardDeny := kadm.NewACLs().Topics("*").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)
	revokeDeny := f.createACL(f.source, wildcardDeny.Deny(application).DenyHosts("*"))
	relay = f.startRelay(nil)
	f.waitForDestinationACLs(output, application, "ALLOW DESCRIBE", "ALLOW DESCRIBE_CONFIGS", "ALLOW READ", "DENY READ")
	revokeDeny()
	f.waitForDestinationACLs(output, application, "ALLOW DESCRIBE", "ALLOW DESCRIBE_CONFIGS", "ALLOW READ")

	f.waitForDestinationConfig(output, settings{"segment.bytes": "1073741824"})
	relay.waitForResponse("/metrics", http.StatusOK, "topic_config_drift{") // absent until the first round has ended
	isSynced := func() bool {
		metric := relay.scrapeMetrics()
		return metric("topic_config_drift") == 0 && metric("metadata_sync_failing") == 0
	}
	f.waitUntil("the first changes are applied", isSynced)
	followed := settings{"cleanup.policy": "compact,delete", "retention.ms": "3600000000000", "segment.ms": "7200000"}
	f.alterSourceConfig(followed)
	f.alterSourceConfig(settings{"message.timestamp.type": "LogAppendTime"})
	followed["message.timestamp.type"] = "CreateTime"
	f.waitForDestinationConfig(output, followed)
	relay.waitForOutput(logevent.RetentionReduced)
	f.waitUntil("no drift or failure remains", isSynced)

	f.startRelay(settings{"source.sasl.password_file": f.createTempFile("canary-wrong")}, "failover", "--apply").
		assertExitCode(0)
	f.waitForDestinationACLs(output, application,
		"ALLOW ALL", "ALLOW DELETE", "ALLOW DESCRIBE", "ALLOW DESCRIBE_CONFIGS", "ALLOW READ")
}
