package hdfsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const (
	// nameNodeTimeout bounds a connection attempt and a request. The client then tries the other NameNode.
	nameNodeTimeout = 15 * time.Second
	// completionTimeout bounds the wait for the NameNode to close a file. It then counts as an outage.
	completionTimeout = time.Minute
	// releaseTimeout bounds the release of a lease, which the NameNode lets expire otherwise.
	releaseTimeout = 2 * time.Second
)

// connection is an HDFS client whose calls a context can interrupt. The library takes no context, so the end of one
// closes all sockets of the client, permanently. The NameNode associates leases with the client.
type connection struct {
	client        *hdfs.Client
	configuration *configuration

	lifetime context.Context //nolint:containedctx // the sockets outlive the calls that open them
	abort    context.CancelFunc
}

func connect(ctx context.Context, settings *configuration) (*connection, error) {
	c := &connection{configuration: settings}
	options := settings.clientOptions
	c.lifetime, c.abort = context.WithCancel(context.WithoutCancel(ctx))
	options.NamenodeDialFunc = c.dial
	options.DatanodeDialFunc = c.dial
	options.NamenodeReadTimeout = nameNodeTimeout
	options.NamenodeWriteTimeout = nameNodeTimeout
	// The library's pipeline recovery does not report the new generation stamp to the NameNode, so lease recovery
	// could discard the replicas that have the acknowledged data. A failed file is replaced instead.
	options.DatanodeRecovery = false
	err := c.run(ctx, func() (err error) {
		c.client, err = hdfs.NewClient(options)
		return err
	})
	if err != nil {
		c.abort()
		if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
			err = fmt.Errorf("%w; a nameservice must be defined in the hdfs-site.xml of HADOOP_CONF_DIR", err)
		}
		return nil, fmt.Errorf("connect to HDFS at %s: %w", strings.Join(options.Addresses, " or "), err)
	}
	context.AfterFunc(c.lifetime, func() { _ = c.client.Close() }) // ends the renewal of leases
	return c, nil
}

// run calls operation, and aborts the connection if ctx ends meanwhile.
func (c *connection) run(ctx context.Context, operation func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, c.abort)()
	err := operation()
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("a NameNode or DataNode has closed the connection")
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// runUntilComplete repeats an idempotent request until its result is true.
func (c *connection) runUntilComplete(ctx context.Context, request func() (isComplete bool, _ error)) error {
	deadline := time.Now().Add(completionTimeout)
	for attemptCount := 1; ; attemptCount++ {
		var isComplete bool
		err := c.run(ctx, func() (err error) {
			isComplete, err = request()
			return err
		})
		if err != nil || isComplete {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("the DataNodes have not finalized the last block of a file within %s", completionTimeout)
		}
		if !retry.Sleep(ctx, retry.Backoff(attemptCount)) {
			return ctx.Err()
		}
	}
}

func (c *connection) isAborted() bool { return c.lifetime.Err() != nil }

func (c *connection) dial(_ context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: nameNodeTimeout}
	socket, err := dialer.DialContext(c.lifetime, network, address)
	if err != nil {
		return nil, err
	}
	return &abortableSocket{socket, context.AfterFunc(c.lifetime, func() { _ = socket.Close() })}, nil
}

// abortableSocket is closed when its connection is aborted.
type abortableSocket struct {
	net.Conn
	unregister func() bool
}

func (s *abortableSocket) Close() error {
	s.unregister()
	return s.Conn.Close()
}
