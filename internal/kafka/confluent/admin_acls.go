package confluent

import (
	"context"
	"errors"
	"fmt"
	"slices"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// maxACLsPerRequest stays below a KRaft controller's limit of 10,000 metadata records.
const maxACLsPerRequest = 1000

func (a *admin) DescribeACLs(ctx context.Context) (acls []kafka.ACL, _ error) {
	bindings, err := a.describeACLBindings(ctx)
	// librdkafka discards the error code of a DescribeAcls response, so a failure looks like a cluster without ACLs.
	if err == nil && len(bindings) == 0 {
		if err = a.checkACLsDescribable(ctx); err == nil {
			bindings, err = a.describeACLBindings(ctx) // access may have been granted since the first request
		}
	}
	for _, binding := range bindings {
		if binding.Type == librdkafka.ResourceTopic || binding.Type == librdkafka.ResourceGroup {
			acls = append(acls, toACL(binding))
		}
	}
	return acls, err
}

func (a *admin) describeACLBindings(ctx context.Context) (bindings []librdkafka.ACLBinding, err error) {
	request := func(ctx context.Context, client *librdkafka.AdminClient) error {
		result, err := client.DescribeACLs(ctx, librdkafka.ACLBindingFilter{
			Type: librdkafka.ResourceAny, ResourcePatternType: librdkafka.ResourcePatternTypeAny,
			Operation: librdkafka.ACLOperationAny, PermissionType: librdkafka.ACLPermissionTypeAny,
		})
		if err != nil {
			return err
		}
		bindings = result.ACLBindings
		return explainACLError(result.Error, librdkafka.ACLOperationDescribe)
	}
	err = a.doRequest(ctx, requestTimeout, "describe ACLs", request)
	return bindings, err
}

// checkACLsDescribable looks for the two lasting causes of a failed DescribeAcls request.
func (a *admin) checkACLsDescribable(ctx context.Context) error {
	if err := a.checkClusterOperation(ctx, "describe ACLs", librdkafka.ACLOperationDescribe); err != nil {
		return err
	}
	brokerConfig, err := a.DescribeBrokerConfig(ctx)
	if authorizer, found := brokerConfig["authorizer.class.name"]; found && authorizer.Value == "" {
		return fmt.Errorf("describe ACLs on the %s: %w", a.description, kafka.ErrNoAuthorizer)
	}
	return err
}

func (a *admin) CheckACLsAlterable(ctx context.Context) error {
	return a.checkClusterOperation(ctx, "alter ACLs", librdkafka.ACLOperationAlter)
}

// checkClusterOperation succeeds before Kafka 2.3, which reports no authorized operations.
func (a *admin) checkClusterOperation(ctx context.Context, action string, operation librdkafka.ACLOperation) error {
	return a.doRequest(ctx, requestTimeout, action, func(ctx context.Context, client *librdkafka.AdminClient) error {
		result, err := client.DescribeCluster(ctx, librdkafka.SetAdminOptionIncludeAuthorizedOperations(true))
		// The list is empty, and not nil, if even Describe is denied.
		if result.AuthorizedOperations != nil && !slices.Contains(result.AuthorizedOperations, operation) {
			return newClusterDeniedError(operation)
		}
		return err
	})
}

func (a *admin) CreateACLs(ctx context.Context, acls []kafka.ACL) error {
	create := func(ctx context.Context, client *librdkafka.AdminClient, bindings []librdkafka.ACLBinding) error {
		results, err := client.CreateACLs(ctx, bindings)
		for _, result := range results {
			if err := explainACLError(result.Error, librdkafka.ACLOperationAlter); err != nil {
				return err
			}
		}
		return err
	}
	return a.alterACLs(ctx, "create ACLs", acls, create)
}

func (a *admin) DeleteACLs(ctx context.Context, acls []kafka.ACL) error {
	remove := func(ctx context.Context, client *librdkafka.AdminClient, bindings []librdkafka.ACLBinding) error {
		results, err := client.DeleteACLs(ctx, bindings)
		for _, result := range results {
			if err := explainACLError(result.Error, librdkafka.ACLOperationAlter); err != nil {
				return err
			}
		}
		return err
	}
	return a.alterACLs(ctx, "delete ACLs", acls, remove)
}

// alterACLs calls send for consecutive chunks of acls, up to the first error.
func (a *admin) alterACLs(
	ctx context.Context, action string, acls []kafka.ACL,
	send func(context.Context, *librdkafka.AdminClient, []librdkafka.ACLBinding) error,
) error {
	for chunk := range slices.Chunk(acls, maxACLsPerRequest) {
		err := a.doRequest(
			ctx,
			requestTimeout,
			action,
			func(ctx context.Context, client *librdkafka.AdminClient) error {
				bindings := make([]librdkafka.ACLBinding, len(chunk))
				for i, acl := range chunk {
					var err error
					if bindings[i], err = toACLBinding(acl); err != nil {
						return fmt.Errorf("%s: %w", acl, err)
					}
				}
				return send(ctx, client, bindings)
			},
		)
		if err != nil {
			return err
		}
	}
	return nil
}

// explainACLError returns nil for ErrNoError. requiredOperation is the one that the request needs on the cluster.
func explainACLError(err librdkafka.Error, requiredOperation librdkafka.ACLOperation) error {
	switch err.Code() {
	case librdkafka.ErrNoError:
		return nil
	case librdkafka.ErrClusterAuthorizationFailed:
		return newClusterDeniedError(requiredOperation)
	case librdkafka.ErrSecurityDisabled:
		return kafka.ErrNoAuthorizer
	}
	return err
}

func newClusterDeniedError(operation librdkafka.ACLOperation) error {
	return fmt.Errorf(logevent.AccessDenied+"; allow %s on the cluster", operation)
}

func toACL(binding librdkafka.ACLBinding) kafka.ACL {
	return kafka.ACL{
		ResourceType: kafka.ResourceType(binding.Type.String()),
		Name:         binding.Name,
		IsPrefixed:   binding.ResourcePatternType == librdkafka.ResourcePatternTypePrefixed,
		Principal:    binding.Principal,
		Host:         binding.Host,
		Operation:    kafka.Operation(binding.Operation.String()),
		IsDeny:       binding.PermissionType != librdkafka.ACLPermissionTypeAllow,
	}
}

func toACLBinding(acl kafka.ACL) (librdkafka.ACLBinding, error) {
	resourceType, typeErr := librdkafka.ResourceTypeFromString(string(acl.ResourceType))
	operation, operationErr := librdkafka.ACLOperationFromString(string(acl.Operation))
	binding := librdkafka.ACLBinding{
		Type: resourceType, Name: acl.Name, ResourcePatternType: librdkafka.ResourcePatternTypeLiteral,
		Principal: acl.Principal, Host: acl.Host,
		Operation: operation, PermissionType: librdkafka.ACLPermissionTypeAllow,
	}
	if acl.IsPrefixed {
		binding.ResourcePatternType = librdkafka.ResourcePatternTypePrefixed
	}
	if acl.IsDeny {
		binding.PermissionType = librdkafka.ACLPermissionTypeDeny
	}
	if acl.Name == "" || acl.Principal == "" || acl.Host == "" { // in a deletion, an empty field matches any value
		return binding, errors.New("the name, principal or host is empty")
	}
	return binding, errors.Join(typeErr, operationErr)
}

// authorization is what a broker reports about the client's access to one resource.
type authorization struct {
	name       string
	operations []librdkafka.ACLOperation
	err        error
}

func (a *admin) CheckAuthorized(
	ctx context.Context, operation kafka.Operation, resourceType kafka.ResourceType, names ...string,
) error {
	required, err := librdkafka.ACLOperationFromString(string(operation))
	if err != nil || len(names) == 0 {
		return err
	}
	return a.doRequest(
		ctx,
		requestTimeout,
		"check ACLs",
		func(ctx context.Context, client *librdkafka.AdminClient) error {
			results, err := describeAuthorizations(ctx, client, resourceType, names)
			errs := []error{err}
			for _, result := range results {
				if isDenied(result.operations, required) || hasErrorCode(result.err,
					librdkafka.ErrTopicAuthorizationFailed, librdkafka.ErrGroupAuthorizationFailed) {
					errs = append(
						errs,
						fmt.Errorf("%s: "+logevent.AccessDenied+"; allow %s on it", result.name, operation),
					)
				}
			}
			return errors.Join(errs...)
		},
	)
}

func describeAuthorizations(
	ctx context.Context, client *librdkafka.AdminClient, resourceType kafka.ResourceType, names []string,
) ([]authorization, error) {
	option := librdkafka.SetAdminOptionIncludeAuthorizedOperations(true)
	if resourceType == kafka.ResourceTopic {
		result, err := client.DescribeTopics(ctx, librdkafka.NewTopicCollectionOfTopicNames(names), option)
		return convertAll(result.TopicDescriptions, func(topic librdkafka.TopicDescription) authorization {
			return authorization{"topic " + topic.Name, topic.AuthorizedOperations, topic.Error}
		}), err
	}
	result, err := client.DescribeConsumerGroups(ctx, names, option)
	return convertAll(result.ConsumerGroupDescriptions, func(group librdkafka.ConsumerGroupDescription) authorization {
		return authorization{"group " + group.GroupID, group.AuthorizedOperations, group.Error}
	}), err
}
