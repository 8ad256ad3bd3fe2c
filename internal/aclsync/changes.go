package aclsync

import (
	"context"
	"errors"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

var errFenced = errors.New(logevent.LeaseExpired)

// changeSet takes the destination's ACLs and the state topic to their expected contents.
type changeSet struct {
	// Ownership is stored before an ACL is created, and removed after it is deleted, so a crash orphans no ACL.
	writesBefore, writesAfter []syncstate.ACL
	toCreate, toDelete        []kafka.ACL
}

// planChanges compares expected with the stored states and the destination's existing ACLs.
func planChanges(expected, stored aclStates, existing aclSet) (changes changeSet) {
	for binding, state := range expected {
		previous, isStored := stored[binding]
		isMissing := !state.IsWithheld && !existing[binding]
		state.IsOwned = isMissing || !state.IsWithheld && previous.IsOwned
		switch {
		case state.IsWithheld && previous.IsOwned: // a failover has granted it, and the relay is no longer fenced
			changes.toDelete = append(changes.toDelete, binding)
			changes.writesAfter = append(changes.writesAfter, state)
		case state.IsWithheld || state.IsOwned:
			if state != previous {
				changes.writesBefore = append(changes.writesBefore, state)
			}
		case isStored: // the destination's operator has created it
			changes.writesAfter = append(changes.writesAfter, syncstate.ACL{Binding: binding})
		}
		if isMissing {
			changes.toCreate = append(changes.toCreate, binding)
		}
	}
	for binding, previous := range stored {
		_, isExpected := expected[binding]
		switch {
		case isExpected:
		case previous.IsOwned:
			changes.toDelete = append(changes.toDelete, binding)
			changes.writesAfter = append(changes.writesAfter, syncstate.ACL{Binding: binding})
		case previous.Binding.IsDeny:
			changes.writesAfter = append(changes.writesAfter, syncstate.ACL{Binding: binding})
		default: // first, so that a failover does not grant it even if the destination rejects the other changes
			changes.writesBefore = append(changes.writesBefore, syncstate.ACL{Binding: binding})
		}
	}
	slices.SortFunc(changes.toCreate, kafka.ACL.Compare)
	slices.SortFunc(changes.toDelete, kafka.ACL.Compare)
	return changes
}

// apply restricts access before it extends any, so that no intermediate state allows more than the first or the last.
// It stops at the first error, and as soon as mayWrite returns false.
func (c changeSet) apply(ctx context.Context, admin kafka.ACLAdmin, store StateStore, mayWrite func() bool) error {
	if len(c.writesBefore)+len(c.writesAfter)+len(c.toCreate)+len(c.toDelete) == 0 {
		return nil
	}
	newAllows, newDenies := splitByPermission(c.toCreate)
	oldAllows, oldDenies := splitByPermission(c.toDelete)
	for _, step := range []func() error{
		func() error { return store.WriteACLs(ctx, c.writesBefore) },
		func() error { return admin.DeleteACLs(ctx, oldAllows) },
		func() error { return admin.CreateACLs(ctx, newDenies) },
		func() error { return admin.CreateACLs(ctx, newAllows) },
		func() error { return admin.DeleteACLs(ctx, oldDenies) },
		func() error { return store.WriteACLs(ctx, c.writesAfter) },
	} {
		if !mayWrite() {
			return errFenced
		}
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func splitByPermission(acls []kafka.ACL) (allows, denies []kafka.ACL) {
	for _, acl := range acls {
		if acl.IsDeny {
			denies = append(denies, acl)
		} else {
			allows = append(allows, acl)
		}
	}
	return allows, denies
}
