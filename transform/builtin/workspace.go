package builtin

import (
	"context"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform/schema"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// workspace is the state that the steps of one pass share: the current record, its parsed JSON and reusable buffers.
type workspace struct {
	lazyrecord.Editor
	ctx        context.Context //nolint:containedctx // set for the duration of one Apply
	batch      *record.Batch
	buffer     []byte // see emptyBuffer
	hasEmitted bool   // the current step has emitted records for the current record
	// projections has, indexed by Part, the projection that has decoded the current record, if any.
	projections [2]schema.Projection
	// hasUnwrapped is true, indexed by Part, if this pass has stripped the current record's Kafka Connect wrapper.
	hasUnwrapped   [2]bool
	payloadEdits   [2]payloadEdits
	wrapperChecker *connect.Checker // created on first use
	batchCount     int              // including the current batch
	totals         outputTotals
	failedRowCheck *otherRowCheck // the first check that the current record has failed, or nil
	rows           []jsondoc.Node // a buffer for otherRowCheck.isExposed
}

// emptyBuffer returns a scratch buffer of length 0, whose capacity fits a typical field. Each call reuses it.
func (w *workspace) emptyBuffer() []byte {
	if w.buffer == nil {
		w.buffer = make([]byte, 0, 4096)
	}
	return w.buffer[:0]
}

// unquoteRoot replaces part, which must be a parsed JSON string, with the string's text.
func (w *workspace) unquoteRoot(part lazyrecord.Part) error {
	root, _ := w.Root(part)
	text, err := w.Text(root)
	if err == nil {
		w.SetBytes(part, content{jsondoc.String, text}.rawBytes())
	}
	return wrapPartError(part, err)
}

func (w *workspace) readMetadata(part lazyrecord.Part) step.PartMetadata {
	return step.Metadata(w.Record).Part(part == lazyrecord.Key)
}

func (w *workspace) setMetadata(part lazyrecord.Part, metadata step.PartMetadata) {
	step.SetPartMetadata(w.Record, part == lazyrecord.Key, metadata)
}

// isAbsent reports whether part, which is Key or Value, is null in the current record.
func (w *workspace) isAbsent(part lazyrecord.Part) bool {
	return part == lazyrecord.Value && w.IsTombstone() || part == lazyrecord.Key && w.Record.Key == nil
}

// parseRoot returns part as JSON. If isText is true, the result is a JSON string of the part's bytes.
func (w *workspace) parseRoot(part lazyrecord.Part, isText bool) (jsondoc.Node, error) {
	if !isText {
		return w.Root(part)
	}
	text, _ := w.Bytes(part) // callers exclude tombstones
	root, err := w.ParseRoot([]byte("null"))
	if err == nil {
		err = w.SetString(root, text)
	}
	return root, wrapPartError(part, err)
}

// resetBuffer returns buffer with length 0, or nil to release a buffer that has grown beyond 8 MiB.
func resetBuffer(buffer []byte) []byte {
	if cap(buffer) > 8<<20 {
		return nil
	}
	return buffer[:0]
}

// wrapPartError prefixes err with "the key" or "the value". It returns nil and registry outages unchanged.
func wrapPartError(part lazyrecord.Part, err error) error {
	if err == nil || record.IsUnavailable(err) {
		return err
	}
	return fmt.Errorf("the %s %w", part, err)
}
