package tail

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// entry is a regular file that a scan has found.
type entry struct {
	location string
	state    fileState
	// path and origin are those of a file that the entry would become. They are empty unless a pattern matches its
	// name, or a name that it may have been rotated from.
	path, origin string
	isSelected   bool // a pattern matches location, or a symbolic link to it
}

// listing is one scan's view of the file system. It reads each directory and each file's state at most once.
type listing struct {
	selector     selector
	directories  map[string][]string            // the sorted paths in each directory
	entries      map[string]*entry              // by location; nil if there is no regular file
	candidates   []*entry                       // the entries that have a path
	byID         map[fileID]*entry              // the candidates
	problems     map[string]error               // by path
	inodeIndexes map[string]map[uint64][]*entry // by directory
	nameCount    int
}

// listFiles finds the selected files and their rotated siblings. linkPaths maps the known targets of symbolic links to
// those links, and listFiles adds to it.
func listFiles(selector selector, linkPaths map[string]string, expectedCount int) *listing {
	l := &listing{
		selector:     selector,
		directories:  make(map[string][]string),
		entries:      make(map[string]*entry, expectedCount),
		byID:         make(map[fileID]*entry, expectedCount),
		problems:     make(map[string]error),
		inodeIndexes: make(map[string]map[uint64][]*entry),
	}
	var directories []string
	for _, pattern := range selector.patterns {
		directories = append(directories, l.expandPattern(filepath.Dir(pattern))...)
		for _, path := range l.expandPattern(pattern) {
			l.addSelected(path, linkPaths)
		}
	}
	for origin := range linkPaths {
		directories = append(directories, filepath.Dir(origin))
	}
	slices.Sort(directories)
	for _, directory := range slices.Compact(directories) {
		for _, location := range l.readDirectory(directory) {
			l.addIfRotated(location, linkPaths)
		}
	}
	return l
}

// expandPattern is like filepath.Glob, but records errors, and may return a literal path that does not exist.
func (l *listing) expandPattern(pattern string) (paths []string) {
	if isLiteral(pattern) {
		return []string{pattern}
	}
	namePattern := filepath.Base(pattern)
	for _, directory := range l.expandPattern(filepath.Dir(pattern)) {
		for _, path := range l.readDirectory(directory) {
			if matchesPattern(namePattern, filepath.Base(path)) {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (l *listing) readDirectory(directory string) []string {
	paths, found := l.directories[directory]
	if found {
		return paths
	}
	descriptor, err := os.OpenFile(directory, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err == nil {
		paths, err = descriptor.Readdirnames(0)
		err = errors.Join(err, descriptor.Close())
	}
	l.recordError(directory, err)
	slices.Sort(paths)
	prefix := strings.TrimSuffix(directory, "/") + "/"
	for index, name := range paths {
		paths[index] = prefix + name
	}
	l.directories[directory] = paths
	l.nameCount += len(paths)
	return paths
}

// recordError ignores nil, and errors that only mean that path does not exist.
func (l *listing) recordError(path string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		l.problems[path] = err
	}
}

// checkBaseDirectory records a problem for the missing file f if the base directory of its pattern is missing too. That
// suggests an unmounted volume rather than a deletion.
func (l *listing) checkBaseDirectory(f *file) {
	directory := l.selector.findBaseDirectory(f.path)
	if _, err := os.Stat(directory); errors.Is(err, fs.ErrNotExist) {
		const format = "the directory %s of the tailed file %s does not exist; mount it, or remove its pattern"
		l.problems[filepath.Dir(f.origin)] = fmt.Errorf(format, directory, f.path)
	}
}

func (l *listing) addSelected(path string, linkPaths map[string]string) {
	if l.selector.isExcluded(path) {
		return
	}
	location := path
	info, err := os.Lstat(path)
	if err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if info, err = os.Stat(path); err == nil {
			location, err = filepath.EvalSymlinks(path)
		}
	}
	switch {
	case err != nil:
		l.recordError(path, err)
	case info.IsDir() || l.entries[location] != nil:
	case !info.Mode().IsRegular():
		l.recordError(path, fmt.Errorf("%s is not a regular file: its mode is %s", path, info.Mode()))
	default:
		found := &entry{location: location, state: newFileState(info), isSelected: true}
		l.entries[location] = found
		l.addCandidate(found, path, location)
		if location != path {
			linkPaths[location] = path
		}
	}
}

func (l *listing) addIfRotated(location string, linkPaths map[string]string) {
	if l.entries[location] != nil {
		return
	}
	for origin := range listBaseNames(location) {
		if l.selector.isExcluded(origin) { // a shorter base name may be selected
			return
		}
		path, found := linkPaths[origin]
		if !found && l.selector.isSelected(origin) {
			path = origin
		}
		if path != "" && !l.selector.isExcluded(location) && l.findEntry(location) != nil {
			l.addCandidate(l.entries[location], path, origin)
			return
		}
	}
}

func (l *listing) addCandidate(found *entry, path, origin string) {
	found.path = path
	found.origin = origin
	l.candidates = append(l.candidates, found)
	if l.byID[found.state.id] == nil {
		l.byID[found.state.id] = found
	}
}

// findEntry returns nil unless location is a regular file.
func (l *listing) findEntry(location string) *entry {
	found, isCached := l.entries[location]
	if isCached {
		return found
	}
	info, err := os.Lstat(location)
	l.recordError(location, err)
	if err == nil && info.Mode().IsRegular() {
		found = &entry{location: location, state: newFileState(info)}
	}
	l.entries[location] = found
	return found
}

// listSiblings returns the paths that have the stem of f's origin or location. A copy of f is among them.
func (l *listing) listSiblings(f *file) (siblings []string) {
	for _, name := range slices.Compact([]string{f.origin, f.location}) {
		paths := l.readDirectory(filepath.Dir(name))
		stem := findStem(name)
		index, _ := slices.BinarySearch(paths, stem)
		for ; index < len(paths) && strings.HasPrefix(paths[index], stem); index++ {
			siblings = append(siblings, paths[index])
		}
	}
	slices.Sort(siblings)
	return slices.Compact(siblings)
}

// indexByInode returns the regular files of directory. One rotation can make thousands of files search it.
func (l *listing) indexByInode(directory string) map[uint64][]*entry {
	index, isCached := l.inodeIndexes[directory]
	if isCached {
		return index
	}
	index = make(map[uint64][]*entry)
	for _, location := range l.readDirectory(directory) {
		found := l.findEntry(location)
		if found != nil {
			index[found.state.id.inode] = append(index[found.state.id.inode], found)
		}
	}
	l.inodeIndexes[directory] = index
	return index
}

// findInode returns the entry with the inode of f, or nil. Unless f is open, its content still has to be verified.
func (l *listing) findInode(f *file) *entry {
	hasInode := func(found *entry) bool {
		switch {
		case found == nil || found.state.id.inode != f.state.id.inode:
			return false
		case f.content != nil:
			return found.state.id == f.state.id
		}
		// A remount can change the device number. An empty file has no content that would reveal a reused inode.
		return f.size > 0 || hasSameStem(found.location, f.origin)
	}
	for _, found := range []*entry{l.findEntry(f.location), l.byID[f.state.id]} {
		if hasInode(found) {
			return found
		}
	}
	for _, name := range []string{f.origin, f.location} {
		for _, found := range l.indexByInode(filepath.Dir(name))[f.state.id.inode] {
			if hasInode(found) {
				return found
			}
		}
	}
	return nil
}
