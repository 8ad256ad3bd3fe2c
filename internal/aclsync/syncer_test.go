package aclsync

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/kafkafake"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

var errInjected = errors.New("injected error")

// memoryStore implements [StateStore].
type memoryStore struct {
	states     aclStates
	writeCount int
}

func (*memoryStore) Refresh(context.Context) error { return nil }

func (s *memoryStore) ListACLs() (states []*syncstate.ACL) {
	for _, state := range s.states {
		states = append(states, &state)
	}
	return states
}

func (s *memoryStore) WriteACLs(_ context.Context, states []syncstate.ACL) error {
	for _, state := range states {
		s.writeCount++
		s.states[state.Binding] = state
		if !state.IsOwned && !state.IsWithheld {
			delete(s.states, state.Binding)
		}
	}
	return nil
}

// fixture relays the topic orders to eu.orders, and syncs the groups that begin with billing.
type fixture struct {
	*testing.T
	source, destination *kafkafake.Admin
	store               *memoryStore
	topics              map[string]string
	syncer              Syncer
}

func newFixture(t *testing.T) *fixture {
	f := newFixtureBetween(t, kafkafake.NewAdmin("a", "relay"), kafkafake.NewAdmin("b", "relay"))
	f.topics = map[string]string{"eu.orders": "orders"}
	f.destination.PutTopic(kafka.Topic{Name: "eu.orders", PartitionCount: 1}, nil)
	return f
}

func newFixtureBetween(t *testing.T, source, destination *kafkafake.Admin) *fixture {
	cfg := config.Default()
	cfg.Source.Group = "billing-relay"
	cfg.Sync.Groups = []string{"billing.*"}
	f := &fixture{T: t, source: source, destination: destination, store: &memoryStore{states: make(aclStates)}}
	f.syncer = Syncer{
		Config: &cfg, Source: source, Destination: destination, Store: f.store, Log: zap.NewNop(),
		SourceCluster: source.Cluster.ID, DestinationCluster: destination.Cluster.ID,
		ReadSourceStates: func(context.Context) ([]*syncstate.ACL, error) { return nil, nil },
		MayWrite:         func() bool { return true },
	}
	return f
}

// parseACLs takes lines such as "deny bob READ topic ord%", in which % marks a prefix.
func parseACLs(lines ...string) (acls []kafka.ACL) {
	for _, line := range lines {
		fields := strings.Fields(line)
		name, isPrefixed := strings.CutSuffix(fields[4], "%")
		acls = append(acls, kafka.ACL{
			ResourceType: kafka.ResourceType(strings.ToUpper(fields[3])),
			Name:         name,
			IsPrefixed:   isPrefixed,
			Principal:    "User:" + fields[1],
			Host:         "*",
			Operation:    kafka.Operation(fields[2]),
			IsDeny:       fields[0] == "deny",
		})
	}
	slices.SortFunc(acls, kafka.ACL.Compare)
	return acls
}

func (f *fixture) requireNoError(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) createACLs(admin kafka.Admin, lines ...string) {
	f.requireNoError(admin.CreateACLs(f.Context(), parseACLs(lines...)))
}

func (f *fixture) deleteACLs(admin kafka.Admin, lines ...string) {
	f.requireNoError(admin.DeleteACLs(f.Context(), parseACLs(lines...)))
}

func (f *fixture) describeACLs(admin kafka.Admin) []kafka.ACL {
	acls, err := admin.DescribeACLs(f.Context())
	f.requireNoError(err)
	return acls
}

func (f *fixture) assertDestinationACLs(lines ...string) {
	f.Helper()
	actual := f.describeACLs(f.destination)
	if !slices.Equal(actual, parseACLs(lines...)) {
		f.Errorf("destination ACLs = %q, expected %q", actual, parseACLs(lines...))
	}
}

// syncAndAssertACLs also requires that a second sync writes nothing.
func (f *fixture) syncAndAssertACLs(lines ...string) {
	f.Helper()
	f.requireNoError(f.syncer.Sync(f.Context(), f.topics))
	f.assertDestinationACLs(lines...)
	writeCount := f.store.writeCount
	f.requireNoError(f.syncer.Sync(f.Context(), f.topics))
	if f.store.writeCount != writeCount {
		f.Errorf("a repeated sync wrote %d states", f.store.writeCount-writeCount)
	}
}

func (f *fixture) grantWithheld() {
	f.Helper()
	_, err := GrantWithheld(f.Context(), f.destination, f.store)
	f.requireNoError(err)
}

func TestPatternsBecomeLiteralACLsOnTheRelayedResources(t *testing.T) {
	f := newFixture(t)
	for _, group := range []string{"billing-1", "billing-relay", "audit"} {
		f.source.CommitOffsets(group, kafka.CommittedOffsets{{Topic: "orders"}: {}})
	}
	f.createACLs(f.source,
		"allow ann READ topic orders", "allow bob READ topic ord%", "allow cat DESCRIBE topic *",
		"deny dan ALL topic orders%", "allow eve READ topic eu.orders", "allow eve READ topic orders2%",
		"allow eve READ topic *%", "allow ann READ group *", "allow bob READ group billing-2",
		"allow eve READ group orders")
	f.syncAndAssertACLs(
		"allow ann READ topic eu.orders", "allow bob READ topic eu.orders", "allow cat DESCRIBE topic eu.orders",
		"deny dan ALL topic eu.orders", "allow ann READ group billing-1", "allow ann READ group billing-2",
		"allow bob READ group billing-2")
}

