package builtin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type splitOptions struct {
	Field string `help:"The path of the array."`
}

func newSplitEdit(options splitOptions, s *builtinStep) (edit, error) {
	s.emitsRecords = true
	path, isOptional := strings.CutSuffix(strings.TrimSpace(options.Field), "?")
	f := s.addSingularField(lazyrecord.Value, cmp.Or(strings.TrimSuffix(path, "[*]"), "."))
	f.isOptional = isOptional
	s.schemaEdit = connect.ExtractField(append(slices.Clone(f.path), jsondoc.Segment{Kind: jsondoc.ByIndex}), false)
	var outputs outputBuffer
	return func(w *workspace) error {
		array, isPresent, err := f.findRequired(w)
		kind := w.Kind(array)
		switch {
		case !isPresent:
			return err
		case kind != jsondoc.Array && kind != jsondoc.Null:
			return f.wrapError(newTypeError(kind, "an array"))
		}
		outputs.begin(w, lazyrecord.Value)
		for element := range w.Children(array) {
			if err := outputs.add(w, w.Raw(element)); err != nil {
				return err
			}
		}
		outputs.emit(w)
		return nil
	}, nil
}
