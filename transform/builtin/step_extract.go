package builtin

import (
	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

// fieldTextOptions are the options of extract and wrap.
type fieldTextOptions struct {
	Field string `help:"The path of the field."`
	Text  bool   `help:"The whole key or value is plain text, not JSON."`
}

func newExtractEdit(options fieldTextOptions, s *builtinStep) (edit, error) {
	f := s.addSingularField(s.part, options.Field)
	s.schemaEdit = connect.ExtractField(f.path, options.Text)
	return func(w *workspace) error {
		n, isPresent, err := f.findRequired(w)
		if !isPresent {
			return err
		}
		if w.Kind(n) == jsondoc.Null {
			w.SetBytes(s.part, nil)
			return nil
		}
		if !options.Text {
			root, _ := w.Root(s.part) // parsed by findRequired
			w.Move(root, n)
			return nil
		}
		text, err := w.Text(n)
		if err == nil {
			w.SetBytes(s.part, content{w.Kind(n), text}.rawBytes())
		}
		return f.wrapError(err)
	}, nil
}
