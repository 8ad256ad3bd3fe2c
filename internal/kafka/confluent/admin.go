package confluent

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	librdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafka/adapter"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	// connectTimeout applies to DescribeCluster. It is short, so that a wrong address is reported quickly.
	connectTimeout = 5 * time.Second
	offsetsTimeout = 10 * time.Second
	requestTimeout = 30 * time.Second
)

var errAdminClosed = errors.New("the admin client is closed")

// admin implements [kafka.Admin]. It replaces its client after each request that times out or shows stale metadata.
// librdkafka's admin client keeps sending to the broker that it has cached,
// and may never reconnect after it has lost its connection to a coordinator.
type admin struct {
	kafka.GroupOffsets
	description string // of the cluster, for errors
	group       string
	cluster     adapter.Cluster
	background  sync.WaitGroup // goroutines that drain or close clients

	mutex    sync.Mutex
	current  *adminSession // nil from a replacement until the next request
	isClosed bool
}

// adminSession is the lifetime of one client.
type adminSession struct {
	client        *librdkafka.AdminClient
	requests      sync.WaitGroup
	connectionErr atomic.Pointer[librdkafka.Error] // the most informative one since the last successful request
	drainEvents   func()                           // does nothing if a goroutine drains them
	close         func()
}

// requestFunc sends one request with client, within ctx.
type requestFunc func(ctx context.Context, client *librdkafka.AdminClient) error

// NewAdmin returns an admin client for cluster. If group is empty, it must not be used for consumer group requests.
func NewAdmin(cluster adapter.Cluster, group string) (kafka.Admin, error) {
	a := newAdmin(cluster, group)
	session, err := a.acquireSession()
	if err != nil {
		return nil, err
	}
	session.requests.Done()
	return a, nil
}

// NewLazyAdmin is [NewAdmin], but creates its client at the first request. Even an idle client uses CPU.
func NewLazyAdmin(cluster adapter.Cluster, group string) kafka.Admin { return newAdmin(cluster, group) }

func newAdmin(cluster adapter.Cluster, group string) *admin {
	if !cluster.Log.Core().Enabled(zap.DebugLevel) {
		cluster.Log = zap.NewNop() // the returned errors include what the clients would log
	}
	cluster.MetadataMaxAge = 5 * time.Minute // each request fetches the metadata that it needs
	description := cluster.Side.String() + " cluster at " + strings.Join(cluster.Brokers, ",")
	a := &admin{description: description, group: group, cluster: cluster}
	a.GroupOffsets = a.Group(group)
	return a
}

// acquireSession returns the current session, and opens one if necessary. The caller must call its requests.Done.
func (a *admin) acquireSession() (_ *adminSession, err error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.isClosed {
		return nil, fmt.Errorf("%s: %w", a.description, errAdminClosed)
	}
	if a.current == nil {
		if a.current, err = a.openSession(); err != nil {
			return nil, fmt.Errorf("create a client for the %s: %w", a.description, err)
		}
	}
	a.current.requests.Add(1)
	return a.current, nil
}

// openSession derives the admin client from a producer or consumer, because a standalone admin client never drains its
// events, which accumulate during an outage. Group offset requests need a consumer: any other
// client crashes the process on a NOT_COORDINATOR response.
func (a *admin) openSession() (*adminSession, error) {
	// Without sparse connections the client reconnects by itself, which avoids most replacements.
	properties := librdkafka.ConfigMap{"enable.sparse.connections": false}
	session := &adminSession{drainEvents: func() {}}
	onOutdated := func() { a.retireSession(session) }
	if a.group == "" {
		properties["go.events.channel.size"] = 16
		properties["go.produce.channel.size"] = 0
		producer, supervisor, err := openClient(librdkafka.NewProducer, a.cluster, properties, onOutdated)
		if err != nil {
			return nil, err
		}
		a.background.Go(func() {
			for event := range producer.Events() {
				session.handleEvent(event)
			}
		})
		session.close = func() { supervisor.close(producer.Close) }
		session.client, err = librdkafka.NewAdminClientFromProducer(producer)
		return session, err
	}

	properties["group.id"] = a.group // the consumer never joins it
	properties["enable.auto.commit"] = false
	consumer, supervisor, err := openClient(librdkafka.NewConsumer, a.cluster, properties, onOutdated)
	if err != nil {
		return nil, err
	}
	session.drainEvents = func() {
		for event := consumer.Poll(0); event != nil; event = consumer.Poll(0) {
			session.handleEvent(event)
		}
	}
	session.close = func() { supervisor.closeConsumer(consumer) }
	session.client, err = librdkafka.NewAdminClientFromConsumer(consumer)
	return session, err
}