func TestGroupWithTheWildcardNameIsNotSynced(t *testing.T) {
	f := newFixture(t)
	f.syncer.Config.Sync.Groups = []string{`\W`}
	f.source.CommitOffsets("*", kafka.CommittedOffsets{{Topic: "orders"}: {}})
	f.createACLs(f.source, "allow ann READ group *")
	f.syncAndAssertACLs()
}

func TestWriteAccessLastsFromAFailoverUntilTheRelayResumes(t *testing.T) {
	f := newFixture(t)
	operatorACLs := []string{"allow relay WRITE topic eu.%", "allow cat WRITE topic eu.orders"}
	f.createACLs(f.destination, operatorACLs...)
	f.createACLs(f.source, "allow ann ALL topic orders", "allow bob WRITE topic orders", "allow cat WRITE topic orders",
		"allow eve DELETE topic orders", "deny dan WRITE topic orders", "deny relay WRITE topic *")
	standbyACLs := append([]string{
		"allow ann READ topic eu.orders", "allow ann DESCRIBE topic eu.orders",
		"allow ann DESCRIBE_CONFIGS topic eu.orders", "deny dan WRITE topic eu.orders",
	}, operatorACLs...)
	f.syncAndAssertACLs(standbyACLs...)
	f.deleteACLs(f.source, "allow eve DELETE topic orders")
	f.syncAndAssertACLs(standbyACLs...)

	for range 2 {
		f.grantWithheld()
		f.assertDestinationACLs(append([]string{
			"allow ann ALL topic eu.orders", "allow bob WRITE topic eu.orders", "deny relay WRITE topic eu.orders",
		}, standbyACLs...)...)
	}
	f.syncAndAssertACLs(standbyACLs...)
}

func TestRevocationDeletesOnlyOwnedACLs(t *testing.T) {
	f := newFixture(t)
	operatorACLs := []string{"allow ann READ topic eu.orders", "allow eve READ topic eu.orders"}
	f.createACLs(f.destination, operatorACLs...)
	sourceACLs := []string{"allow ann READ topic orders", "allow bob READ topic orders", "deny cat READ topic o%"}
	f.createACLs(f.source, sourceACLs...)
	f.syncAndAssertACLs(append(operatorACLs, "allow bob READ topic eu.orders", "deny cat READ topic eu.orders")...)
	f.deleteACLs(f.source, sourceACLs...)
	f.syncAndAssertACLs(operatorACLs...)
	if len(f.store.states) > 0 {
		t.Errorf("states remain: %v", f.store.states)
	}
}

func TestFormerTopicFollowsOnlyRestrictions(t *testing.T) {
	f := newFixture(t)
	f.createACLs(f.source, "allow ann READ topic orders", "allow bob READ topic orders")
	f.syncAndAssertACLs("allow ann READ topic eu.orders", "allow bob READ topic eu.orders")
	f.topics = nil
	f.deleteACLs(f.source, "allow bob READ topic orders")
	f.createACLs(f.source, "allow cat READ topic orders", "deny dan READ topic orders")
	f.syncAndAssertACLs("allow ann READ topic eu.orders", "deny dan READ topic eu.orders")
	f.destination.DeleteTopic("eu.orders")
	f.syncAndAssertACLs()
}

// ListGroups omits a group whose coordinator is offline, as when the source fails one broker at a time.
func TestUnlistedGroupKeepsItsACLsWhileTheDestinationHasIt(t *testing.T) {
	f := newFixture(t)
	for _, admin := range []*kafkafake.Admin{f.source, f.destination} {
		admin.CommitOffsets("billing-1", kafka.CommittedOffsets{{Topic: "orders"}: {}})
	}
	f.source.CommitOffsets("billing-2", kafka.CommittedOffsets{{Topic: "orders"}: {}})
	f.destination.CommitOffsets("billing-3", kafka.CommittedOffsets{{Topic: "orders"}: {}})
	f.createACLs(f.source, "allow ann READ group bill%")
	f.syncAndAssertACLs("allow ann READ group billing-1", "allow ann READ group billing-2")
	f.source.ExpireOffsets()
	f.syncAndAssertACLs("allow ann READ group billing-1")
	f.deleteACLs(f.source, "allow ann READ group bill%")
	f.syncAndAssertACLs()
}

