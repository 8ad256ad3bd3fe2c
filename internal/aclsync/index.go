package aclsync

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// resource is a topic or a consumer group.
type resource struct {
	resourceType kafka.ResourceType
	name         string
}

func getResource(acl kafka.ACL) resource { return resource{acl.ResourceType, acl.Name} }

// aclIndex finds the ACLs that apply to a resource, in a time that does not depend on the number of other ACLs.
type aclIndex struct{ literal, prefixed map[resource][]kafka.ACL }

// newACLIndex omits the ACLs in excluded.
func newACLIndex(acls []kafka.ACL, excluded aclSet) aclIndex {
	index := aclIndex{make(map[resource][]kafka.ACL), make(map[resource][]kafka.ACL)}
	for _, acl := range acls {
		key := getResource(acl)
		switch {
		case excluded[acl]:
		case acl.IsPrefixed:
			index.prefixed[key] = append(index.prefixed[key], acl)
		default:
			index.literal[key] = append(index.literal[key], acl)
		}
	}
	return index
}

// findMatches returns the literal, wildcard and prefixed ACLs that apply to target.
func (i aclIndex) findMatches(target resource) []kafka.ACL {
	matches := slices.Concat(i.literal[target], i.literal[resource{target.resourceType, kafka.WildcardName}])
	for length := 1; length <= len(target.name) && len(i.prefixed) > 0; length++ {
		matches = append(matches, i.prefixed[resource{target.resourceType, target.name[:length]}]...)
	}
	return matches
}

// listLiteralNames returns the resources of resourceType that an ACL names, other than the wildcard.
func (i aclIndex) listLiteralNames(resourceType kafka.ResourceType) (names []string) {
	for key := range i.literal {
		if key.resourceType == resourceType && key.name != kafka.WildcardName {
			names = append(names, key.name)
		}
	}
	return names
}

type aclSet = map[kafka.ACL]bool

func newACLSet(acls []kafka.ACL) aclSet {
	set := make(aclSet, len(acls))
	for _, acl := range acls {
		set[acl] = true
	}
	return set
}
