// Package expression evaluates expr-lang expressions on a record, decoding only the fields that they read.
//
// expr parses and type-checks every expression, and rewrite.go then replaces its variables with references into the
// record. expr's virtual machine allocates for each operand, so direct.go evaluates conditions that consist only of
// comparisons, string tests and logical operators without it. Both evaluators share reference.go and value.go.
package expression

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
	"uuid"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/memory"
	"github.com/kafkarelay/kafka-relay/internal/record"
)

// Expression is a compiled expression. It is not safe for concurrent use.
type Expression struct {
	// IsNondeterministic is true if the expression calls now, uuid or hostname.
	IsNondeterministic bool

	references    []*reference
	direct        condition  // nil if the virtual machine is needed
	soleReference *reference // nil unless the whole expression is one reference

	program     *vm.Program
	machine     vm.VM
	editor      *lazyrecord.Editor // the record of the current run
	functionErr error              // from a function in functions.go, before machine wraps it
	runCount    uint64
	result      value

	allocatedBytes, nextMeasurement int // in the current run; see trackAllocation
}

// variables declares the names and types that expr checks an expression against.
type variables struct {
	Value     any            `expr:"value"`
	Key       any            `expr:"key"`
	Headers   map[string]any `expr:"headers"`
	Topic     string         `expr:"topic"`
	Partition int            `expr:"partition"`
	Offset    int            `expr:"offset"`
	Timestamp time.Time      `expr:"timestamp"`
	Tombstone bool           `expr:"tombstone"`
}

// Compile compiles source for Evaluate.
func Compile(source string) (*Expression, error) { return compile(source) }

// CompileCondition compiles source for EvaluateCondition. The condition returns [lazyrecord.ErrPlaceholder] if it
// reads Debezium's unavailable-value placeholder, unless source contains the placeholder's text.
func CompileCondition(source string) (*Expression, error) {
	e, err := compile(source, expr.AsBool())
	if err != nil {
		return nil, err
	}
	for _, r := range e.references {
		r.rejectsPlaceholder = !strings.Contains(source, lazyrecord.PlaceholderText)
	}
	return e, nil
}

func compile(source string, checks ...expr.Option) (*Expression, error) {
	host, _ := os.Hostname() // empty on error
	options := []expr.Option{
		expr.Env(variables{}),
		expr.Timezone("UTC"),
		expr.Patch(nullPatcher{}),
		expr.Function("hostname", func(...any) (any, error) { return host, nil }, new(func() string)),
		expr.Function("uuid", func(...any) (any, error) { return uuid.NewV4().String(), nil }, new(func() string)),
	}
	// Type-check the original form first, since rewriting erases the types.
	if _, err := expr.Compile(source, slices.Concat(options, checks)...); err != nil {
		return nil, formatCompileError(source, err)
	}
	e := new(Expression)
	rewriter := &rewriter{
		expression:    e,
		references:    make(map[ast.Node]*reference),
		mergedMembers: make(map[*ast.MemberNode]bool),
	}
	options = append(options, expr.Patch(rewriter), expr.Optimize(false))
	var err error
	if e.program, err = expr.Compile(source, append(options, e.listFunctions()...)...); err != nil {
		return nil, formatCompileError(source, err)
	}
	e.soleReference = rewriter.references[e.program.Node()]
	e.direct = rewriter.compileCondition(e.program.Node())
	return e, rewriter.err
}

func formatCompileError(source string, err error) error {
	sourceErr, found := errors.AsType[*file.Error](err)
	if !found {
		return fmt.Errorf("is not a valid expression: %w", err)
	}
	hint := ""
	name, isUnknownName := strings.CutPrefix(sourceErr.Message, "unknown name ")
	if isUnknownName && !strings.Contains(source, name+"(") {
		hint = fmt.Sprintf("; a field is value.%s, and text needs quotes", name)
	}
	if sourceErr.Message == "unexpected token EOF" || sourceErr.Message == "literal not terminated" {
		hint = "; if it has a #, put the whole expression in quotes, since YAML begins a comment there"
	}
	return fmt.Errorf("is not a valid expression: %s at column %d%s", sourceErr.Message, sourceErr.Column+1, hint)
}

