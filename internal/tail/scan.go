package tail

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

const (
	// scanIntervalPerName lengthens the interval between scans of large directories, which bounds their CPU share.
	scanIntervalPerName = 250 * time.Microsecond
	maxScanInterval     = 2 * time.Second
	// modTimeMargin is how far minModTime trails the clock. It allows for the clock of a network file system.
	modTimeMargin = 10 * time.Minute
)

// scan is one comparison of the files with the file system. Source.mutex is held throughout.
type scan struct {
	*Source
	listing *listing
	now     time.Time
	// isFirstStart means that there was no position file.
	isFirstStart bool
	// claimedIDs has the inodes that belong to a file.
	claimedIDs map[fileID]bool
	// reorderedPaths has the paths that have a new generation with content.
	reorderedPaths map[string]bool
}

// scanIfDue returns the time until the next scan. The caller holds the mutex.
func (s *Source) scanIfDue() time.Duration {
	if !time.Now().Before(s.nextScanAt) {
		s.runScan(false)
	}
	return time.Until(s.nextScanAt)
}

// resolveMissingFiles scans until each missing file that has no problem is found or lost. With FixedFiles, a run can
// otherwise end before it has logged the loss, and the position file keeps that file's entry.
func (s *Source) resolveMissingFiles() {
	for range minMissingScans - 1 {
		if slices.ContainsFunc(s.files, (*file).isMissing) {
			time.Sleep(minMissingTime / (minMissingScans - 1))
			s.runScan(false)
		}
	}
}

func (s *Source) runScan(isFirstStart bool) {
	linkPaths := make(map[string]string)
	for _, f := range s.files {
		if f.origin != f.path {
			linkPaths[f.origin] = f.path
		}
	}
	current := &scan{
		Source:         s,
		now:            time.Now(),
		listing:        listFiles(s.selector, linkPaths, len(s.files)),
		isFirstStart:   isFirstStart,
		claimedIDs:     make(map[fileID]bool, len(s.files)),
		reorderedPaths: make(map[string]bool),
	}
	current.run()
	s.scanCount++
	interval := min(time.Duration(current.listing.nameCount)*scanIntervalPerName, maxScanInterval)
	s.nextScanAt = time.Now().Add(max(interval, s.options.PollInterval))
}

func (s *scan) run() {
	if s.isFirstStart {
		s.minModTime = s.now.Add(-modTimeMargin).UnixNano()
	}
	var missing []*file
	for _, f := range s.files {
		if !f.isLost && !s.refreshFile(f) {
			missing = append(missing, f)
		}
	}
	// A longer fingerprint is more specific, so it has priority for a copy that matches several.
	slices.SortStableFunc(missing, func(a, b *file) int { return cmp.Compare(b.size, a.size) })
	for _, f := range missing {
		s.relocateFile(f)
	}
	if s.canAddPartitions() {
		s.discoverFiles()
	}
	s.advanceMinModTime()
	s.files = slices.DeleteFunc(s.files, s.isObsolete)
	for _, f := range s.files {
		s.finishFile(f)
	}
	s.linkGenerations(s.reorderedPaths, s.now)
	s.openFiles.trim()
	s.publishProblems()
}

func (s *scan) publishProblems() {
	previousProblems := s.problems
	s.problems = s.listing.problems
	if s.options.FixedFiles && s.scanCount == 0 {
		s.initialProblems = s.problems
	}
	maps.Copy(s.problems, s.initialProblems)
	for path, err := range s.problems {
		if previousProblems[path] == nil {
			s.options.Log.Warn(logevent.FileUnreadable, zap.Error(err))
		}
	}
}

// advanceMinModTime applies the time of an earlier scan. After a long stop, one listing that is concurrent with a
// rotation could otherwise miss a generation for good.
func (s *scan) advanceMinModTime() {
	const scansPerAdvance = 8
	switch {
	case s.options.FixedFiles || len(s.listing.problems) > 0:
		s.nextMinModTime = 0
	case s.scanCount%scansPerAdvance == 0:
		s.minModTime = max(s.minModTime, s.nextMinModTime)
		s.nextMinModTime = s.now.Add(-modTimeMargin).UnixNano()
	}
}

