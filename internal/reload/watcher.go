package reload

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

var errNotRegular = errors.New("is not a regular file")

// watcher polls files, since file system events miss a swapped symbolic link and writes on network volumes.
type watcher struct {
	files     map[string]fileVersion // by path
	changedAt time.Time
	// hasChanged is set at each change. Its user clears it.
	hasChanged bool
}

// fileVersion is a file at the latest poll.
type fileVersion struct {
	text string
	err  error       // its message follows the file's name
	info fs.FileInfo // nil with err
	// isOverwritten means that it was written in place, not replaced atomically.
	isOverwritten bool
}

func readVersion(path string) fileVersion {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() { // opening a pipe would block
		return fileVersion{err: errNotRegular}
	}
	text, err := strictyaml.ReadFile(path)
	if err != nil {
		return fileVersion{err: err}
	}
	return fileVersion{text: text, info: info}
}

// setPaths counts a new path as a change, since its file may still be being written.
func (w *watcher) setPaths(paths []string) {
	maps.DeleteFunc(w.files, func(path string, _ fileVersion) bool { return !slices.Contains(paths, path) })
	for _, path := range paths {
		if _, found := w.files[path]; !found {
			w.files[path] = readVersion(path)
			w.recordChange()
		}
	}
}

func (w *watcher) recordChange() {
	w.changedAt = time.Now()
	w.hasChanged = true
}

// poll returns hasChanged.
func (w *watcher) poll() bool {
	for path, previous := range w.files {
		current := readVersion(path)
		isChanged := current.text != previous.text || (current.err == nil) != (previous.err == nil)
		isSameFile := current.info != nil && previous.info != nil && os.SameFile(current.info, previous.info)
		current.isOverwritten = isSameFile && (isChanged || previous.isOverwritten)
		w.files[path] = current
		if isChanged {
			w.recordChange()
		}
	}
	return w.hasChanged
}

// markComplete treats every file as if it had been replaced atomically.
func (w *watcher) markComplete() {
	for path, version := range w.files {
		version.isOverwritten = false
		w.files[path] = version
	}
}
