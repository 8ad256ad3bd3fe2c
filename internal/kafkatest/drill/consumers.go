package drill

import (
	"bufio"
	"context"
	_ "embed"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

//go:embed ConsumerServer.java
var consumerServerSource []byte

// The commands that end a consumer of ConsumerServer.java.
const (
	stopCommand  = "stop"  // commit, and leave the group
	abortCommand = "abort" // the cluster is down
)

// consumerServer is one JVM that runs the consumers of all groups.
type consumerServer struct{ *kafkatest.Process }

// startConsumerServer writes the server's source file to directory. It does not wait for the JVM.
func startConsumerServer(ctx context.Context, directory string) (*consumerServer, error) {
	jars, err := kafkatest.FetchBrokerJars(ctx)
	if err != nil {
		return nil, err
	}
	source := filepath.Join(directory, "ConsumerServer.java")
	if err := os.WriteFile(source, consumerServerSource, 0o600); err != nil {
		return nil, err
	}
	process, err := kafkatest.StartProcess(nil, "java", kafkatest.FastStartupJavaFlag, "-XX:+UseSerialGC", "-Xmx512m",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", filepath.Join(jars, "*"), source)
	if err != nil {
		return nil, err
	}
	return &consumerServer{process}, nil
}

// findAddress returns "" until the server listens.
func (s *consumerServer) findAddress() string {
	match := regexp.MustCompile(`port (\d+)\.`).FindStringSubmatch(s.Output())
	if match == nil {
		return ""
	}
	return "127.0.0.1:" + match[1]
}

// consumerOptions configure one consumer.
type consumerOptions struct {
	topics     []string
	endRound   int // the consumer pauses each partition at this round
	properties []string
	onRecord   func(RecordID) // called on a goroutine of the consumer
}

// consumer is a running Java consumer.
type consumer struct {
	connection net.Conn
	done       chan error // receives once, after the last onRecord call
}

func (s *consumerServer) startConsumer(ctx context.Context, options consumerOptions) (*consumer, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "tcp", s.findAddress())
	if err != nil {
		return nil, err
	}
	c := &consumer{connection: connection, done: make(chan error, 1)}
	go func() {
		defer func() { _ = connection.Close() }()
		c.done <- readRecordIDs(connection, options.onRecord)
	}()
	_, err = fmt.Fprintf(connection, "%s\n%d\n%s\n",
		strings.Join(options.topics, " "), options.endRound, strings.Join(options.properties, " "))
	return c, err
}

func readRecordIDs(input io.Reader, onRecord func(RecordID)) error {
	lines := bufio.NewScanner(input)
	for lines.Scan() {
		var id RecordID
		if _, err := fmt.Sscan(lines.Text(), &id.Topic, &id.Partition, &id.Round); err != nil {
			return fmt.Errorf("parse the consumer's output %q: %w", lines.Text(), err)
		}
		onRecord(id)
	}
	return lines.Err()
}

// close sends command, and waits until the consumer has closed and all its records have been reported.
func (c *consumer) close(ctx context.Context, command string) error {
	if _, err := fmt.Fprintln(c.connection, command); err != nil {
		return err
	}
	select {
	case err := <-c.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
