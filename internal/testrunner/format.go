package testrunner

import (
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// QuoteIfUnprintable quotes text if it is empty, has surrounding white space, or has characters that a terminal would
// not display.
func QuoteIfUnprintable(text string) string {
	const zeroWidthJoiner = '\u200d' // part of many emoji
	isUnprintable := func(r rune) bool { return !strconv.IsGraphic(r) && r != zeroWidthJoiner }
	if text != "" && text == strings.TrimSpace(text) && utf8.ValidString(text) &&
		!strings.ContainsFunc(text, isUnprintable) {
		return text
	}
	return strconv.Quote(text)
}

func formatBytes(text []byte) string {
	if text == nil {
		return "(null)"
	}
	return QuoteIfUnprintable(string(text))
}

func formatHeaders(headers []transform.Header) string {
	var entries []string
	for _, header := range headers {
		entries = append(entries, QuoteIfUnprintable(header.Key)+": "+formatBytes(header.Value))
	}
	return "[" + strings.Join(entries, ", ") + "]"
}

// FormatTime returns timestamp in RFC 3339, in UTC.
func FormatTime(timestamp time.Time) string { return timestamp.UTC().Format(time.RFC3339Nano) }

func formatType(schemaType *schema.Type) string {
	if schemaType == nil {
		return "none"
	}
	text := schemaType.Schema.String()
	if schemaType.Name != "" {
		text += ", " + schemaType.Name
	}
	return QuoteIfUnprintable(text)
}

// FormatLines returns the route and value of r, its key and headers if r or input has any, and its topic and timestamp
// if they differ from those of input.
func (r Record) FormatLines(input Record) []string {
	var lines []string
	if r.To != "" {
		lines = append(lines, "to       "+r.To)
	}
	if r.File != "" {
		lines = append(lines, "file     "+QuoteIfUnprintable(r.File))
	}
	appendType := func(schemaType *schema.Type) {
		if schemaType != nil {
			lines = append(lines, "         in "+formatType(schemaType))
		}
	}
	lines = append(lines, "value    "+formatBytes(r.Value))
	appendType(r.ValueType)
	if r.Key != nil || input.Key != nil {
		lines = append(lines, "key      "+formatBytes(r.Key))
		appendType(r.KeyType)
	}
	if len(r.Headers)+len(input.Headers) > 0 {
		lines = append(lines, "headers  "+formatHeaders(r.Headers))
	}
	if r.Topic != input.Topic {
		lines = append(lines, "topic    "+QuoteIfUnprintable(r.Topic))
	}
	if !r.Timestamp.Equal(input.Timestamp) {
		lines = append(lines, "time     "+FormatTime(r.Timestamp))
	}
	return lines
}

// FormatFailure includes the Detail of failure, so the result may contain record data.
func FormatFailure(failure *record.Failure) string {
	if failure.Detail == "" {
		return QuoteIfUnprintable(failure.Error())
	}
	return QuoteIfUnprintable(failure.Error() + " (" + failure.Detail + ")")
}
