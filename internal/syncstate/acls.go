package syncstate

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

const aclKeyPrefix = "acl/"

// ACL is the state of one ACL on the destination that sync.acls has created, or withholds.
type ACL struct {
	Binding kafka.ACL `json:"binding"`
	// SourceCluster is a cluster id. SourceName is the topic or group there whose ACL was translated.
	SourceCluster string `json:"source_cluster"`
	SourceName    string `json:"source_name"`
	// IsWithheld is set if only a failover creates the ACL.
	IsWithheld bool `json:"withheld,omitzero"`
	// IsOwned is set before the ACL is created, if it does not exist. The relay deletes no other ACL.
	IsOwned bool `json:"owned,omitzero"`
}

// WriteACLs is [Store.Write] for states. One that is neither withheld nor owned is removed.
// Each ACL has its own key, so that replicas do not overwrite each other's changes.
func (s *Store) WriteACLs(ctx context.Context, states []ACL) error {
	var changes []Change
	for _, state := range states {
		if state.IsWithheld || state.IsOwned {
			changes = append(changes, newPut(formatACLKey(state.Binding), state))
		} else {
			changes = append(changes, newChange(formatACLKey(state.Binding), nil, nil))
		}
	}
	return s.Write(ctx, changes...)
}

func formatACLKey(binding kafka.ACL) string {
	permission := "allow"
	if binding.IsDeny {
		permission = "deny"
	}
	return fmt.Sprintf("%s%s/%s/%s/%s/%s/%s", aclKeyPrefix, binding.ResourceType, url.PathEscape(binding.Name),
		url.PathEscape(binding.Principal), url.PathEscape(binding.Host), binding.Operation, permission)
}

// ListACLs returns the states in no particular order.
func (s *Store) ListACLs() []*ACL {
	s.viewMutex.Lock()
	defer s.viewMutex.Unlock()
	return slices.Collect(maps.Values(s.view.acls))
}

func (v *view) applyACL(key string, value []byte) error {
	state, err := decodeState[ACL](value)
	if state == nil {
		delete(v.acls, key)
		return err
	}
	if v.acls == nil {
		v.acls = make(map[string]*ACL)
	}
	v.acls[key] = state
	return nil
}
