// Package filesink is the destination that writes records to files: appended indefinitely in a local directory, or
// rolled in any store. It implements the public sink interface.
package filesink

import (
	"fmt"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/fsstore"
	"github.com/kafkarelay/kafka-relay/internal/filesink/hdfsstore"
	"github.com/kafkarelay/kafka-relay/internal/filesink/localfs"
	"github.com/kafkarelay/kafka-relay/internal/filesink/s3store"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/producerpool/sink"
)

// New returns the writer that settings select, without accessing the storage system.
func New(settings config.File, log *zap.Logger) (sink.Writer, error) {
	if !settings.IsRolled() {
		return NewAppendingWriter(settings)
	}
	selected, err := newStore(settings, log)
	if err != nil {
		return nil, err
	}
	return NewRollingWriter(settings, selected, log)
}

func newStore(settings config.File, log *zap.Logger) (store.Store, error) {
	root := settings.ParseRoot()
	switch root.Scheme {
	case config.SchemeLocal:
		return fsstore.New(localfs.FileSystem{Root: root.Path}, settings.Compression, log), nil
	case config.SchemeHDFS:
		return fsstore.New(hdfsstore.New(root), settings.Compression, log), nil
	case config.SchemeS3:
		return s3store.New(settings, log), nil
	default:
		return nil, fmt.Errorf("file.root has the unsupported scheme %q", root.Scheme)
	}
}