func (s *scan) canAddPartitions() bool { return !s.options.FixedFiles || s.scanCount == 0 }

// recordError ignores nil and errChanged.
func (s *scan) recordError(location string, err error) {
	if !errors.Is(err, errChanged) {
		s.listing.recordError(location, err)
	}
}

// refreshFile follows the inode of f, and returns false if that is gone or has other content.
func (s *scan) refreshFile(f *file) (found bool) {
	var current *entry
	if f.state.id != (fileID{}) {
		current = s.listing.findInode(f)
	}
	f.isDetached = current == nil
	f.isSelected = current != nil && current.isSelected
	previousLocation := f.location
	var state fileState
	var err error
	switch {
	case current != nil && !s.claimedIDs[current.state.id]:
		state = current.state
		f.location = current.location
		f.state.id = state.id
	case f.content != nil:
		state, err = f.content.readState()
	default:
		return false
	}
	f.setRotated(!f.isSelected || f.location != f.origin || f.isCompressed, s.now)
	// One more check follows each change, since a write within the resolution of modTime may change no state.
	if err == nil && (state != f.state || !f.verifiedAt.After(f.changedAt)) {
		err = s.verifyFile(f, state)
	}
	if errors.Is(err, errReplaced) {
		s.openFiles.close(f)
		f.state.id = fileID{}
		f.location = previousLocation
		return false
	}
	s.claimedIDs[state.id] = true
	s.recordError(f.location, err)
	f.missingSince = time.Time{}
	f.flush = flushNone
	// In an unreadable directory, a file only appears to be rotated.
	if err == nil && !f.isAffectedBy(s.listing.problems) {
		f.updateFlush(&s.options, s.now)
	}
	return true
}

// verifyFile checks the content of f, whose inode has state, and extends f to its end.
func (s *scan) verifyFile(f *file, state fileState) error {
	if err := s.openFiles.open(f); err != nil {
		return err
	}
	if f.isCompressed && state == f.state { // its last sample would cost a decompression
		f.verifiedAt = s.now
		return f.fingerprint[:min(len(f.fingerprint), 1)].verify(f.content)
	}
	wasEmpty := f.size == 0
	err := f.extend(f.content, s.now)
	if wasEmpty && f.size > 0 {
		s.reorderedPaths[f.path] = true
	}
	if errors.Is(err, errInvalidGzip) && !wasEmpty {
		return errReplaced
	}
	return err
}

// isObsolete reports whether f can be forgotten, because no later scan could take its content for a new file.
// An uncompressed file does not qualify by its age, since compressing it may give it a new modification time.
func (s *scan) isObsolete(f *file) bool {
	isOldArchive := f.isCompressed && !f.isSelected && f.state.modTime < s.minModTime && f.isComplete()
	if !f.isRetired() || !f.isLost && !isOldArchive {
		return false
	}
	s.openFiles.close(f)
	return true
}

// finishFile is the last step of a scan for f.
func (s *scan) finishFile(f *file) {
	if f.isRetired() && f.size > f.committed.Offset && !f.isMissing() && s.canAddPartitions() {
		s.partitions.add(f)
	}
	if f.isRetired() || f.isCompressed && f != s.openFiles.decompressing {
		s.openFiles.close(f)
	}
	if s.scanCount == 0 {
		s.reorderedPaths[f.path] = true
	}
	if f.cursor != nil && !f.isLost {
		s.recordError(f.location, f.cursor.readError)
	}
}

// isAffectedBy reports whether one of problems, which are keyed by path, may have hidden f or a copy of it.
func (f *file) isAffectedBy(problems map[string]error) bool {
	return len(problems) > 0 && (problems[f.location] != nil ||
		problems[filepath.Dir(f.location)] != nil || problems[filepath.Dir(f.origin)] != nil)
}
