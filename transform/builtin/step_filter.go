package builtin

import (
	"cmp"

	"github.com/kafkarelay/kafka-relay/internal/expression"
)

type filterOptions struct {
	Expr string `help:"The condition."`
}

func newFilterEdit(options filterOptions, s *builtinStep) (edit, error) {
	s.selectsRecords = true
	s.schemaEdit = nil
	condition := s.compileExpression("the condition", options.Expr, expression.CompileCondition)
	afterPaths := listAfterPaths(condition)
	return func(w *workspace) error {
		isTrue, err := condition.EvaluateCondition(&w.Editor)
		if err != nil || isTrue {
			return err
		}
		err = cmp.Or(s.checkOldRow(w, condition), rejectDeleteEvent(w, afterPaths))
		if err == nil {
			w.Record.Drop()
		}
		return err
	}, nil
}