func (s *adminSession) handleEvent(event librdkafka.Event) {
	err, isError := event.(librdkafka.Error)
	if !isError || err.Code() == librdkafka.ErrAllBrokersDown {
		return
	}
	// A broker that rejects a client also disconnects it, and that transport error is less informative. A broker
	// that shuts down disconnects too, and then the error of the next connection attempt is more informative.
	previous := s.connectionErr.Load()
	if previous == nil || err.Code() != librdkafka.ErrTransport ||
		previous.Code() == librdkafka.ErrTransport && isUnreachable(err) {
		s.connectionErr.Store(&err)
	}
}

// retireSession stops using session for new requests, and closes it after its current requests have returned.
func (a *admin) retireSession(session *adminSession) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if session != nil && a.current == session {
		a.current = nil
		a.background.Go(func() {
			session.requests.Wait()
			session.close()
		})
	}
}

func (a *admin) Close() {
	a.mutex.Lock()
	a.isClosed = true
	current := a.current
	a.mutex.Unlock()
	a.retireSession(current)
	a.background.Wait()
}

// doRequest runs request with timeout, and adds action and the cluster's description to its error.
func (a *admin) doRequest(ctx context.Context, timeout time.Duration, action string, request requestFunc) error {
	session, err := a.acquireSession()
	if err != nil {
		return err
	}
	defer session.requests.Done()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = request(ctx, session.client)
	session.drainEvents()
	switch {
	case err == nil:
		session.connectionErr.Store(nil)
		return nil
	case errors.Is(err, context.DeadlineExceeded), hasErrorCode(err, librdkafka.ErrTimedOut, librdkafka.ErrTransport):
		a.retireSession(session)
		if connectionErr := session.connectionErr.Load(); connectionErr != nil {
			return fmt.Errorf("the %s %w", a.description, explainConnectionError(a.cluster, *connectionErr))
		}
		if timeout == connectTimeout { // a broker that expects another security protocol closes the connection silently
			variable := a.cluster.EnvVariable
			return fmt.Errorf("the %s "+logevent.RequestTimedOut+" %s; check %s, %s and %s", a.description, timeout,
				variable("tls.enabled"), variable("sasl.mechanism"), variable("brokers"))
		}
		return fmt.Errorf("the %s "+logevent.RequestTimedOut+" %s to the request to %s", a.description, timeout, action)
	case isStaleMetadataError(err):
		a.retireSession(session)
	}
	return fmt.Errorf("%s on the %s: %w", action, a.description, err)
}

// isStaleMetadataError reports whether err means that a leader, coordinator or controller has moved.
func isStaleMetadataError(err error) bool {
	return hasErrorCode(err,
		librdkafka.ErrNotCoordinator, librdkafka.ErrCoordinatorNotAvailable,
		librdkafka.ErrNotController, librdkafka.ErrBrokerNotAvailable,
		librdkafka.ErrNotLeaderForPartition, librdkafka.ErrLeaderNotAvailable,
		librdkafka.ErrFencedLeaderEpoch, librdkafka.ErrUnknownLeaderEpoch)
}
