package tail

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// A listing that is concurrent with a rotation can miss a file, so it is lost only after both of these.
const (
	minMissingTime  = time.Second
	minMissingScans = 3
)

// minTrustedArchiveSize is the size from which a gzip file is identified without decompressing all of it.
const minTrustedArchiveSize = 16 << 20

// relocateFile continues f, whose inode is gone or was truncated, in a copy.
func (s *scan) relocateFile(f *file) {
	if !f.isMissing() {
		f.missingSince = s.now
		f.missingScans = 0
	}
	f.missingScans++
	f.flush = flushNone
	f.setRotated(true, s.now)
	var partialCopy *entry
	var partialSize int64
	s.listing.checkBaseDirectory(f)
	isUncertain := f.isAffectedBy(s.listing.problems)
	for _, candidate := range s.listPossibleCopies(f) {
		matchedSize, err := s.tryCopy(f, candidate)
		switch {
		case errors.Is(err, errInvalidGzip) || errors.Is(err, errReplaced):
		case err != nil:
			s.recordError(candidate.location, err)
			isUncertain = true
		case matchedSize == f.size:
			return
		case matchedSize > partialSize && isEarlierCopy(candidate, f):
			partialCopy = candidate
			partialSize = matchedSize
		}
	}
	switch {
	case isUncertain:
	case partialCopy != nil && s.canAddPartitions():
		s.recordError(partialCopy.location, s.continueInPartialCopy(f, partialCopy, partialSize))
	case f.missingScans >= minMissingScans && s.now.Sub(f.missingSince) >= minMissingTime:
		s.markLost(f)
	}
}

// isEarlierCopy reports whether a rotation may have written candidate between the first and the last write to f.
func isEarlierCopy(candidate *entry, f *file) bool {
	modTime := candidate.state.modTime
	return isRotatedName(candidate.location, f.origin) && modTime >= f.firstModTime && modTime <= f.state.modTime
}

// listPossibleCopies returns the unclaimed siblings of f that have a plausible name and age, oldest first.
func (s *scan) listPossibleCopies(f *file) (copies []*entry) {
	if f.size == 0 {
		return nil
	}
	minModTime := min(s.minModTime, f.state.modTime-int64(time.Second)) // a compressor may round the original's
	hasSuccessor := s.listing.findEntry(f.origin) != nil
	for _, location := range s.listing.listSiblings(f) {
		hasRotatedName := isRotatedName(location, f.origin) || isRotatedName(location, f.location)
		// A short fingerprint may be only a banner that unrelated files share.
		if !hasRotatedName && (location == f.origin || f.size <= sampleSize || !hasSameStem(location, f.origin)) {
			continue
		}
		found := s.listing.findEntry(location)
		if found == nil || s.claimedIDs[found.state.id] || found.state.modTime < minModTime {
			continue
		}
		// Without a sign of a rotation, a selected file is another file with the same content.
		if hasRotatedName || hasSuccessor || !found.isSelected {
			copies = append(copies, found)
		}
	}
	slices.SortStableFunc(copies, func(a, b *entry) int { return cmp.Compare(a.state.modTime, b.state.modTime) })
	return copies
}

// tryCopy returns how much of f the candidate is known to have. If that is all, it moves f there.
func (s *scan) tryCopy(f *file, candidate *entry) (matchedSize int64, _ error) {
	opened, err := openContent(candidate.location, candidate.state.id)
	if err != nil {
		return 0, err
	}
	if isLargeArchive(opened, candidate.state, f) {
		f.bind(opened, candidate.state, s.now)
	} else {
		matchedSize, err = f.fingerprint.matchPrefix(opened)
		isComplete := matchedSize == f.size
		if isComplete {
			err = f.extend(opened, s.now)
		}
		if err != nil || !isComplete {
			opened.close()
			return matchedSize, err
		}
	}
	s.openFiles.add(f, opened)
	s.claimedIDs[f.state.id] = true
	f.location = candidate.location
	f.isSelected = candidate.isSelected
	f.isDetached = false
	f.missingSince = time.Time{}
	f.updateFlush(&s.options, s.now)
	return f.size, nil
}

// isLargeArchive reports whether opened, which has state, is a gzip file with the beginning and the size of f.
func isLargeArchive(opened *content, state fileState, f *file) bool {
	return opened.isCompressed() && f.size >= minTrustedArchiveSize &&
		opened.gzip.hasTrailerSize(state.size, f.size) && f.fingerprint[:1].verify(opened) == nil
}

// continueInPartialCopy handles a copy that was made before the last writes to f. Only its first matchedSize bytes are
// known to be those of f, so it becomes a new file that skips no more than those.
func (s *scan) continueInPartialCopy(f *file, partialCopy *entry, matchedSize int64) error {
	replacement, opened, err := s.inspectEntry(partialCopy)
	if err != nil {
		return err
	}
	replacement.committed.Offset, err = opened.findLineEnd(0, min(f.committed.Offset, matchedSize))
	if err != nil {
		opened.close()
		return err
	}
	replacement.path = f.path
	replacement.origin = f.origin
	replacement.firstModTime = f.firstModTime
	replacement.isRotated = true
	s.addFile(replacement, opened)
	f.copiedSize = min(replacement.size, f.size)
	s.markLost(f)
	return nil
}

// markLost makes the fetcher report the unread part of f as a gap.
func (s *scan) markLost(f *file) {
	f.setLost()
	if !f.isRetired() && f.size > 0 {
		s.options.Log.Warn(logevent.FileDisappeared, zap.String("path", f.path), zap.Int32("partition", f.index),
			zap.Int64("committed_offset", f.committed.Offset), zap.Int64("last_known_size", f.size))
	}
}
