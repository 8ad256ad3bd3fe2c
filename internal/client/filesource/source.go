// Package filesource presents the files of source.files as a source cluster with one topic. It translates the settings
// into the options of package tail, and supplies the source's clients of a [client.Factory].
package filesource

import (
	"cmp"
	"hash/fnv"
	"os"
	"strings"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/tail"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

// Source is the open files of one process. It outlives reloads, and is safe for concurrent use.
type Source struct {
	*tail.Source
	settings config.Source
}

// Open locks and loads the position file, and finds the files.
func Open(cfg *config.Config, log *zap.Logger) (*Source, error) {
	options := newOptions(cfg, log)
	options.FixedFiles = cfg.StopAtEnd
	files, err := tail.Open(options)
	if err == nil && cfg.StopAtEnd {
		logIncompleteLines(files.ListFiles(), log)
	}
	return &Source{files, cfg.Source}, err
}

// logIncompleteLines names the files that have bytes after their last newline, which a run with stop_at_end omits.
func logIncompleteLines(files []tail.FileInfo, log *zap.Logger) {
	for _, file := range files {
		info, err := os.Stat(file.Location)
		if err == nil && info.Size() > file.EndOffset && !strings.HasSuffix(file.Location, ".gz") {
			log.Warn(
				logevent.LastLineIncomplete,
				zap.String("file", file.Location),
				zap.Int64("offset", file.EndOffset),
			)
		}
	}
}

// OpenReadOnly returns a snapshot of the files. It takes no lock and writes nothing, so a relay may be running.
func OpenReadOnly(cfg *config.Config, log *zap.Logger) (*Source, error) {
	options := newOptions(cfg, log)
	options.FixedFiles = true
	options.ReadOnly = true
	files, err := tail.Open(options)
	return &Source{files, cfg.Source}, err
}

func newOptions(cfg *config.Config, log *zap.Logger) tail.Options {
	files := cfg.Source.Files
	return tail.Options{
		Patterns:         files.Paths,
		ExcludePatterns:  files.ExcludePaths,
		PositionFile:     files.PositionFile,
		MultilineStart:   files.MultilineStart,
		MultilineTimeout: files.MultilineTimeout,
		MaxLineBytes:     files.MaxRecordSize,
		MaxOpenFiles:     files.MaxOpen,
		RotationTimeout:  files.RotateWait,
		PollInterval:     files.PollInterval,
		StartAtEnd:       cfg.Source.Start.Latest,
		ReservedIndexes:  listSkippedPartitions(cfg),
		Log:              log,
	}
}

// listSkippedPartitions returns the indexes that skip_records names. A new file with such an index would lose a line.
func listSkippedPartitions(cfg *config.Config) (indexes []int32) {
	for partition := range cfg.SkipRecords.IndexOffsets() {
		if partition.Topic == tail.Topic {
			indexes = append(indexes, partition.Partition)
		}
	}
	return indexes
}

// WrapClients returns clients with s as their source.
func (s *Source) WrapClients(clients client.Factory) client.Factory {
	clients.Files = s
	clients.SourceAdmin = func() (kafka.Admin, error) { return newAdmin(s.Source, s.settings), nil }
	clients.Fetcher = func() (kafka.Fetcher, error) { return s.NewFetcher(), nil }
	clients.GroupMember = func(_ int, listener kafka.RebalanceListener) (kafka.GroupMember, error) {
		return s.NewMember(listener), nil
	}
	clients.Sample = nil // disables the comparison of a destination topic's retention with the source topic's
	return clients
}

// ApplySettings takes the settings of a relay that is about to fetch, which differ from those of Open after a reload.
func (s *Source) ApplySettings(cfg *config.Config) { s.SetReservedIndexes(listSkippedPartitions(cfg)) }

// FindPath returns the path that matched the file of partition, or "".
func (s *Source) FindPath(partition kafka.TopicPartition) string {
	file, _ := s.FindFile(partition.Partition)
	return file.Path
}

// CountFiles returns the number of partitions that have a file.
func (s *Source) CountFiles() int { return len(s.ListFiles()) }

// HostName returns the name by which records and dead letters identify the source.
func (s *Source) HostName() string { return findHostName(s.settings) }

// NewNoFilesError returns the error of a command that needs at least one file.
func NewNoFilesError(cfg *config.Config) error {
	return topics.NewConfigErrorf("no readable file matches source.files.paths (%s)",
		strings.Join(cfg.Source.Files.Paths, ", "))
}

// findHostName returns source.name, or else the host's name.
func findHostName(settings config.Source) string {
	hostName, _ := os.Hostname()
	return cmp.Or(settings.Name, hostName, "localhost")
}

// NewPathHasher returns a function that hashes the host's name and the path of a batch's file to a non-negative value.
// Unlike a partition index, that differs between hosts, and stays the same through a rotation.
func NewPathHasher(settings config.Source) func(*record.Batch) int32 {
	prefix := []byte(findHostName(settings) + "\x00")
	return func(batch *record.Batch) int32 {
		inputs := batch.Inputs()
		if len(inputs) == 0 {
			return 0
		}
		path, _ := inputs[0].Header(tail.PathHeader)
		hash := fnv.New64a()
		_, _ = hash.Write(prefix) // cannot fail
		_, _ = hash.Write(path)
		// The low bits of FNV depend only on the low bits of each byte, and partition counts are often powers of 2.
		const multiplier = 0x9e3779b97f4a7c15
		return int32(hash.Sum64() * multiplier >> 33)
	}
}
