package tail

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

const (
	formatVersion     = 1
	maxPartitionCount = 1 << 24 // bounds the allocation that a damaged file can cause
)

// storedPositions is the content of the position file. Its members and those of storedFile have the meaning of the
// fields of Source and file with the same names.
type storedPositions struct {
	Version        int          `json:"version"`
	PartitionCount int          `json:"partition_count"`
	MinModTime     int64        `json:"min_mod_time"`
	Files          []storedFile `json:"files"`
}

type storedFile struct {
	Partition    int32       `json:"partition"`
	Path         storedPath  `json:"path"`
	Origin       storedPath  `json:"origin,omitempty"`   // if it is not Path
	Location     storedPath  `json:"location,omitempty"` // if it is not Origin
	Offset       int64       `json:"offset"`
	Metadata     string      `json:"metadata,omitempty"`
	Device       uint64      `json:"device,string"`
	Inode        uint64      `json:"inode,string"`
	StoredSize   int64       `json:"stored_size"`
	ModTime      int64       `json:"mod_time"`
	BirthTime    int64       `json:"birth_time,omitempty"`
	FirstModTime int64       `json:"first_mod_time,omitempty"`
	LineEnd      int64       `json:"line_end"`
	Fingerprint  fingerprint `json:"fingerprint,omitempty"`
	IsCompressed bool        `json:"compressed,omitempty"`
	IsLost       bool        `json:"lost,omitempty"`
	CopiedSize   int64       `json:"copied_size,omitempty"`
}

// storedPath is escaped like a Go string literal, because a path need not be valid UTF-8.
type storedPath string

func (p storedPath) MarshalText() ([]byte, error) {
	quoted := strconv.AppendQuote(nil, string(p))
	return quoted[1 : len(quoted)-1], nil
}

func (p *storedPath) UnmarshalText(text []byte) error {
	path, err := strconv.Unquote(`"` + string(text) + `"`)
	*p = storedPath(path)
	return err
}

func (p storedPositions) validate() error {
	switch {
	case p.Version != formatVersion:
		return fmt.Errorf("its version is %d, but this relay reads only version %d", p.Version, formatVersion)
	case p.Files == nil || p.PartitionCount < 0 || p.PartitionCount > maxPartitionCount:
		return fmt.Errorf("it has no files array, or the invalid partition_count %d", p.PartitionCount)
	}
	isUsed := make(map[int32]bool, len(p.Files))
	for _, stored := range p.Files {
		index := stored.Partition
		hasValidIndex := index == noIndex || index >= 0 && int(index) < p.PartitionCount && !isUsed[index]
		if !hasValidIndex || !stored.isValid() {
			return fmt.Errorf("the entry with path %q, partition %d and offset %d is inconsistent",
				stored.Path, index, stored.Offset)
		}
		isUsed[index] = true
	}
	return nil
}

func (f storedFile) isValid() bool {
	var size int64
	for _, sample := range f.Fingerprint {
		if sample.End <= size {
			return false
		}
		size = sample.End
	}
	offsets := []int64{f.Offset, f.LineEnd, f.CopiedSize}
	return filepath.IsAbs(string(f.Path)) && slices.Min(offsets) >= 0 && slices.Max(offsets) <= size
}

// snapshot returns the state to store, with commits in place of those files' committed offsets.
func (s *Source) snapshot(commits map[*file]kafka.OffsetAndMetadata) storedPositions {
	omitIfEqual := func(path, fallback string) storedPath {
		if path == fallback {
			return ""
		}
		return storedPath(path)
	}
	files := make([]storedFile, len(s.files))
	for index, f := range s.files {
		commit, found := commits[f]
		if !found {
			commit = f.committed
		}
		files[index] = storedFile{
			Partition:    f.index,
			Path:         storedPath(f.path),
			Origin:       omitIfEqual(f.origin, f.path),
			Location:     omitIfEqual(f.location, f.origin),
			Offset:       commit.Offset,
			Metadata:     commit.Metadata,
			Device:       f.state.id.device,
			Inode:        f.state.id.inode,
			StoredSize:   f.state.size,
			ModTime:      f.state.modTime,
			BirthTime:    f.birthTime,
			FirstModTime: f.firstModTime,
			LineEnd:      f.lineEnd,
			Fingerprint:  f.fingerprint,
			IsCompressed: f.isCompressed,
			IsLost:       f.isLost,
			CopiedSize:   f.copiedSize,
		}
	}
	return storedPositions{
		Version:        formatVersion,
		PartitionCount: len(s.partitions.files),
		MinModTime:     s.minModTime,
		Files:          files,
	}
}

// restore is the inverse of snapshot, except that it omits the files that the patterns no longer select.
func (s *Source) restore(positions storedPositions) {
	s.minModTime = positions.MinModTime
	s.partitions.files = make([]*file, positions.PartitionCount)
	now := time.Now()
	for _, stored := range positions.Files {
		if !s.selector.isSelected(string(stored.Path)) {
			continue
		}
		f := &file{
			index:     stored.Partition,
			path:      string(stored.Path),
			origin:    string(cmp.Or(stored.Origin, stored.Path)),
			location:  string(cmp.Or(stored.Location, stored.Origin, stored.Path)),
			committed: kafka.OffsetAndMetadata{Position: kafka.NewPosition(stored.Offset), Metadata: stored.Metadata},
			state: fileState{
				id:      fileID{device: stored.Device, inode: stored.Inode},
				size:    stored.StoredSize,
				modTime: stored.ModTime,
			},
			birthTime:    stored.BirthTime,
			firstModTime: stored.FirstModTime,
			isCompressed: stored.IsCompressed,
			size:         stored.Fingerprint.size(),
			lineEnd:      stored.LineEnd,
			fingerprint:  stored.Fingerprint,
			changedAt:    now,
			copiedSize:   stored.CopiedSize,
		}
		if stored.IsLost {
			f.setLost()
		}
		// A batch run revokes no partition, so the next one retires its complete generations.
		if s.isBatchRun() && (f.isLost || f.location != f.origin) && f.committed.Offset == f.size {
			f.index = noIndex
			f.committed.Metadata = ""
		}
		s.files = append(s.files, f)
		if !f.isRetired() {
			s.partitions.files[f.index] = f
		}
	}
}
