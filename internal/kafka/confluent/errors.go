package confluent

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
)

// getErrorCode returns the code of the librdkafka error in err's chain, or ErrNoError if there is none.
func getErrorCode(err error) librdkafka.ErrorCode {
	libraryErr, _ := errors.AsType[librdkafka.Error](err)
	return libraryErr.Code()
}

// hasErrorCode reports whether getErrorCode(err) is among codes.
func hasErrorCode(err error, codes ...librdkafka.ErrorCode) bool {
	return slices.Contains(codes, getErrorCode(err))
}

// findPartitionError returns the error of the first entry of list that has one.
func findPartitionError(list partitionList) error {
	for _, entry := range list {
		if entry.Error != nil {
			return fmt.Errorf("%s: %w", toPartition(entry), entry.Error)
		}
	}
	return nil
}

func wrapClientFailure(err error) error { return adapter.WrapError(kafka.ErrClientFailed, err) }

// classifyConsumerError returns the fatal error for a consumer's error event, or nil if librdkafka recovers from it.
func classifyConsumerError(err librdkafka.Error, log *zap.Logger) error {
	switch err.Code() {
	case librdkafka.ErrTransport, librdkafka.ErrAllBrokersDown, librdkafka.ErrSsl: // librdkafka logs these itself
		return nil
	case librdkafka.ErrBadMsg, librdkafka.ErrBadCompression, librdkafka.ErrNotImplemented:
		return err // librdkafka would skip the batch that it cannot decode
	case librdkafka.ErrFencedInstanceID, librdkafka.ErrUnreleasedInstanceID:
		return kafka.ErrInstanceFenced
	}
	if !err.IsFatal() {
		log.Warn(adapter.RetriableReadMessage, zap.Error(err))
		return nil
	}
	if hasErrorCode(err, librdkafka.ErrUnsupportedVersion, librdkafka.ErrUnsupportedFeature) {
		return fmt.Errorf("%w; source.group_protocol: consumer needs Kafka 4, with that protocol enabled", err)
	}
	return wrapClientFailure(err)
}

// explainConnectionError gives the cause of err and the settings to check, in words that follow the cluster's
// name. librdkafka has few error codes for connection failures, so it also matches the error text.
func explainConnectionError(cluster adapter.Cluster, err librdkafka.Error) error {
	mentions := func(text string) bool { return strings.Contains(strings.ToLower(err.Error()), text) }
	explain := func(cause string, keys ...string) error {
		variables := convertAll(keys, cluster.EnvVariable)
		return fmt.Errorf("%s; check %s (%w)", cause, strings.Join(variables, " and "), err)
	}
	isAuthenticationError := err.Code() == librdkafka.ErrAuthentication
	switch {
	case isUnreachable(err): // the text begins with the protocol, such as sasl_ssl://, which is not the cause
	case mentions("failed to acquire sasl oauthbearer token"):
		_, reason, _ := strings.Cut(err.Error(), "token: ")
		return fmt.Errorf("requires a token, and %s", reason)
	case isAuthenticationError && mentions("handshake failed"):
		return explain("does not support the SASL mechanism", "sasl.mechanism")
	case isAuthenticationError && cluster.SASL.Mechanism.UsesToken():
		return explain("rejected the token", "sasl.*")
	case isAuthenticationError:
		return explain("rejected the user name or password", "sasl.username", "sasl.password")
	case mentions("certificate verify failed"):
		return explain("has a certificate that is not trusted, or is for another host",
			cluster.TLS.TrustKey(), "brokers")
	case mentions("alert") && (mentions("certificate") || mentions("unknown ca")):
		return explain("requires a client certificate that it trusts", cluster.TLS.IdentityKey())
	case err.Code() == librdkafka.ErrSsl, mentions("ssl"), mentions("sasl"):
		return explain("dropped the connection, and may expect other security settings",
			"tls.enabled", "sasl.mechanism")
	}
	return explain("cannot be reached", "brokers")
}

// isUnreachable reports whether err occurred before a TCP connection existed, so that no security setting caused it.
func isUnreachable(err librdkafka.Error) bool {
	connectFailed := regexp.MustCompile(
		`Connect to \S+ failed|Failed to connect to broker|timed out in state CONNECT\b`,
	)
	return err.Code() == librdkafka.ErrResolve || connectFailed.MatchString(err.Error())
}