// Reads reports whether the expression references variable, such as "value".
func (e *Expression) Reads(variable string) bool { return len(e.Paths(variable)) > 0 }

// DependsOnlyOn reports whether the result is the same for all records in which variable is.
func (e *Expression) DependsOnlyOn(variable string) bool {
	return !e.IsNondeterministic && len(e.Paths(variable)) == len(e.references)
}

// Paths returns the path of each reference to variable. An empty path means the whole variable.
func (e *Expression) Paths(variable string) (paths []jsondoc.Path) {
	for _, r := range e.references {
		if r.variable == variable {
			paths = append(paths, r.path)
		}
	}
	return paths
}

// ReadsBefore reports whether the expression references variable before any reference to other.
func (e *Expression) ReadsBefore(variable, other string) bool {
	for _, r := range e.references {
		if r.variable == variable || r.variable == other {
			return r.variable == variable
		}
	}
	return false
}

// ListPaths returns the fields and headers that the expression names.
func (e *Expression) ListPaths() (names []string) {
	for _, r := range e.references {
		if len(r.path) > 0 {
			names = append(names, r.String())
		}
	}
	return names
}

// UnmatchedPaths returns the fields and headers that the expression has looked up, and that no record has had.
func (e *Expression) UnmatchedPaths() (names []string) {
	for _, r := range e.references {
		if len(r.path) > 0 && r.wasEvaluated && !r.hasMatched {
			names = append(names, r.String())
		}
	}
	return names
}

// EvaluateCondition evaluates the expression on the record of editor. Null counts as false.
func (e *Expression) EvaluateCondition(editor *lazyrecord.Editor) (bool, error) {
	if e.direct != nil {
		return e.direct(editor)
	}
	if err := e.run(editor); err != nil {
		return false, err
	}
	return e.result.toBool()
}

// Evaluate returns the unescaped text of a string result, or the JSON of any other. The bytes are appended to buffer
// or owned by editor. If the expression is a single field, its JSON is returned byte for byte.
func (e *Expression) Evaluate(editor *lazyrecord.Editor, buffer []byte) (jsondoc.Kind, []byte, error) {
	var err error
	switch {
	case e.soleReference != nil && e.soleReference.isField():
		n, err := e.soleReference.findNode(editor)
		if err != nil || n == 0 {
			return jsondoc.Null, append(buffer, "null"...), err
		}
		text, err := editor.Text(n)
		return editor.Kind(n), text, err
	case e.soleReference != nil:
		err = e.soleReference.read(editor, &e.result)
	default:
		err = e.run(editor)
		if err == nil {
			err = e.checkSerializedSize(e.result.other)
		}
	}
	if err != nil {
		return jsondoc.Null, nil, err
	}
	return e.result.encode(buffer)
}

func (e *Expression) run(editor *lazyrecord.Editor) error {
	e.editor = editor
	e.functionErr = nil
	e.runCount++
	limit := editor.Record.MemoryLimit()
	e.allocatedBytes = 0
	e.nextMeasurement = limit
	e.machine.MemoryBudget = uint(limit / memory.BytesPerValue)
	result, err := e.machine.Run(e.program, nil)
	e.result = unbox(result)
	if err != nil || e.allocatedBytes > limit/4 {
		e.machine = vm.VM{} // release the values in its stack and variables
	}
	if err == nil || e.functionErr != nil {
		return e.functionErr
	}
	// expr's messages contain operands, which are record data, so they go in the error's detail.
	position := ""
	if sourceErr, found := errors.AsType[*file.Error](err); found {
		if sourceErr.Message == "memory budget exceeded" { // expr does not export this error
			return e.newLimitError()
		}
		position = fmt.Sprintf(" at column %d", sourceErr.Column+1)
		err = errors.New(sourceErr.Message)
	}
	return record.WithDetail(errors.New("the expression failed on this record"+position), err.Error())
}
