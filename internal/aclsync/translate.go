package aclsync

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
)

// aclStates is keyed by each state's Binding.
type aclStates = map[kafka.ACL]syncstate.ACL

// translator derives the ACLs that the destination should have from those of the source.
type translator struct {
	sourceCluster string
	sourceACLs    aclIndex
	foreignACLs   aclIndex // the destination's, other than those that the relay owns
}

// translate returns a literal ACL on target for each source ACL that applies to sourceName.
// A copy of a prefixed or wildcard pattern would also apply to resources that only the destination has.
func (t translator) translate(sourceName string, target resource) (states []syncstate.ACL) {
	add := func(acl kafka.ACL, isWithheld bool) {
		states = append(states, syncstate.ACL{
			Binding: acl, SourceCluster: t.sourceCluster, SourceName: sourceName, IsWithheld: isWithheld,
		})
	}
	for _, acl := range t.sourceACLs.findMatches(resource{target.resourceType, sourceName}) {
		acl.Name = target.name
		acl.IsPrefixed = false
		switch {
		case slices.Contains(listReadOperations(), acl.Operation):
			add(acl, false)
		case slices.Contains(listWriteOperations(), acl.Operation):
			add(acl, !acl.IsDeny || t.overridesForeignAllow(acl))
		case acl.Operation == kafka.OperationAll && acl.IsDeny:
			add(acl, false)
		case acl.Operation == kafka.OperationAll:
			add(acl, true)
			for _, acl.Operation = range listReadOperations() {
				add(acl, false)
			}
		}
	}
	return states
}

// overridesForeignAllow reports whether deny would revoke access that the destination's operator has granted. That
// may be the relay's own, as when the source denies Write to stop its producers. Until a failover the relay allows
// no write operation, so it need not deny one.
func (t translator) overridesForeignAllow(deny kafka.ACL) bool {
	return slices.ContainsFunc(t.foreignACLs.findMatches(getResource(deny)), func(other kafka.ACL) bool {
		hasSamePrincipal := other.Principal == deny.Principal ||
			other.Principal == kafka.WildcardPrincipal || deny.Principal == kafka.WildcardPrincipal
		hasSameOperation := other.Operation == deny.Operation || other.Operation == kafka.OperationAll
		return !other.IsDeny && hasSamePrincipal && hasSameOperation
	})
}

func listReadOperations() []kafka.Operation {
	return []kafka.Operation{kafka.OperationRead, kafka.OperationDescribe, kafka.OperationDescribeConfigs}
}

func listWriteOperations() []kafka.Operation {
	return []kafka.Operation{
		kafka.OperationWrite, kafka.OperationCreate, kafka.OperationDelete,
		kafka.OperationAlter, kafka.OperationAlterConfigs,
	}
}
