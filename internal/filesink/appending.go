package filesink

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/localfs"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
	"github.com/kafkarelay/kafka-relay/transform"
)

// AppendingWriter appends to files that are never completed. It performs one append and one fsync per file for each
// Write. Records that arrive meanwhile enlarge the next Write.
type AppendingWriter struct {
	root     string
	resolver *PathResolver
	encoder  *lineEncoder
	files    openFileCache
}

// NewAppendingWriter does not access the disk.
func NewAppendingWriter(settings config.File) (*AppendingWriter, error) {
	resolver, err := NewPathResolver(settings)
	return &AppendingWriter{
		root: settings.ParseRoot().Path, resolver: resolver, encoder: newLineEncoder(settings.Format),
		files: openFileCache{maxOpen: settings.MaxOpen, idleTimeout: settings.IdleTimeout},
	}, err
}

// Write implements [sink.Writer].
func (w *AppendingWriter) Write(ctx context.Context, records []*transform.Record) error {
	batches, rejection := groupByFile(w.resolver, records)
	root, err := localfs.OpenRoot(w.root)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	// Open every file first: a name that the file system rejects must be found before a later record is written.
	for _, batch := range batches {
		err := w.files.withFile(root, batch.name, func(*file) error { return nil })
		if errors.Is(err, store.ErrInvalidName) {
			return cmp.Or(w.Write(ctx, records[:batch.firstIndex]), sink.Refuse(batch.firstIndex, err))
		}
		if err != nil {
			return err
		}
	}
	return cmp.Or(w.appendAll(root, batches), rejection)
}

// appendAll writes all batches or none. Otherwise each retry during an outage would duplicate the lines of the
// files that are still writable.
func (w *AppendingWriter) appendAll(root *os.Root, batches []*fileBatch) error {
	var group errgroup.Group
	group.SetLimit(min(maxConcurrentSyncs, w.files.maxOpen))
	added := make([]byteRange, len(batches))
	for i, batch := range batches {
		group.Go(func() error {
			return w.encoder.withLines(batch, func(lines []byte) error {
				return w.files.withFile(root, batch.name, func(f *file) (err error) {
					added[i], err = f.appendLines(root, lines)
					return err
				})
			})
		})
	}
	err := group.Wait()
	for i, batch := range batches {
		if err != nil && added[i] != (byteRange{}) {
			// A failed rollback only causes duplicates.
			_ = w.files.withFile(root, batch.name, func(f *file) error { return f.rollBack(added[i]) })
		}
	}
	return err
}

// Probe implements [sink.Prober]. Its temporary file begins with a dot, so it cannot collide with a record's file.
func (w *AppendingWriter) Probe(context.Context) error {
	root, err := localfs.OpenRoot(w.root)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	name := ".kafka-relay-probe-" + rand.Text()
	f, err := openFile(root, name)
	if err != nil {
		return err
	}
	_, err = f.appendLines(root, make([]byte, 64<<10))
	return errors.Join(err, f.Close(), root.Remove(name))
}

// Close closes the open files.
func (w *AppendingWriter) Close() error {
	w.files.close()
	return nil
}