func TestUnreadableSourceOrFenceChangesNothing(t *testing.T) {
	f := newFixture(t)
	f.createACLs(f.source, "allow ann READ topic orders", "allow ann READ group billing")
	copies := []string{"allow ann READ topic eu.orders", "allow ann READ group billing"}
	f.syncAndAssertACLs(copies...)
	f.deleteACLs(f.source, "allow ann READ topic orders")
	for _, method := range []string{"DescribeACLs", "ListGroupNames"} {
		f.source.SetError(method, errInjected)
		if err := f.syncer.Sync(t.Context(), f.topics); !errors.Is(err, errInjected) {
			t.Errorf("%s: error = %v", method, err)
		}
		f.source.SetError(method, nil)
		f.assertDestinationACLs(copies...)
	}
	f.syncer.MayWrite = func() bool { return false }
	f.createACLs(f.source, "allow bob READ topic orders")
	if err := f.syncer.Sync(t.Context(), f.topics); !errors.Is(err, errFenced) {
		t.Errorf("error = %v, expected %v", err, errFenced)
	}
	f.assertDestinationACLs(copies...)
}

func TestMissingAuthorizerIsAnErrorOnlyIfTheSourceHasOne(t *testing.T) {
	f := newFixture(t)
	f.destination.SetError("DescribeACLs", kafka.ErrNoAuthorizer)
	for _, expected := range []error{kafka.ErrNoAuthorizer, ErrNoSourceACLs} {
		checkErr := CheckAccess(t.Context(), f.source, f.destination)
		for _, err := range []error{f.syncer.Sync(t.Context(), f.topics), checkErr} {
			if !errors.Is(err, expected) {
				t.Errorf("error = %v, expected %v", err, expected)
			}
		}
		f.source.SetError("DescribeACLs", kafka.ErrNoAuthorizer)
	}
}

func TestCopiesAreNotCopiedBack(t *testing.T) {
	forward := newFixture(t)
	reverse := newFixtureBetween(t, forward.destination, forward.source)
	reverse.topics = map[string]string{"orders": "eu.orders"}
	reverse.syncer.ReadSourceStates = func(context.Context) ([]*syncstate.ACL, error) {
		return forward.store.ListACLs(), nil
	}
	forward.createACLs(forward.source, "allow ann READ topic ord%")
	forward.syncAndAssertACLs("allow ann READ topic eu.orders")
	forward.deleteACLs(forward.source, "allow ann READ topic ord%")
	forward.createACLs(forward.destination, "allow bob READ topic eu.orders")
	reverse.syncAndAssertACLs("allow bob READ topic orders")
}

// isAllowed evaluates acls as Kafka's authorizer does, without the operations that imply Describe.
func isAllowed(acls []kafka.ACL, principal string, operation kafka.Operation, topic string) (allowed bool) {
	for _, acl := range acls {
		matchesName := acl.Name == topic || acl.Name == "*" && !acl.IsPrefixed ||
			acl.IsPrefixed && strings.HasPrefix(topic, acl.Name)
		matches := matchesName && (acl.Principal == principal || acl.Principal == "User:*") &&
			(acl.Operation == operation || acl.Operation == kafka.OperationAll)
		if matches && acl.IsDeny {
			return false
		}
		allowed = allowed || matches
	}
	return allowed
}

// Syncs are interrupted at random steps, as by a crash.
func TestAccessNeverExceedsTheSources(t *testing.T) {
	type request struct {
		principal string
		operation kafka.Operation
	}
	requests := []request{{"User:ann", "READ"}, {"User:ann", "WRITE"}, {"User:bob", "READ"}, {"User:bob", "WRITE"}}
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(words string) string {
			choices := strings.Fields(words)
			return choices[random.IntN(len(choices))] + " "
		}
		f := newFixture(t)
		wasAllowed := make(map[request]bool)
		for round := range 20 {
			acls := f.describeACLs(f.source)
			f.requireNoError(f.source.DeleteACLs(t.Context(),
				slices.DeleteFunc(acls, func(kafka.ACL) bool { return random.IntN(2) == 0 })))
			for range 2 {
				f.createACLs(f.source, pick("allow allow deny")+pick("ann bob *")+pick("READ WRITE ALL")+"topic "+
					pick("orders ord% * other"))
			}
			remainingSteps := random.IntN(12)
			f.syncer.MayWrite = func() bool {
				remainingSteps--
				return remainingSteps >= 0
			}
			isComplete := f.syncer.Sync(t.Context(), f.topics) == nil
			if isComplete != (remainingSteps >= 0) {
				t.Fatalf("seed %d, round %d: Sync succeeded = %t", seed, round, isComplete)
			}
			hasFailedOver := isComplete && random.IntN(3) == 0
			previous := maps.Clone(wasAllowed)
			if hasFailedOver {
				f.grantWithheld()
			}
			for _, r := range requests {
				actual := isAllowed(f.describeACLs(f.destination), r.principal, r.operation, "eu.orders")
				expected := isAllowed(f.describeACLs(f.source), r.principal, r.operation, "orders") &&
					(r.operation == kafka.OperationRead || hasFailedOver)
				isOtherAllowed := isAllowed(f.describeACLs(f.destination), r.principal, r.operation, "orders")
				if isComplete && actual != expected || actual && !expected && !previous[r] || isOtherAllowed {
					t.Fatalf("seed %d, round %d: %v is allowed = %t, expected %t", seed, round, r, actual, expected)
				}
				wasAllowed[r] = actual
			}
		}
	}
}
