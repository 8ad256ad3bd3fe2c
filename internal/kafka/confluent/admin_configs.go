package confluent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// resourceConfigs is keyed by resource name, and then by configuration key.
type resourceConfigs = map[string]map[string]kafka.ConfigEntry

func (a *admin) DescribeTopicConfigs(ctx context.Context, names []string) (resourceConfigs, error) {
	// Each topic's entries and their synonyms take tens of kilobytes, in librdkafka and again in the binding.
	const maxTopicsPerRequest = 50
	describeChunk := func(ctx context.Context, chunk []string) (resourceConfigs, error) {
		configs := make(resourceConfigs)
		request := func(ctx context.Context, client *librdkafka.AdminClient) error {
			return describeConfigs(ctx, client, librdkafka.ResourceTopic, chunk, configs)
		}
		return configs, a.doRequest(ctx, requestTimeout, "describe topic configurations", request)
	}
	return mergeChunkResults(ctx, slices.Chunk(names, maxTopicsPerRequest), describeChunk)
}

func (a *admin) AlterTopicConfigs(ctx context.Context, changes map[string][]kafka.ConfigChange) error {
	const maxTopicsPerRequest = 500 // a KRaft controller accepts 10,000 changes in one request
	failures := make(kafka.TopicErrors)
	for names := range slices.Chunk(slices.Sorted(maps.Keys(changes)), maxTopicsPerRequest) {
		resources := convertAll(names, func(name string) librdkafka.ConfigResource {
			entries := convertAll(changes[name], toConfigEntry)
			return librdkafka.ConfigResource{Type: librdkafka.ResourceTopic, Name: name, Config: entries}
		})
		request := func(ctx context.Context, client *librdkafka.AdminClient) error {
			results, err := client.IncrementalAlterConfigs(ctx, resources)
			for _, result := range results {
				if result.Error.Code() != librdkafka.ErrNoError {
					failures[result.Name] = result.Error
				}
			}
			return err
		}
		if err := a.doRequest(ctx, requestTimeout, "alter topic configurations", request); err != nil {
			return err
		}
	}
	if len(failures) > 0 {
		return fmt.Errorf("alter topic configurations on the %s: %w", a.description, failures)
	}
	return nil
}

func toConfigEntry(change kafka.ConfigChange) librdkafka.ConfigEntry {
	entry := librdkafka.ConfigEntry{
		Name: change.Key, Value: change.Value, IncrementalOperation: librdkafka.AlterConfigOpTypeSet,
	}
	if change.IsDelete {
		entry.IncrementalOperation = librdkafka.AlterConfigOpTypeDelete
	}
	return entry
}

func (a *admin) DescribeBrokerConfig(ctx context.Context) (map[string]kafka.ConfigEntry, error) {
	configs := make(resourceConfigs)
	var brokerID string
	request := func(ctx context.Context, client *librdkafka.AdminClient) error {
		cluster, err := client.DescribeCluster(ctx)
		if err != nil || len(cluster.Nodes) == 0 {
			return err
		}
		brokerID = strconv.Itoa(cluster.Nodes[0].ID)
		return describeConfigs(ctx, client, librdkafka.ResourceBroker, []string{brokerID}, configs)
	}
	err := a.doRequest(ctx, requestTimeout, "describe a broker's configuration", request)
	return configs[brokerID], err
}

// describeConfigs adds the named resources to configs, except those for which DescribeConfigs is unavailable.
func describeConfigs(
	ctx context.Context,
	client *librdkafka.AdminClient,
	resourceType librdkafka.ResourceType,
	names []string,
	configs resourceConfigs,
) error {
	results, err := client.DescribeConfigs(ctx, convertAll(names, func(name string) librdkafka.ConfigResource {
		return librdkafka.ConfigResource{Type: resourceType, Name: name}
	}))
	if isConfigUnavailable(err) {
		return nil
	}
	for _, result := range results {
		if isConfigUnavailable(result.Error) {
			continue
		}
		if result.Error.Code() != librdkafka.ErrNoError {
			return fmt.Errorf("%s: %w", result.Name, result.Error)
		}
		configs[result.Name] = make(map[string]kafka.ConfigEntry, len(result.Config))
		for key, entry := range result.Config {
			configs[result.Name][key] = kafka.ConfigEntry{
				Value: entry.Value, IsTopicOverride: entry.Source == librdkafka.ConfigSourceDynamicTopic,
			}
		}
	}
	return err
}

// isConfigUnavailable reports whether err means that DescribeConfigs is denied or unsupported, so a retry is useless.
func isConfigUnavailable(err error) bool {
	return hasErrorCode(err,
		librdkafka.ErrTopicAuthorizationFailed, librdkafka.ErrClusterAuthorizationFailed, librdkafka.ErrPolicyViolation,
		librdkafka.ErrUnsupportedFeature, librdkafka.ErrUnsupportedVersion, librdkafka.ErrInvalidRequest)
}
