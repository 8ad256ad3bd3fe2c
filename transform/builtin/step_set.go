package builtin

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/expression"
	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type setOptions struct {
	Field string    `help:"The path of the field, or the name of the header."`
	Value yaml.Node `help:"A constant."`
	Expr  string    `help:"An expression, instead of value."`
}

func newSetEdit(options setOptions, s *builtinStep) (edit, error) {
	if (options.Value.Kind == 0) == (options.Expr == "") {
		return nil, errors.New("needs either value or expr")
	}
	var constant content
	var computed *expression.Expression
	if options.Expr == "" {
		constant = s.parseConstant("value", &options.Value)
	} else {
		computed = s.compileExpression("expr", options.Expr, expression.Compile)
	}
	f := s.addField(s.part, options.Field)
	f.hasMatched = s.part == lazyrecord.Headers || len(f.path) == 0
	s.rejectTrailingAnyDepth(f)
	// A value that does not derive from the same part may be meant to overwrite sensitive data.
	f.query.Mode = jsondoc.ModeOverwrite
	if computed != nil && computed.Reads(s.part.String()) {
		f.query.Mode = jsondoc.ModeAdd
	}
	if s.validationErr == nil {
		s.schemaEdit = newSetSchemaEdit(options, f, computed)
	}
	// Giving a tombstone a value requires field: . and a when that explicitly reads tombstone.
	replacesTombstones := len(f.path) == 0 && s.when != nil && s.when.Reads("tombstone")
	// A constant header may be meant to overwrite sensitive data, so a tombstone must not skip it.
	s.onlyAddsMetadata = s.part == lazyrecord.Headers && computed != nil
	return func(w *workspace) error {
		if s.part == lazyrecord.Value && w.IsTombstone() && !replacesTombstones {
			return nil
		}
		if computed == nil {
			return f.setContent(w, constant)
		}
		kind, text, err := computed.Evaluate(&w.Editor, w.emptyBuffer())
		if err != nil {
			return err
		}
		return f.setContent(w, content{kind, text})
	}, nil
}

func (f *field) setContent(w *workspace, c content) error {
	switch {
	case f.part == lazyrecord.Headers && c.kind == jsondoc.Null:
		w.Record.DeleteHeader(f.text)
	case f.part == lazyrecord.Headers:
		w.Record.SetHeader(f.text, w.CopyToScratch(c.rawBytes()))
	case len(f.path) == 0:
		w.SetBytes(f.part, c.rawBytes())
	default:
		root, err := w.ContainerRoot(f.part)
		if err != nil || f.part == lazyrecord.Key && w.Kind(root) == jsondoc.Null {
			return err // a null key stays null, since a new object would give all such records the same key
		}
		matchCount, err := storeMatches(w, root, &f.query, c)
		f.recordMatch(matchCount > 0)
		return f.wrapError(err)
	}
	return nil
}

// setAtPath stores c at path below n, creating missing parents. It returns the number of nodes that path matches.
func setAtPath(w *workspace, n jsondoc.Node, path jsondoc.Path, c content) (int, error) {
	return storeMatches(w, n, &jsondoc.Query{Path: path, Mode: jsondoc.ModeAdd}, c)
}

func storeMatches(w *workspace, n jsondoc.Node, query *jsondoc.Query, c content) (int, error) {
	matches, err := w.Search(n, query)
	for _, match := range matches.Nodes {
		if err == nil {
			err = c.store(w, match)
		}
	}
	return len(matches.Nodes), err
}

// newSetSchemaEdit returns the effect on a Kafka Connect schema of setting f. computed is nil for a constant.
func newSetSchemaEdit(options setOptions, f *field, computed *expression.Expression) *connect.Edit {
	if computed == nil {
		rule := chooseConstantTypeRule(&options.Value)
		if len(f.path) == 0 {
			return connect.RewriteText(rule)
		}
		return connect.SetField(f.path, rule)
	}
	// An expression that is a single field of the same part copies that field's type.
	variable := f.part.String()
	for _, source := range computed.Paths(variable) {
		isCopy := len(source) > 0 && strings.TrimSpace(options.Expr) == variable+"."+source.String()
		if isCopy && len(f.path) == 0 {
			return connect.ExtractField(source, true)
		} else if isCopy {
			return connect.CopyField(source, f.path)
		}
	}
	return connect.SetField(f.path, connect.TypeRule{To: connect.Inferred, Preserves: isNotString})
}
