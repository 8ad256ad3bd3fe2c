package record

import "unsafe"

// metadataStore holds the metadata of a batch's records. The element type belongs to a higher layer, so the batch
// holds the store behind an interface. All calls for one batch must use the same type argument.
type metadataStore interface {
	reset()
	retainedBytes() int
}

type metadataSlice[T any] struct{ items []T }

func (s *metadataSlice[T]) reset() {
	clear(s.items)
	s.items = s.items[:0]
}

func (s *metadataSlice[T]) retainedBytes() int { return cap(s.items) * int(unsafe.Sizeof(s.items[0])) }

// Metadata returns the metadata of r, or nil if it has none. The result is read-only, since records share it.
func Metadata[T any](r *Record) *T {
	if r.metadataNumber == 0 {
		return nil
	}
	return &r.batch.metadata.(*metadataSlice[T]).items[r.metadataNumber-1]
}

// EditMetadata gives r a private copy of its metadata. The result is writable until the next call for the batch.
func EditMetadata[T any](r *Record) *T {
	if r.batch.metadata == nil {
		r.batch.metadata = new(metadataSlice[T])
	}
	store := r.batch.metadata.(*metadataSlice[T])
	var metadata T
	if shared := Metadata[T](r); shared != nil {
		metadata = *shared
	}
	store.items = append(store.items, metadata)
	r.metadataNumber = int32(len(store.items))
	return &store.items[len(store.items)-1]
}

// ReuseMetadata makes r share a recent record's metadata for which isEqual is true, and reports whether there is one.
// Most records of a batch pass through the same few values, which then need no storage of their own.
func ReuseMetadata[T any](r *Record, isEqual func(*T) bool) bool {
	const recentCount = 4
	store, found := r.batch.metadata.(*metadataSlice[T])
	if !found {
		return false
	}
	for index := max(len(store.items)-recentCount, 0); index < len(store.items); index++ {
		if isEqual(&store.items[index]) {
			r.metadataNumber = int32(index + 1)
			return true
		}
	}
	return false
}
