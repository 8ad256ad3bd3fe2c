package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
)

// ErrNoAuthorizer is the response to an ACL request of a cluster that does not check ACLs.
var ErrNoAuthorizer = errors.New("the brokers have no authorizer.class.name")

// ACLAdmin is the part of [Admin] that concerns authorization.
type ACLAdmin interface {
	// DescribeACLs returns the ACLs of all topics and groups.
	DescribeACLs(ctx context.Context) ([]ACL, error)
	// CreateACLs succeeds for an ACL that exists. After an error, any of acls may have been created.
	CreateACLs(ctx context.Context, acls []ACL) error
	// DeleteACLs deletes only ACLs that equal one of acls, and succeeds if there is none.
	DeleteACLs(ctx context.Context, acls []ACL) error
	// CheckACLsAlterable returns the error with which CreateACLs and DeleteACLs would be denied, and changes nothing.
	CheckACLsAlterable(ctx context.Context) error
	// CheckAuthorized returns an error if the ACLs deny operation on one of the named resources.
	CheckAuthorized(ctx context.Context, operation Operation, resourceType ResourceType, names ...string) error
}

// ResourceType is the kind of resource to which an ACL applies, under its name in Kafka's protocol.
type ResourceType string

// The resource types that the relay uses.
const (
	ResourceTopic ResourceType = "TOPIC"
	ResourceGroup ResourceType = "GROUP"
)

// Operation is what an ACL allows or denies, under its name in Kafka's protocol.
type Operation string

// The operations on topics and groups.
const (
	OperationAll             Operation = "ALL"
	OperationRead            Operation = "READ"
	OperationWrite           Operation = "WRITE"
	OperationCreate          Operation = "CREATE"
	OperationDelete          Operation = "DELETE"
	OperationAlter           Operation = "ALTER"
	OperationDescribe        Operation = "DESCRIBE"
	OperationDescribeConfigs Operation = "DESCRIBE_CONFIGS"
	OperationAlterConfigs    Operation = "ALTER_CONFIGS"
)

// WildcardName is the literal resource name that matches every resource. WildcardPrincipal matches every principal.
const (
	WildcardName      = "*"
	WildcardPrincipal = "User:*"
)

// ACL is one ACL binding. Its JSON form is stored in the state topic.
type ACL struct {
	ResourceType ResourceType `json:"resource_type"`
	Name         string       `json:"name"`
	IsPrefixed   bool         `json:"prefixed,omitzero"`
	Principal    string       `json:"principal"`
	Host         string       `json:"host"`
	Operation    Operation    `json:"operation"`
	IsDeny       bool         `json:"deny,omitzero"`
}

// String returns text such as "ALLOW User:alice READ on TOPIC orders from *".
func (a ACL) String() string {
	permission := "ALLOW"
	if a.IsDeny {
		permission = "DENY"
	}
	name := a.Name
	if a.IsPrefixed {
		name = "prefix " + name
	}
	return fmt.Sprintf("%s %s %s on %s %s from %s", permission, a.Principal, a.Operation, a.ResourceType, name, a.Host)
}

// Compare orders ACLs by resource first.
func (a ACL) Compare(other ACL) int {
	byResource := cmp.Or(cmp.Compare(a.ResourceType, other.ResourceType), strings.Compare(a.Name, other.Name))
	if byResource != 0 {
		return byResource
	}
	return strings.Compare(a.String(), other.String())
}
