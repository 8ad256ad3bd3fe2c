package cli_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kafkarelay/kafka-relay/cmd/cli"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

// countedPlugin is a step and a sink that counts its open instances.
type countedPlugin struct{ openCount *atomic.Int64 }

func (countedPlugin) Apply(context.Context, *transform.Batch) error { return nil }

func (countedPlugin) Write(context.Context, []*transform.Record) error { return nil }

func (p countedPlugin) Close() error {
	p.openCount.Add(-1)
	return nil
}

func TestReloadClosesAndRebuildsPlugins(t *testing.T) {
	type options struct{ Version int }
	const acceptedVersion, rejectedVersion = 1, 2
	var openCounts [3]atomic.Int64 // by version
	var isRejected atomic.Bool
	openPlugin := func(version int) countedPlugin {
		openCounts[version].Add(1)
		return countedPlugin{&openCounts[version]}
	}
	step := transform.Define("counted", options{}, func(o options) (transform.Transform, error) {
		if o.Version == rejectedVersion && openCounts[o.Version].Load() > 0 { // for the second worker
			isRejected.Store(true)
			return nil, io.ErrUnexpectedEOF
		}
		return openPlugin(o.Version), nil
	})
	writer := sink.Define("counted", options{}, func(o options) (sink.Writer, error) {
		return openPlugin(o.Version), nil
	})
	cluster := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	defer cluster.Close()
	path := filepath.Join(t.TempDir(), "relay.yaml")
	writeSettings := func(version int) {
		text := fmt.Appendf(nil, `{source: {brokers: %q, topics: t, group: g}, http.address: "off", workers: 2,
			destinations: {out: {custom: counted, options: {version: %d}}}, routes: [{to: out}],
			transforms: [{counted: {version: %[2]d}}]}`, cluster.ListenAddrs()[0], version)
		kafkatest.RequireNoError(t, os.WriteFile(path+".new", text, 0o600))
		kafkatest.RequireNoError(t, os.Rename(path+".new", path))
	}
	waitForOnly := func(expectedVersion int) {
		polling.WaitUntil(t, fmt.Sprint("only version ", expectedVersion, " is open"), func() bool {
			for version := range openCounts {
				if (openCounts[version].Load() > 0) != (version == expectedVersion) {
					return false
				}
			}
			return true
		})
	}

	writeSettings(0)
	ctx, cancel := context.WithCancel(t.Context())
	exitCode := make(chan int, 1)
	go func() {
		exitCode <- cli.Execute(ctx, []string{"--config", path}, nil, io.Discard, t.Output(), step, writer)
	}()
	waitForOnly(0)
	writeSettings(acceptedVersion)
	waitForOnly(acceptedVersion)
	writeSettings(rejectedVersion)
	polling.WaitUntil(t, "a step cannot be built", isRejected.Load)
	waitForOnly(acceptedVersion)
	cancel()
	if <-exitCode != 0 {
		t.Error("the exit code is not 0")
	}
	waitForOnly(-1)
}
