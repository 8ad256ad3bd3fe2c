package topics

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const redactedName = "[name from the record]"

// wordPattern matches the words of a message that can be topic names.
var wordPattern = regexp.MustCompile(`[\w.-]+`)

// nameRedactor removes from messages the topic names that steps derived from record data. It works on formatted text,
// because brokers and client libraries also put the names into their errors.
type nameRedactor struct {
	names sync.Map // the set of names to redact
}

func (r *nameRedactor) redactText(text string) string {
	return wordPattern.ReplaceAllStringFunc(text, func(word string) string {
		withoutPartition := word[:max(strings.LastIndexByte(word, '-'), 0)] // brokers write TOPIC-0
		for _, name := range []string{word, strings.TrimSuffix(word, "."), withoutPartition} {
			if _, isRedacted := r.names.Load(name); isRedacted {
				return redactedName + word[len(name):]
			}
		}
		return word
	})
}

// redactedError replaces the text of an error, and still unwraps to it, since its type determines how it is handled.
type redactedError struct {
	error
	text string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.error }

// redactError preserves the tree of joined errors and topicErrors, on which filterFatalErrors depends.
func (r *nameRedactor) redactError(err error) error {
	if err == nil {
		return nil
	}
	text := r.redactText(err.Error())
	if text == err.Error() {
		return err
	}
	switch err := err.(type) { //nolint:errorlint // as in filterFatalErrors
	case topicError:
		return topicError{r.redactError(err.error), err.severity}
	case interface{ Unwrap() []error }:
		var redacted []error
		for _, joined := range err.Unwrap() {
			redacted = append(redacted, r.redactError(joined))
		}
		return errors.Join(redacted...)
	}
	return redactedError{err, text}
}

// Redact removes from text the names of this destination's topics that steps derived from record data.
func (d *DestinationTopics) Redact(text string) string {
	if !d.redactsNames {
		return text
	}
	return d.redactor.redactText(text)
}

// RedactLogger returns a logger that applies Redact to the fields of each entry.
func (d *DestinationTopics) RedactLogger(log *zap.Logger) *zap.Logger {
	if !d.redactsNames {
		return log
	}
	wrapCore := func(core zapcore.Core) zapcore.Core { return redactingCore{core, d.redactor} }
	return log.WithOptions(zap.WrapCore(wrapCore))
}

type redactingCore struct {
	zapcore.Core
	redactor *nameRedactor
}

func (c redactingCore) With(fields []zapcore.Field) zapcore.Core {
	return redactingCore{c.Core.With(c.redactFields(fields)), c.redactor}
}

func (c redactingCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

// Write calls the wrapped core's Check, so that its sampling and level filter still apply.
func (c redactingCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if checked := c.Core.Check(entry, nil); checked != nil {
		checked.Write(c.redactFields(fields)...)
	}
	return nil
}

func (c redactingCore) redactFields(fields []zapcore.Field) (redacted []zapcore.Field) {
	for _, field := range fields {
		switch field.Type {
		case zapcore.StringType:
			field.String = c.redactor.redactText(field.String)
		case zapcore.StringerType, zapcore.ErrorType:
			field = zap.String(field.Key, c.redactor.redactText(fmt.Sprint(field.Interface)))
		default:
		}
		redacted = append(redacted, field)
	}
	return redacted
}
