package relay_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

// tailFile replaces the source of f with the file at path, and the destination topic with one of a single partition.
func tailFile(f *relaytest.Fixture, path string) {
	f.Destination.PutTopic(kafka.Topic{Name: config.FilesTopic, PartitionCount: 1}, nil)
	f.EditConfig(func(cfg *config.Config) {
		cfg.Source.Topics = []string{config.FilesTopic}
		cfg.Source.Files.Paths = []string{path}
		cfg.Source.Files.PositionFile = filepath.Join(f.TempDir(), "positions.json")
		files, err := filesource.Open(cfg, zap.NewNop())
		kafkatest.RequireNoError(f.T, err)
		f.Cleanup(func() { kafkatest.RequireNoError(f.T, files.Close()) })
		f.EditClients = func(clients *client.Factory) { *clients = files.WrapClients(*clients) }
	})
}

func TestGenerationsOfAFileKeepTheirOrderThroughADestinationOutage(t *testing.T) {
	const settings = "destination: {brokers: [localhost:2], partitioning: key}\nmemory_limit: 96MiB"
	relaytest.Run(t, settings, func(f *relaytest.Fixture) {
		const linesPerFile = 30_000
		path := filepath.Join(f.TempDir(), "app.log")
		tailFile(f, path)
		f.Start()
		f.Destination.Paused.Store(true)
		var expected []string
		for _, suffix := range []string{"-20270107", "-20270108", "-20270109"} {
			lines := relaytest.Sequence(len(expected), len(expected)+linesPerFile)
			expected = append(expected, lines...)
			kafkatest.RequireNoError(f.T, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
			time.Sleep(20 * time.Second)
			kafkatest.RequireNoError(f.T, os.Rename(path, path+suffix))
		}
		f.Destination.Paused.Store(false)
		f.WaitUntil("all lines are written", func() bool {
			return len(f.Destination.ListValues(config.FilesTopic, 0)) >= len(expected)
		})
		if !slices.Equal(f.Destination.ListValues(config.FilesTopic, 0), expected) {
			f.Error("the lines were reordered or duplicated")
		}
	})
}
