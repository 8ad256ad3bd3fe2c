package confluent

import (
	"context"
	"errors"
	"fmt"
	"maps"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

func (a *admin) CreateTopics(ctx context.Context, topics []kafka.NewTopic) error {
	return a.createTopics(ctx, topics, false)
}

func (a *admin) ValidateTopics(ctx context.Context, topics []kafka.NewTopic) error {
	return a.createTopics(ctx, topics, true)
}

func (a *admin) createTopics(ctx context.Context, topics []kafka.NewTopic, validateOnly bool) error {
	topicErrors := make(kafka.TopicErrors)
	for chunk := range chunkNewTopics(topics) {
		specifications := convertAll(chunk, func(topic kafka.NewTopic) librdkafka.TopicSpecification {
			return librdkafka.TopicSpecification{
				Topic: topic.Name, NumPartitions: int(topic.PartitionCount),
				ReplicationFactor: topic.ReplicationFactor, Config: topic.Config,
			}
		})
		request := func(ctx context.Context, client *librdkafka.AdminClient) error {
			results, err := client.CreateTopics(ctx, specifications, librdkafka.SetAdminValidateOnly(validateOnly))
			if err != nil {
				return err
			}
			chunkErrors := collectTopicErrors(results)
			maps.DeleteFunc(chunkErrors, func(_ string, err error) bool {
				return !validateOnly && errors.Is(err, kafka.ErrTopicExists)
			})
			return chunkErrors.OrNil()
		}
		chunkErrors, err := kafka.SplitTopicErrors(a.doRequest(ctx, requestTimeout, "create topics", request))
		if err != nil {
			return err
		}
		maps.Copy(topicErrors, chunkErrors)
	}
	if len(topicErrors) > 0 {
		return fmt.Errorf("create topics on the %s: %w", a.description, topicErrors)
	}
	return nil
}

func (a *admin) CreatePartitions(ctx context.Context, name string, partitionCount int32) error {
	return a.createPartitions(ctx, name, partitionCount, false)
}

func (a *admin) ValidatePartitions(ctx context.Context, name string, partitionCount int32) error {
	return a.createPartitions(ctx, name, partitionCount, true)
}

func (a *admin) createPartitions(ctx context.Context, name string, partitionCount int32, validateOnly bool) error {
	specifications := []librdkafka.PartitionsSpecification{{Topic: name, IncreaseTo: int(partitionCount)}}
	request := func(ctx context.Context, client *librdkafka.AdminClient) error {
		results, err := client.CreatePartitions(ctx, specifications, librdkafka.SetAdminValidateOnly(validateOnly))
		topicErrors := collectTopicErrors(results)
		if hasErrorCode(topicErrors[name], librdkafka.ErrInvalidPartitions) { // it has at least partitionCount already
			return err
		}
		return errors.Join(err, topicErrors.OrNil())
	}
	return a.doRequest(ctx, requestTimeout, "add partitions", request)
}

func collectTopicErrors(results []librdkafka.TopicResult) kafka.TopicErrors {
	topicErrors := make(kafka.TopicErrors)
	for _, result := range results {
		code := result.Error.Code()
		switch code {
		case librdkafka.ErrNoError:
		case librdkafka.ErrTopicAlreadyExists:
			topicErrors[result.Topic] = kafka.ErrTopicExists
		case librdkafka.ErrInvalidConfig, librdkafka.ErrInvalidPartitions, librdkafka.ErrInvalidReplicationFactor,
			librdkafka.ErrInvalidRequest, librdkafka.ErrPolicyViolation, librdkafka.ErrTopicException:
			topicErrors[result.Topic] = &kafka.RejectedError{
				Err: result.Error, InvalidTopicName: code == librdkafka.ErrTopicException,
			}
		default:
			topicErrors[result.Topic] = result.Error
		}
	}
	return topicErrors
}
