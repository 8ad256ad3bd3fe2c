package builtin

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
)

type captureOptions struct {
	Pattern string `help:"An RE2 regular expression with named groups."`
	Field   string `help:"The field to match. Without it, the value's text."`
}

func newCaptureEdit(options captureOptions, s *builtinStep) (edit, error) {
	s.part = lazyrecord.Headers
	s.onlyAddsMetadata = true
	pattern := s.compilePattern(options.Pattern)
	headers := pattern.SubexpNames()
	if !slices.ContainsFunc(headers, func(name string) bool { return name != "" }) {
		s.recordErrorf("pattern needs a named group for each header, such as (?P<level>[A-Z]+)")
	}
	readText := s.newTextReader(lazyrecord.Value, options.Field)
	return func(w *workspace) error {
		text, err := readText(w)
		if text == nil {
			return err
		}
		spans := pattern.FindSubmatchIndex(text)
		for group := range len(spans) / 2 {
			start, end := spans[2*group], spans[2*group+1]
			if headers[group] != "" && start >= 0 {
				w.Record.SetHeader(headers[group], w.CopyToScratch(text[start:end]))
			}
		}
		return nil
	}, nil
}
