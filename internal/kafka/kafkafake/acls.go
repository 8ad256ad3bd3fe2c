package kafkafake

import (
	"context"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// DescribeACLs returns the ACLs in sorted order.
func (a *Admin) DescribeACLs(context.Context) ([]kafka.ACL, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["DescribeACLs"]; err != nil {
		return nil, err
	}
	return slices.SortedFunc(slices.Values(a.acls), kafka.ACL.Compare), nil
}

// CreateACLs implements [kafka.Admin]. The fake does not enforce ACLs.
func (a *Admin) CreateACLs(_ context.Context, acls []kafka.ACL) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, acl := range acls {
		if err := a.injectedErrors["CreateACLs"]; err != nil {
			return err
		}
		if !slices.Contains(a.acls, acl) {
			a.acls = append(a.acls, acl)
		}
	}
	return nil
}

// DeleteACLs implements [kafka.Admin].
func (a *Admin) DeleteACLs(_ context.Context, acls []kafka.ACL) error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := a.injectedErrors["DeleteACLs"]; err != nil && len(acls) > 0 {
		return err
	}
	a.acls = slices.DeleteFunc(a.acls, func(acl kafka.ACL) bool { return slices.Contains(acls, acl) })
	return nil
}

// CheckACLsAlterable fails only with an injected error.
func (a *Admin) CheckACLsAlterable(context.Context) error { return a.findError("CheckACLsAlterable") }

// CheckAuthorized fails only with an injected error.
func (a *Admin) CheckAuthorized(context.Context, kafka.Operation, kafka.ResourceType, ...string) error {
	return a.findError("CheckAuthorized")
}
