// Package franz implements the fetcher and the producers with raw requests over franz-go's connections,
// and a group member for exactly_once and for the consumer protocol.
package franz

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

// newClient creates a client with the options that all clients of cluster share, followed by options.
func newClient(cluster adapter.Cluster, options ...kgo.Opt) (*kgo.Client, error) {
	common := append(newSecurityOptions(cluster.CredentialProvider),
		kgo.SeedBrokers(cluster.Brokers...),
		kgo.ClientID(adapter.ClientID),
		kgo.WithLogger(logger{cluster.Log}),
		kgo.DisableClientMetrics(),
		kgo.WithHooks(throttleHook{cluster.Throttle}),
		kgo.MetadataMaxAge(cluster.MetadataMaxAge),
		// With the default of 5s, a partition would stall that long after each leader change.
		kgo.MetadataMinAge(min(cluster.MetadataMaxAge, 250*time.Millisecond)),
	)
	return kgo.NewClient(append(common, options...)...)
}

// Ping connects and authenticates to one broker of cluster.
func Ping(ctx context.Context, cluster adapter.Cluster) error {
	client, err := newClient(cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	return client.Ping(ctx)
}

// groupByTopic converts values to franz-go's layout, which is keyed by topic and then by partition.
func groupByTopic[From, To any](values map[kafka.TopicPartition]From, convert func(From) To) map[string]map[int32]To {
	byTopic := make(map[string]map[int32]To)
	for partition, value := range values {
		if byTopic[partition.Topic] == nil {
			byTopic[partition.Topic] = make(map[int32]To)
		}
		byTopic[partition.Topic][partition.Partition] = convert(value)
	}
	return byTopic
}

// throttleHook records the throttle_time_ms of each response.
type throttleHook struct{ tracker *kafka.ThrottleTracker }

func (h throttleHook) OnBrokerThrottle(_ kgo.BrokerMetadata, delay time.Duration, _ bool) {
	h.tracker.Observe(delay, time.Now())
}

// logger forwards franz-go's log to zap. franz-go's info level traces the protocol, so it is mapped to debug.
type logger struct{ *zap.Logger }

func (l logger) Level() kgo.LogLevel {
	if l.Core().Enabled(zapcore.DebugLevel) {
		return kgo.LogLevelInfo
	}
	return kgo.LogLevelWarn
}

func (l logger) Log(level kgo.LogLevel, message string, keyValues ...any) {
	zapLevel := zapcore.DebugLevel
	// A member that fetches nothing tracks no offsets, so after a revocation franz-go logs this for successful commits.
	const spuriousWarning = "received an OffsetCommitResponse after our group session has ended"
	if level <= kgo.LogLevelWarn && !strings.HasPrefix(message, spuriousWarning) {
		zapLevel = zapcore.WarnLevel // only the relay itself logs at the error level
	}
	if entry := l.Check(zapLevel, message); entry != nil {
		var fields []zap.Field
		for ; len(keyValues) >= 2; keyValues = keyValues[2:] {
			fields = append(fields, zap.String(fmt.Sprint(keyValues[0]), fmt.Sprint(keyValues[1])))
		}
		entry.Write(fields...)
	}
}
