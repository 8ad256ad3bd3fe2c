package hdfsstore

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"testing"

	"go.uber.org/goleak"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// The tests against a real cluster are in test/archive.
func TestCancellationClosesTheConnectionToAnUnresponsiveNameNode(t *testing.T) {
	defer goleak.VerifyNone(t)
	useConfiguration(t, nil)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	kafkatest.RequireNoError(t, err)
	defer func() { _ = listener.Close() }()
	files := New(config.FileRoot{Host: listener.Addr().String(), Path: "/logs"})

	for range 2 { // the second call needs a new connection
		ctx, cancel := context.WithCancel(t.Context())
		result := make(chan error)
		go func() { result <- files.MkdirAll(ctx, ".") }()
		socket, err := listener.Accept()
		kafkatest.RequireNoError(t, err)
		_, err = socket.Read(make([]byte, 1))
		kafkatest.RequireNoError(t, err)
		cancel()
		_, _ = io.Copy(io.Discard, socket) // until the client closes it
		kafkatest.RequireNoError(t, socket.Close())
		if err := <-result; !errors.Is(err, context.Canceled) {
			t.Errorf("MkdirAll = %v, expected context.Canceled", err)
		}
	}
	kafkatest.RequireNoError(t, files.Close())
	if err := files.MkdirAll(t.Context(), "."); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("MkdirAll after Close = %v, expected fs.ErrClosed", err)
	}
}
