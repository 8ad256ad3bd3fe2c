package builtin

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/expression"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform/builtin/internal/jq"
)

type jqOptions struct {
	Program string `help:"The jq program."`
}

// jqVariable is a variable of a jq program. read is called only if the program's text contains name.
type jqVariable struct {
	name string
	read func(*workspace) any
}

func listJQVariables() []jqVariable {
	return []jqVariable{
		{"$key", func(w *workspace) any {
			key, _ := w.Bytes(lazyrecord.Key)
			if key != nil {
				return string(key)
			}
			return nil
		}},
		{"$headers", func(w *workspace) any { return expression.BuildHeaderMap(w.Record) }},
		{"$topic", func(w *workspace) any { return w.Record.Source().Topic }},
		{"$partition", func(w *workspace) any { return int(w.Record.Source().Partition) }},
		{"$offset", func(w *workspace) any { return int(w.Record.Source().Offset) }},
		{"$timestamp", func(w *workspace) any { return int(w.Record.Timestamp.UnixMilli()) }},
	}
}

func newJQEdit(options jqOptions, s *builtinStep) (edit, error) {
	s.requireOption("program", options.Program != "")
	s.emitsRecords = true
	s.readsValue = s.readsValue || s.part == lazyrecord.Value
	s.selectsRecords = containsJQCall(options.Program, "select|empty")
	s.isNondeterministic = s.isNondeterministic || containsJQCall(options.Program, "now")

	j := &jqStep{step: s}
	j.needsOldRow = s.part == lazyrecord.Value && !strings.Contains(options.Program, deletedMember)
	var names []string
	for _, variable := range listJQVariables() {
		if strings.Contains(options.Program, variable.name) {
			names = append(names, variable.name)
			j.variables = append(j.variables, variable)
		}
	}
	var err error
	if j.program, err = jq.Compile(options.Program, names); err != nil {
		return nil, fmt.Errorf("program is not valid jq: %w", err)
	}
	return j.edit, nil
}

// containsJQCall reports whether program may call one of functions, which are separated by |.
func containsJQCall(program, functions string) bool {
	return regexp.MustCompile(`(^|[^.\w$"])(` + functions + `)\b`).MatchString(program)
}

// jqStep is one worker's jq step.
type jqStep struct {
	step      *builtinStep
	program   *jq.Program
	variables []jqVariable
	outputs   outputBuffer

	needsOldRow bool // the program may not drop a delete without its old row, since it does not read __deleted
}

func (j *jqStep) edit(w *workspace) error {
	part := j.step.part
	root, err := w.Root(part)
	if root == 0 {
		return err
	}
	// gojq preserves the digits of a json.Number unless the program does arithmetic on it.
	value, err := w.Decode(root, func(text string) any { return json.Number(text) })
	if err != nil {
		return wrapPartError(part, err)
	}
	text, _ := w.Bytes(part) // parsed above
	input := jq.Input{Value: value, Size: len(text), MemoryLimit: w.Record.MemoryLimit()}
	for _, variable := range j.variables {
		input.Variables = append(input.Variables, variable.read(w))
	}
	j.outputs.begin(w, part)
	if err := j.program.Run(w.ctx, input, func(result []byte) error { return j.outputs.add(w, result) }); err != nil {
		return err
	}
	if len(j.outputs.ends) == 0 && j.needsOldRow && w.readMetadata(lazyrecord.Value).IsEmptyRow {
		return j.step.newNoOldRowError()
	}
	j.outputs.emit(w)
	return nil
}
