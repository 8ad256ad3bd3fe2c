// Package lazyrecord holds a record while built-in steps edit it. Its key and value are parsed when a step first needs
// them as JSON, and serialized once, after the last step.
package lazyrecord

import (
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// Part selects the value, key or headers of a record.
type Part uint8

// The parts of a record. Only Value and Key can be JSON.
const (
	Value Part = iota
	Key
	Headers
)

func (p Part) String() string { return [...]string{"value", "key", "headers"}[p] }

// ErrTombstone is returned for the value of a tombstone.
var ErrTombstone = errors.New("the record is a tombstone, and this step needs its value; " +
	"give the step tombstones: pass or tombstones: drop")

// Editor edits one record at a time, from Begin to Flush, and reuses its storage for the next.
type Editor struct {
	jsondoc.Document
	// Record has a stale Key and Value until Flush. Read them with Bytes.
	Record  *transform.Record
	Shapes  jsondoc.ShapeCache
	holders [2]jsondoc.Node // the results of Parse, by Part; zero until parsed
	builder jsondoc.Builder
}

// Begin discards the state of the previous record, and starts to edit record.
func (e *Editor) Begin(record *transform.Record) {
	e.Reset()
	e.LimitGrowth(len(record.Key)+len(record.Value), record.MemoryLimit())
	e.Record = record
	clear(e.holders[:])
}

func (e *Editor) selectField(part Part) *[]byte {
	if part == Key {
		return &e.Record.Key
	}
	return &e.Record.Value
}

// IsTombstone reports whether the record has no value.
func (e *Editor) IsTombstone() bool { return e.Record.Value == nil }

// Root returns the root node of the key or value, which it parses on first use. The node is zero for a nil key.
func (e *Editor) Root(part Part) (jsondoc.Node, error) {
	if e.holders[part] == 0 {
		text, err := e.Bytes(part)
		if text == nil {
			return 0, err
		}
		if e.holders[part], err = e.ParseCached(text, &e.Shapes); err != nil {
			if _, ok := schema.ParseID(text); ok {
				err = fmt.Errorf("%w; if it has a schema id, a decode step must come first", err)
			}
			return 0, fmt.Errorf("the %s %w", part, err)
		}
	}
	return e.FirstChild(e.holders[part]), nil
}

// ContainerRoot is Root for steps that search for fields. It fails if the root is a string, number or boolean.
func (e *Editor) ContainerRoot(part Part) (jsondoc.Node, error) {
	// Fast path: this is called for every path of every step, and only the first call has to parse.
	root := e.FirstChild(e.holders[part])
	if e.Kind(root) == jsondoc.Object {
		return root, nil
	}
	root, err := e.Root(part)
	if err := e.CheckContainer(root); err != nil {
		return 0, fmt.Errorf("the %s %w", part, err)
	}
	return root, err
}

// Bytes returns the current key or value, including edits. The result is valid until the next Begin.
func (e *Editor) Bytes(part Part) ([]byte, error) {
	holder := e.holders[part]
	if holder != 0 && e.IsChanged(holder) {
		return e.Raw(holder), nil
	}
	if part == Value && e.IsTombstone() {
		return nil, ErrTombstone
	}
	return *e.selectField(part), nil
}

// SetBytes replaces the key or value with a copy of text.
func (e *Editor) SetBytes(part Part, text []byte) {
	*e.selectField(part) = e.CopyToScratch(text)
	e.holders[part] = 0
}

// ReplaceJSON replaces the key or value, which must not be nil, by text. Unlike SetBytes it parses text immediately,
// which saves a copy if later steps read the JSON.
func (e *Editor) ReplaceJSON(part Part, text []byte) (err error) {
	if e.holders[part], err = e.ParseCached(text, &e.Shapes); err != nil {
		return fmt.Errorf("the %s %w", part, err)
	}
	e.MarkChanged(e.holders[part])
	return nil
}

// BeginBuild returns a builder for a new key or value. The caller must then call EndBuild.
func (e *Editor) BeginBuild() *jsondoc.Builder {
	e.builder.Begin(&e.Document)
	return &e.builder
}

// EndBuild is ReplaceJSON for the value that has been built. If isComplete is false or the value exceeds a limit,
// it discards the value and returns false.
func (e *Editor) EndBuild(part Part, isComplete bool) bool {
	var holder jsondoc.Node
	if isComplete {
		holder = e.builder.Finish()
	}
	if holder == 0 {
		e.builder.Discard()
		return false
	}
	e.holders[part] = holder
	e.MarkChanged(holder)
	return true
}

// CopyToScratch returns a copy of text that is valid as long as the record, or nil if text is nil.
func (e *Editor) CopyToScratch(text []byte) []byte {
	if text == nil {
		return nil
	}
	return append(e.Record.Scratch(len(text)), text...)
}

// Flush serializes the edited parts into the record.
func (e *Editor) Flush() {
	for part, holder := range e.holders {
		if holder != 0 && e.IsChanged(holder) {
			e.SetBytes(Part(part), e.Raw(holder))
		}
	}
}
