// Package tail reads the lines of growing and rotating log files as the partitions of one topic.
//
// A partition is one generation of a file: the bytes written from its creation or truncation to its rotation, wherever
// they are moved or copied. Offsets are byte offsets. A periodic scan finds each file and extends its fingerprint to
// its current size. A fetch reads only below that size and then verifies the fingerprint, so it never returns the
// bytes of another generation. Where identity is uncertain, lines are duplicated rather than skipped.
package tail

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/memory"
)

const (
	// Topic is the topic of all files.
	Topic = "files"
	// PathHeader is the header of every record that has the path which matched a pattern.
	PathHeader = "file"
	// OversizeHeader marks a line that was cut to MaxLineBytes, and has its full length in decimal.
	OversizeHeader = "file.line_bytes"
)

const maxIdleBufferBytes = 16 << 20

var errReadOnly = errors.New("the position file is open read-only")

// Options configures a [Source].
type Options struct {
	Patterns, ExcludePatterns []string // as for filepath.Match
	PositionFile              string
	MultilineStart            *regexp.Regexp // nil if each line is a record
	MaxLineBytes              int
	MaxOpenFiles              int
	// MultilineTimeout is the time without a write after which a file's last multiline record is complete.
	MultilineTimeout time.Duration
	// RotationTimeout is the time without a write after which a rotated or deleted file is finished.
	RotationTimeout time.Duration
	// PollInterval is the minimum time between scans.
	PollInterval time.Duration
	// StartAtEnd skips the lines that exist at Open, if PositionFile does not exist yet.
	StartAtEnd bool
	// FixedFiles means that no partition is added or revoked after Open.
	FixedFiles bool
	// ReadOnly means that PositionFile is neither locked nor written.
	ReadOnly bool
	// ReservedIndexes are partition indexes that no new file gets.
	ReservedIndexes []int32
	Log             *zap.Logger // may be nil
}

// FileInfo describes a file that has a partition.
type FileInfo struct {
	Index     int32
	Path      string // that matched a pattern
	Location  string // the file's latest known name
	Committed kafka.OffsetAndMetadata
	// EndOffset is the end of the last line that can be fetched without a further write.
	EndOffset int64
}

// Source is the set of tailed files and their positions. It is safe for concurrent use, but supports one reader at a
// time. It has no goroutine: the reader's member and fetcher run the scans.
type Source struct {
	options   Options
	selector  selector
	positions *positionFile // nil if read-only
	buffers   *memory.BufferPool

	saveMutex sync.Mutex // is held while the position file is written, and taken before mutex

	mutex      sync.Mutex
	files      []*file // including the retired ones
	partitions partitionTable
	openFiles  openFileCache
	// minModTime is the modification time, in Unix nanoseconds, from which an unknown rotated file is a generation
	// that no scan has seen, rather than one that was relayed or predates the position file.
	minModTime     int64
	nextMinModTime int64
	rejections     map[fileState]rejection // of the last scan
	problems       map[string]error        // of the last scan, by path
	// initialProblems are those of the first scan with FixedFiles. They persist, since no later scan adds their lines.
	initialProblems map[string]error
	scanCount       int
	nextScanAt      time.Time
}

// Open locks and loads the position file, and scans once. Its error may wrap [ErrLocked] or [ErrDamaged].
func Open(options Options) (_ *Source, err error) {
	if options.Log == nil {
		options.Log = zap.NewNop()
	}
	s := &Source{
		options:    options,
		buffers:    memory.NewBufferPool(maxIdleBufferBytes),
		partitions: partitionTable{reservedIndexes: options.ReservedIndexes},
		openFiles:  openFileCache{maxCount: options.MaxOpenFiles},
	}
	if s.selector, err = newSelector(options); err != nil {
		return nil, err
	}
	if !options.ReadOnly {
		if s.positions, err = lockPositionFile(options.PositionFile); err != nil {
			return nil, err
		}
	}
	stored, found, err := readPositions(options.PositionFile)
	if err == nil {
		s.restore(stored)
		s.runScan(!found)
		if s.isBatchRun() {
			s.resolveMissingFiles()
		}
		err = s.saveIfWritable()
	}
	if err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	return s, nil
}

// isBatchRun reports whether the caller will commit each file up to its end offset, and then close the source.
func (s *Source) isBatchRun() bool { return s.options.FixedFiles && !s.options.ReadOnly }

// Close saves the files' current names, and releases the lock. The member and the fetcher must be closed first.
func (s *Source) Close() error { return errors.Join(s.saveIfWritable(), s.closeFiles()) }

func (s *Source) closeFiles() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, f := range s.files {
		s.openFiles.close(f)
	}
	if s.positions == nil {
		return nil
	}
	return s.positions.unlock()
}

// Commit stores offsets atomically and durably. Each must be a record boundary of a file that has a partition.
func (s *Source) Commit(offsets kafka.CommittedOffsets) error {
	if s.positions == nil {
		return errReadOnly
	}
	s.saveMutex.Lock()
	defer s.saveMutex.Unlock()
	commits, stored, err := s.prepareCommit(offsets)
	if err != nil {
		return err
	}
	if err := s.positions.write(stored); err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for f, commit := range commits {
		f.committed = commit
	}
	return nil
}

// prepareCommit changes nothing, so that an offset is visible only once it is durable.
func (s *Source) prepareCommit(
	offsets kafka.CommittedOffsets,
) (map[*file]kafka.OffsetAndMetadata, storedPositions, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	commits := make(map[*file]kafka.OffsetAndMetadata, len(offsets))
	for partition, commit := range offsets {
		f := s.partitions.find(partition.Partition)
		switch {
		case f == nil && commit.Offset == 0: // an unused index is an empty partition
		case f == nil || commit.Offset < 0 || commit.Offset > f.size:
			return nil, storedPositions{}, fmt.Errorf("offset %d is outside partition %s", commit.Offset, partition)
		default:
			commits[f] = commit
		}
	}
	return commits, s.snapshot(commits), nil
}

func (s *Source) saveIfWritable() error {
	if s.positions == nil {
		return nil
	}
	return s.Commit(nil)
}

// SetReservedIndexes replaces [Options.ReservedIndexes].
func (s *Source) SetReservedIndexes(indexes []int32) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.partitions.reservedIndexes = indexes
}

// PartitionCount returns a positive number above every index that has been used. It never decreases.
func (s *Source) PartitionCount() int32 {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return int32(max(len(s.partitions.files), 1))
}

// ListFiles returns the files that have a partition, sorted by index.
func (s *Source) ListFiles() (files []FileInfo) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for f := range s.partitions.all() {
		files = append(files, s.describeFile(f))
	}
	return files
}

// FindFile returns the file of the partition with index.
func (s *Source) FindFile(index int32) (_ FileInfo, found bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	f := s.partitions.find(index)
	if f == nil {
		return FileInfo{}, false
	}
	return s.describeFile(f), true
}

// describeFile ends an unreadable file at its committed offset in a batch run, which would otherwise wait for it.
func (s *Source) describeFile(f *file) FileInfo {
	info := f.describe()
	if s.isBatchRun() && f.isAffectedBy(s.problems) {
		info.EndOffset = f.committed.Offset
	}
	return info
}

// ListProblems returns an error for each file or directory that cannot be read, sorted by path. Each names its path.
func (s *Source) ListProblems() (problems []error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, path := range slices.Sorted(maps.Keys(s.problems)) {
		problems = append(problems, s.problems[path])
	}
	return problems
}
