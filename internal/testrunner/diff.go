package testrunner

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/transform"
)

// anyValue matches every value, in an expected header or JSON string. It is for values that cannot be known in advance.
const anyValue = "(any)"

// isIdentical is bytes.Equal, except that nil and empty differ.
func isIdentical(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) }

func matchesHeader(actual, expected transform.Header) bool {
	return actual.Key == expected.Key &&
		(isIdentical(actual.Value, expected.Value) || string(expected.Value) == anyValue)
}

func formatDifference(path, actual, expected string) string {
	return fmt.Sprintf("%s\n    got       %s\n    expected  %s", path, actual, expected)
}

// expectation is an expected output. A key or value that was written as a YAML map or list is compared field by field,
// and one that was written as text byte for byte.
type expectation struct {
	Record
	keyIsJSON, valueIsJSON bool
}

func (e expectation) listDifferences(actual Record) []string {
	var d differ
	d.comparePart("key", actual.Key, e.Key, e.keyIsJSON)
	d.comparePart("value", actual.Value, e.Value, e.valueIsJSON)
	if actual.KeyType != e.KeyType && e.Key != nil {
		d.addDifference("key_schema", formatType(actual.KeyType), formatType(e.KeyType))
	}
	if actual.ValueType != e.ValueType && e.Value != nil {
		d.addDifference("value_schema", formatType(actual.ValueType), formatType(e.ValueType))
	}
	if !slices.EqualFunc(actual.Headers, e.Headers, matchesHeader) {
		d.addDifference("headers", formatHeaders(actual.Headers), formatHeaders(e.Headers))
	}
	d.compareText("to", actual.To, e.To)
	d.compareText("file", actual.File, cmp.Or(e.File, actual.File))
	d.compareText("topic", actual.Topic, e.Topic)
	d.compareText("source partition and offset",
		fmt.Sprint(actual.Partition, actual.Offset), fmt.Sprint(e.Partition, e.Offset))
	d.compareText("timestamp", FormatTime(actual.Timestamp), FormatTime(e.Timestamp))
	return d.differences
}

// differ collects the differences between an actual and an expected record.
type differ struct {
	jsondoc.Document
	differences []string
}

func (d *differ) addDifference(path, actual, expected string) {
	d.differences = append(d.differences, formatDifference(path, actual, expected))
}

func (d *differ) compareText(name, actual, expected string) {
	if actual != expected {
		d.addDifference(name, QuoteIfUnprintable(actual), QuoteIfUnprintable(expected))
	}
}

// comparePart reports differing fields if both sides are JSON. Unless isJSON is set, any other difference counts too.
func (d *differ) comparePart(name string, actual, expected []byte, isJSON bool) {
	if isIdentical(actual, expected) {
		return
	}
	actualRoot, actualErr := d.Load(actual)
	expectedRoot, expectedErr := d.ParseRoot(expected)
	if actualErr == nil && expectedErr == nil {
		previousCount := len(d.differences)
		d.compareValues(name, actualRoot, expectedRoot)
		if isJSON || len(d.differences) > previousCount {
			return
		}
	}
	d.addDifference(name, formatBytes(actual), formatBytes(expected))
}

// compareValues takes the zero Node for a missing value.
func (d *differ) compareValues(path string, actual, expected jsondoc.Node) {
	kind := d.Kind(actual)
	isSameKind := actual != 0 && expected != 0 && kind == d.Kind(expected)
	switch {
	case actual != 0 && string(d.Raw(expected)) == `"`+anyValue+`"`:
	case isSameKind && kind == jsondoc.Object:
		d.compareObjects(path, actual, expected)
	case isSameKind && kind == jsondoc.Array:
		actual, expected = d.FirstChild(actual), d.FirstChild(expected)
		for i := 0; actual != 0 || expected != 0; i++ {
			d.compareValues(fmt.Sprintf("%s[%d]", path, i), actual, expected)
			actual, expected = d.NextSibling(actual), d.NextSibling(expected)
		}
	case !isSameKind || !d.isSameScalar(actual, expected):
		d.addDifference(path, d.formatNode(actual), d.formatNode(expected))
	}
}

// isSameScalar ignores how strings are escaped.
func (d *differ) isSameScalar(a, b jsondoc.Node) bool {
	textA, errA := d.Text(a)
	textB, errB := d.Text(b)
	return bytes.Equal(d.Raw(a), d.Raw(b)) || errA == nil && errB == nil && bytes.Equal(textA, textB)
}

// compareObjects pairs members by name, and duplicate names in order, so that a shadowed duplicate is reported.
func (d *differ) compareObjects(path string, actual, expected jsondoc.Node) {
	var names []string
	byName := make(map[string]*[2][]jsondoc.Node)
	for side, object := range []jsondoc.Node{actual, expected} {
		for member := range d.Children(object) {
			name := d.Name(member)
			if byName[name] == nil {
				names = append(names, name)
				byName[name] = new([2][]jsondoc.Node)
			}
			byName[name][side] = append(byName[name][side], member)
		}
	}
	for _, name := range names {
		actuals, expecteds := byName[name][0], byName[name][1]
		for i := range max(len(actuals), len(expecteds)) {
			actuals, expecteds = append(actuals, 0), append(expecteds, 0) // pads the shorter one
			d.compareValues(path+"."+QuoteIfUnprintable(name), actuals[i], expecteds[i])
		}
	}
}

func (d *differ) formatNode(n jsondoc.Node) string {
	if n == 0 {
		return "(nothing)"
	}
	return formatBytes(d.Raw(n))
}
