package tail

import (
	"container/list"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// file is one generation of a log file. Source.mutex guards it.
//
// A file that is finished and committed is retired: it has no partition, but is remembered so that it is not taken for
// a new file. It gets a partition again if it grows.
type file struct {
	index     int32
	path      string // that matched a pattern
	origin    string // path, or the target of that symbolic link
	location  string // the latest known name
	committed kafka.OffsetAndMetadata

	state        fileState // of location, when it was last verified
	birthTime    int64     // in Unix nanoseconds, or 0 if the file system has none
	firstModTime int64     // state.modTime when it was first seen with content, which orders the generations
	isCompressed bool
	size         int64 // of the uncompressed content that fingerprint covers
	lineEnd      int64 // the offset after the last newline below size
	fingerprint  fingerprint

	isRotated  bool // origin no longer names it
	isSelected bool // a pattern matches location
	isDetached bool // only the open descriptor reaches it
	changedAt  time.Time
	verifiedAt time.Time // zero if a fetch has found a change
	flush      flushMode

	missingSince time.Time // zero unless scans are searching for a copy
	missingScans int
	isLost       bool
	copiedSize   int64 // of the part of a lost file that another file has

	content      *content // nil while it is closed
	cacheElement *list.Element
	cursor       *cursor // nil until it is assigned to a fetcher
	predecessors []predecessor
}

func (f *file) isRetired() bool { return f.index == noIndex }

func (f *file) isMissing() bool { return !f.missingSince.IsZero() }

// isComplete reports whether the file is finished, and all of it is committed.
func (f *file) isComplete() bool { return f.flush == flushAll && f.committed.Offset >= f.size }

func (f *file) describe() FileInfo {
	endOffset := max(f.lineEnd, f.committed.Offset)
	if f.isRotated {
		endOffset = f.size
	}
	return FileInfo{Index: f.index, Path: f.path, Location: f.location, Committed: f.committed, EndOffset: endOffset}
}

// setRotated starts the rotation timeout, since the writer may not have reopened origin yet.
func (f *file) setRotated(isRotated bool, now time.Time) {
	if isRotated && !f.isRotated {
		f.changedAt = now
	}
	f.isRotated = isRotated
}

// updateFlush must follow a successful check of the file's size at now.
func (f *file) updateFlush(options *Options, now time.Time) {
	idleTime := now.Sub(f.changedAt)
	switch {
	case f.isCompressed || f.isRotated && idleTime >= options.RotationTimeout:
		f.flush = flushAll
	case options.MultilineStart != nil && idleTime >= options.MultilineTimeout:
		f.flush = flushMultiline
	default:
		f.flush = flushNone
	}
}

// extend makes the file cover all of source. It returns errReplaced, and changes nothing, if source does not begin
// with the bytes that the file already covers.
func (f *file) extend(source *content, now time.Time) error {
	state, size, err := source.measure()
	if err != nil {
		return err
	}
	if size < f.size {
		return errReplaced
	}
	extended, err := f.fingerprint.extend(source, size)
	if err != nil {
		return err
	}
	lineEnd, err := source.findLineEnd(f.size, size)
	if err != nil {
		return err
	}
	// This comes last, so that it also detects a truncation before the reads above.
	if err := f.fingerprint.verify(source); err != nil {
		return err
	}
	if f.size == 0 && size > 0 {
		f.firstModTime = state.modTime
	}
	if state != f.state {
		f.changedAt = now
	}
	f.size = size
	f.fingerprint = extended
	f.lineEnd = max(f.lineEnd, lineEnd)
	f.bind(source, state, now)
	return nil
}

// bind records that source, which had state at now, has the file's content.
func (f *file) bind(source *content, state fileState, now time.Time) {
	f.state = state
	f.birthTime = source.birthTime
	f.isCompressed = source.isCompressed()
	f.verifiedAt = now
}

// requestVerification makes the next scan check the content, even if the state is unchanged.
func (f *file) requestVerification() { f.verifiedAt = time.Time{} }

func (f *file) setLost() {
	f.isLost = true
	f.isRotated = true
	f.flush = flushAll
	f.missingSince = time.Time{}
}
