package tail

import (
	"errors"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// rejection is why an entry did not become a file. It saves reading the entry again while its state is unchanged.
type rejection struct {
	original *file // that it is a copy of
	err      error // if it is an invalid gzip file
}

// discoverFiles adds a file for each unclaimed entry that is neither old nor a copy of a known file.
func (s *scan) discoverFiles() {
	previousRejections := s.rejections
	s.rejections = make(map[fileState]rejection)
	var filesByName map[string][]*file
	for _, candidate := range s.listing.candidates { // the selected ones are first, so originals precede their copies
		state := candidate.state
		isNew := candidate.isSelected || state.modTime >= s.minModTime && state.size > 0
		if !isNew || s.claimedIDs[state.id] {
			continue
		}
		result, found := previousRejections[state]
		if !found || result.original != nil && result.original.isLost {
			if filesByName == nil {
				filesByName = indexByName(s.files)
			}
			result = s.discoverFile(candidate, filesByName)
		}
		isInvalidGzip := errors.Is(result.err, errInvalidGzip)
		if !isInvalidGzip || found || s.options.FixedFiles { // a gzip file that still changes is being written
			s.recordError(candidate.location, result.err)
		}
		if result.original != nil || isInvalidGzip {
			s.rejections[state] = result
		}
	}
}

// indexByName maps each origin and location to its files.
func indexByName(files []*file) map[string][]*file {
	filesByName := make(map[string][]*file, len(files))
	for _, f := range files {
		addByName(filesByName, f)
	}
	return filesByName
}

func addByName(filesByName map[string][]*file, f *file) {
	for _, name := range slices.Compact([]string{f.origin, f.location}) {
		filesByName[name] = append(filesByName[name], f)
	}
}

// discoverFile returns the zero value if it has added a file, or if the next scan should try again.
func (s *scan) discoverFile(candidate *entry, filesByName map[string][]*file) rejection {
	inputLocation, isCompressed := strings.CutSuffix(candidate.location, gzipExtension)
	var relatives []*file
	for name := range listBaseNames(candidate.location) {
		// With the pattern *.log, a writer may still use app-20270109.log beside app.log.
		if isCompressed || !candidate.isSelected || strings.HasPrefix(candidate.location, name) {
			relatives = append(relatives, filesByName[name]...)
		}
	}
	for _, relative := range relatives { // a pattern such as app.log* also selects the generations of app.log
		if isRotatedName(candidate.location, relative.origin) {
			candidate.path = relative.path
			candidate.origin = relative.origin
		}
	}
	if isCompressed {
		relatives = append(relatives, s.listDetachedSiblings(candidate)...)
	}
	relatives = slices.DeleteFunc(relatives, func(f *file) bool { return !f.canBeOriginalOf(inputLocation) })
	// A compressor deletes its input when its output is complete, and relocateFile then finds that.
	if isCompressed && slices.ContainsFunc(relatives, func(f *file) bool {
		return f.location == inputLocation && f.isRotated && !f.isDetached || s.hasLargeArchive(f, candidate)
	}) {
		return rejection{}
	}
	f, opened, err := s.inspectEntry(candidate)
	if err != nil {
		return rejection{err: err}
	}
	original, err := s.findOriginal(f, relatives)
	if err != nil || original != nil {
		opened.close()
		return rejection{original: original, err: err}
	}
	if s.isFirstStart && (s.options.StartAtEnd || !f.isSelected) {
		f.committed.Offset = f.describe().EndOffset
	}
	s.addFile(f, opened)
	addByName(filesByName, f)
	return rejection{}
}

// listDetachedSiblings returns the deleted files that candidate may be the archive of. A logger can rename, compress
// and delete one between two scans, under a name such as app-1.log that is no rotated name.
func (s *scan) listDetachedSiblings(candidate *entry) (siblings []*file) {
	for _, f := range s.files {
		if f.isDetached && hasSameStem(candidate.location, f.origin) {
			siblings = append(siblings, f)
		}
	}
	return siblings
}

// canBeOriginalOf reports whether a rotation may copy f to location, or compress it to location plus ".gz". It does not
// if f still exists under another rotated name, so equal content is then another generation.
func (f *file) canBeOriginalOf(location string) bool {
	if f.isLost || f.isMissing() || f.isCompressed {
		return false
	}
	return f.isDetached || f.location == location || !isRotatedName(f.location, f.origin)
}

func (s *scan) hasLargeArchive(f *file, candidate *entry) bool {
	if f.size < minTrustedArchiveSize {
		return false
	}
	opened, err := openContent(candidate.location, candidate.state.id)
	if err != nil {
		return false
	}
	defer opened.close()
	return isLargeArchive(opened, candidate.state, f)
}

// inspectEntry returns the file that found would become, and its open content.
func (s *scan) inspectEntry(found *entry) (*file, *content, error) {
	opened, err := openContent(found.location, found.state.id)
	if err != nil {
		return nil, nil, err
	}
	f := &file{
		index:      noIndex,
		path:       found.path,
		origin:     found.origin,
		location:   found.location,
		committed:  kafka.OffsetAndMetadata{Position: kafka.NewPosition(0)},
		isSelected: found.isSelected,
		isRotated:  !found.isSelected || found.location != found.origin || opened.isCompressed(),
	}
	if err := f.extend(opened, s.now); err != nil {
		opened.close()
		return nil, nil, err
	}
	return f, opened, nil
}

// findOriginal returns the one of relatives that begins with all the content of f, or nil.
func (s *scan) findOriginal(f *file, relatives []*file) (*file, error) {
	for _, relative := range relatives {
		if f.state.modTime < relative.birthTime {
			continue
		}
		err := s.openFiles.open(relative)
		if err == nil {
			err = f.fingerprint.verify(relative.content)
			if err == nil {
				return relative, nil
			}
			// The difference is no evidence if relative was truncated after this scan had checked it.
			err = relative.fingerprint.verify(relative.content)
		}
		if errors.Is(err, errReplaced) || errors.Is(err, errChanged) {
			relative.requestVerification()
			return nil, errChanged
		}
	}
	return nil, nil
}

// addFile takes ownership of opened. A rotated file without unread content is added as retired.
func (s *scan) addFile(f *file, opened *content) {
	s.files = append(s.files, f)
	s.claimedIDs[f.state.id] = true
	s.reorderedPaths[f.path] = true
	f.updateFlush(&s.options, s.now)
	if !f.isRotated || f.committed.Offset < f.size {
		s.partitions.add(f)
	}
	if f.isCompressed { // a decompressor needs much memory
		opened.close()
	} else {
		s.openFiles.add(f, opened)
	}
}
