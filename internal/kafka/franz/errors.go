package franz

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

// findFatalError returns the last fatal error of a group member in fetches, if any, and logs the retriable ones.
func findFatalError(fetches kgo.Fetches, log *zap.Logger) (fatalErr error) {
	fetches.EachError(func(topic string, index int32, err error) {
		partition := kafka.TopicPartition{Topic: topic, Partition: index}
		switch {
		case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		case errors.Is(err, kerr.FencedInstanceID), errors.Is(err, kerr.UnreleasedInstanceID):
			fatalErr = kafka.ErrInstanceFenced
		case isRetriable(err):
			log.Warn(adapter.RetriableReadMessage, zap.Stringer("partition", partition), zap.Error(err))
		default:
			fatalErr = err
		}
	})
	return fatalErr
}

// isRetriable reports whether franz-go recovers from the poll error err by itself.
func isRetriable(err error) bool {
	return hasType[*kerr.Error](err) || hasType[net.Error](err) || hasType[*kgo.ErrGroupSession](err) ||
		hasType[*kgo.ErrFirstReadEOF](err) || hasType[tokenError](err) ||
		errors.Is(err, io.EOF) || kgo.IsRetryableBrokerErr(err)
}

func hasType[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}
