package cli

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

// checkedWriter keeps the first write error, so that a command does not exit 0 after its output was lost.
// It is not safe for concurrent use.
type checkedWriter struct {
	io.Writer
	firstError error
}

func (w *checkedWriter) Write(data []byte) (int, error) {
	count, err := w.Writer.Write(data)
	if err != nil && w.firstError == nil {
		w.firstError = fmt.Errorf("write to standard output: %w", err)
	}
	return count, err
}

func (a *app) printf(format string, values ...any) { _, _ = fmt.Fprintf(a.stdout, format, values...) }

// printTable aligns the columns of rows. An empty row prints a blank line, and starts a new alignment.
func (a *app) printTable(rows [][]string) {
	table := tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush()
}

// printJSON takes plain data, for which encoding cannot fail. options override the indentation.
func printJSON[Result any](a *app, result Result, options ...json.Options) {
	text, _ := json.Marshal(result, json.Deterministic(true),
		jsontext.WithIndent("  "), jsontext.AllowInvalidUTF8(true), json.JoinOptions(options...))
	a.printf("%s\n", escapeUnprintable(text))
}

// escapeUnprintable escapes the characters that JSON allows in a string but a terminal would interpret, such as the C1
// controls and the bidirectional overrides.
func escapeUnprintable(jsonText []byte) []byte {
	escaped := make([]byte, 0, len(jsonText))
	for _, character := range string(jsonText) {
		if character == '\n' || strconv.IsGraphic(character) {
			escaped = utf8.AppendRune(escaped, character)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, character) {
			escaped = fmt.Appendf(escaped, `\u%04x`, unit)
		}
	}
	return escaped
}

// formatSeconds returns timestamp in RFC 3339, in UTC and without a fraction.
func formatSeconds(timestamp time.Time) string { return timestamp.UTC().Format(time.RFC3339) }

// printList prints one sentence that ends with items, or nothing if there are none.
func (a *app) printList(label string, items []string) {
	if len(items) > 0 {
		a.printf("%s: %s.\n", label, testrunner.QuoteIfUnprintable(strings.Join(items, ", ")))
	}
}
