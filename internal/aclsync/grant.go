package aclsync

import (
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// ListWithheld returns, sorted, the ACLs that a failover creates, as of store's last refresh.
func ListWithheld(store StateStore) (acls []kafka.ACL) {
	for _, state := range store.ListACLs() {
		if state.IsWithheld {
			acls = append(acls, state.Binding)
		}
	}
	slices.SortFunc(acls, kafka.ACL.Compare)
	return acls
}

// GrantWithheld creates the withheld ACLs that the destination lacks, and returns [ListWithheld]. It can be repeated.
// The relay must be fenced, since it deletes these ACLs otherwise.
func GrantWithheld(ctx context.Context, destination kafka.ACLAdmin, store StateStore) ([]kafka.ACL, error) {
	if err := store.Refresh(ctx); err != nil || len(ListWithheld(store)) == 0 {
		return nil, err
	}
	acls, err := destination.DescribeACLs(ctx)
	if err != nil {
		return nil, err
	}
	existing := newACLSet(acls)
	var changes changeSet
	for _, state := range store.ListACLs() {
		// A DENY that the relay has stored, but has not created, may restrict a withheld ALLOW.
		if (state.IsWithheld || state.Binding.IsDeny) && !existing[state.Binding] {
			owned := *state
			owned.IsOwned = true
			changes.writesBefore = append(changes.writesBefore, owned)
			changes.toCreate = append(changes.toCreate, state.Binding)
		}
	}
	if err := changes.apply(ctx, destination, store, func() bool { return true }); err != nil {
		return nil, err
	}
	return ListWithheld(store), nil
}
