package builtin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/lookup"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

type lookupOptions struct {
	File      string     `help:"The path of the table."`
	Format    string     `enum:"csv,jsonl" help:"By default, it follows the file's extension."`
	Field     string     `help:"What to look up. Without it, the whole key."`
	Column    string     `help:"The column to match. By default, the last name in field."`
	Normalize string     `enum:"none,lower" default:"none" help:"lower trims spaces and converts to lower case first."`
	Copy      stringList `help:"The columns to copy."`
	Into      string     `help:"The path of the object to copy the columns into."`
	Found     string     `enum:"pass,drop" default:"pass" help:"The policy for a record with a row. drop makes the file a deny list."`
	Missing   string     `enum:"fail,drop,pass" help:"The policy for a record without a row. By default fail, or pass with found: drop."`
	MaxSize   string     `yaml:"max_size" default:"32MiB" help:"The limit on the file, and on its table in memory."`
}

// lookupFiles maps the label of each lookup step to its file. Validation adds the entries before any worker builds
// its instance, so workers only read the map.
type lookupFiles map[string]*lookup.File

// lookupStep is one worker's lookup step.
type lookupStep struct {
	file       *lookup.File
	part       lazyrecord.Part // the part that contains the lookup key
	field      *field          // nil if the lookup key is the whole part
	normalizer normalizer
	targets    []*field // where each copied column goes in the value

	dropsFound    bool
	missingPolicy string // "fail", "drop" or "pass"
	filters       bool   // it selects records, instead of only copying columns
}

func (files lookupFiles) newLookupEdit(options lookupOptions, s *builtinStep) (edit, error) {
	l := &lookupStep{part: s.takeInputPart(options.Field), normalizer: s.newNormalizer(options.Normalize)}
	if options.Field == "" {
		s.newTextReader(l.part, "") // declares what the step reads
	} else {
		l.field = s.addSingularField(l.part, options.Field)
	}
	l.dropsFound = s.chooseOption("found", options.Found) == "drop"
	if l.dropsFound && options.Missing == "" {
		options.Missing = "pass"
	}
	l.missingPolicy = s.chooseOption("missing", options.Missing)
	copies := len(options.Copy.items) > 0
	l.filters = !copies || l.missingPolicy == "drop"
	s.selectsRecords = l.filters
	s.selectsByField = l.filters
	s.isNondeterministic = true // the file may change
	if !copies {
		s.schemaEdit = nil
	}

	switch {
	case l.dropsFound && (copies || l.missingPolicy != "pass"):
		return nil, errors.New("found: drop passes only the records without a row, " +
			"so it takes neither copy nor missing: " + l.missingPolicy)
	case !copies && options.Into != "":
		return nil, errors.New("into needs copy, the list of columns to put there")
	case !copies && !l.dropsFound && l.missingPolicy == "pass":
		return nil, errors.New("would do nothing; give it copy, missing: drop or found: drop")
	}
	l.targets = s.addLookupTargets(options)
	fileOptions := l.parseFileOptions(options, s)
	if s.validationErr == nil && files[s.label] == nil {
		file, err := lookup.Open(fileOptions)
		if err != nil {
			return nil, err
		}
		files[s.label] = file
	}
	l.file = files[s.label]
	s.lookupFile = l.file
	return l.edit, nil
}

func (s *builtinStep) readTableStatus() step.TableStatus {
	status := s.lookupFile.Status()
	table := step.TableStatus{Version: status.Version, RowCount: status.RowCount}
	if status.Err != nil {
		table.ReloadError = status.Err.Error()
	}
	return table
}

func (s *builtinStep) addLookupTargets(options lookupOptions) (targets []*field) {
	readsValue := s.readsValue
	for _, column := range options.Copy.items {
		name, err := jsondoc.NewName(column)
		s.recordError(err)
		path := string(name.Quoted())
		into := strings.TrimSpace(options.Into)
		if into != "" && into != "." {
			path = into + "." + path
		}
		target := s.addSingularField(lazyrecord.Value, path)
		target.hasMatched = true
		target.query.Mode = jsondoc.ModeOverwrite
		targets = append(targets, target)
	}
	s.readsValue = readsValue // the targets do not count, since a tombstone needs no columns
	return targets
}

func (l *lookupStep) parseFileOptions(options lookupOptions, s *builtinStep) lookup.Options {
	const defaultSize, maxSize = "32MiB", 1 << 30
	s.requireOption("file", options.File != "")
	format := cmp.Or(options.Format, map[string]string{
		".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl",
	}[strings.ToLower(filepath.Ext(options.File))])
	if format == "" {
		s.recordErrorf("format is required unless the file name ends in .csv, .tsv, .jsonl or .ndjson; " +
			"use csv or jsonl")
	}
	maxBytes, err := humanize.ParseBytes(cmp.Or(options.MaxSize, defaultSize))
	if err != nil || maxBytes < 1<<10 || maxBytes > maxSize {
		s.recordErrorf("max_size must be a size from 1KiB to 1GiB, such as 64MiB")
	}
	column := strings.TrimSpace(options.Column)
	if column == "" && l.field != nil {
		column = l.field.findLastName()
	}
	if column == "" {
		s.recordErrorf("column is required, since there is no field to take its name from")
	}
	return lookup.Options{
		Path:       options.File,
		Format:     lookup.Format(s.chooseOption("format", format)),
		MaxBytes:   int(maxBytes),
		KeyColumn:  column,
		Columns:    options.Copy.items,
		IgnoreCase: l.normalizer.isLowerCase,
	}
}

// findLastName returns the header name or the last member name in the path, or "" if there is none.
func (f *field) findLastName() string {
	if f.part == lazyrecord.Headers {
		return f.text
	}
	return f.path.FindLastName()
}

func (l *lookupStep) describeKeySource() string {
	if l.field == nil {
		return "the key"
	}
	return l.field.text
}

// readKey returns the normalized lookup key, which is empty if the record has none.
// It rejects a key whose format could never match a row.
func (l *lookupStep) readKey(w *workspace) (key []byte, err error) {
	switch {
	case l.field == nil:
		key, err = w.Bytes(l.part)
		if !isPlainKey(key) {
			return nil, errors.New("the key is not plain text; for JSON, name its field with field and in: key, " +
				"after a decode if it has a schema id")
		}
	case l.part == lazyrecord.Headers:
		key = l.field.readHeader(w)
		if l.filters && lazyrecord.IsPlaceholder(key) {
			return nil, l.field.wrapError(lazyrecord.ErrPlaceholder)
		}
	default:
		var c content
		c, err = l.field.readContent(w)
		if c.kind == jsondoc.Object || c.kind == jsondoc.Array {
			return nil, l.field.wrapError(newTypeError(c.kind, "text or a number"))
		}
		if c.kind == jsondoc.Number && bytes.ContainsAny(c.text, "eE") {
			return nil, l.field.wrapError(errors.New("is a number with an exponent; cast it to integer first"))
		}
		key = c.text
	}
	return l.normalizer.normalize(lookup.NormalizeKey(key)), err
}

// isPlainKey returns false for a JSON object, array or string, and for binary data such as a schema id or an int64.
func isPlainKey(key []byte) bool {
	key = bytes.TrimSpace(key)
	isBinary := func(r rune) bool { return r < ' ' || r == utf8.RuneError }
	return len(key) == 0 || strings.IndexByte(`{["`, key[0]) < 0 && !bytes.ContainsFunc(key, isBinary)
}

func (l *lookupStep) edit(w *workspace) error {
	if w.IsTombstone() && !l.filters {
		return nil // the row of a deleted record has often been deleted from the file too
	}
	key, err := l.readKey(w)
	if l.dropsFound && errors.Is(err, errNoOldRow) && l.field.isOptional {
		return nil // as for any record that lacks the field
	}
	if err != nil {
		return err
	}
	isDelete := false
	if len(key) == 0 && l.filters {
		key, isDelete, err = l.field.readDeletedValue(w)
		if isDelete && key == nil {
			return err
		}
		key = l.normalizer.normalize(lookup.NormalizeKey(key))
	}
	table := l.file.Table()
	row, found := table.Find(key)
	switch {
	case found && l.dropsFound, !found && l.missingPolicy == "drop":
		w.Record.Drop()
	case found && !w.IsTombstone() && !isDelete:
		return l.copyColumns(w, table, row)
	case len(key) == 0 && (l.missingPolicy == "fail" || l.dropsFound && (l.field == nil || !l.field.isOptional)):
		return fmt.Errorf("%s is missing, null or empty, so it cannot be looked up", l.describeKeySource())
	case !found && l.missingPolicy == "fail":
		return fmt.Errorf("%s matches no row of the file; if that may happen, add missing: pass or missing: drop",
			l.describeKeySource())
	}
	return nil
}

func (l *lookupStep) copyColumns(w *workspace, table *lookup.Table, row int) error {
	for column, target := range l.targets {
		// With any kind but String, the text is stored as JSON.
		if err := target.setContent(w, content{jsondoc.Object, table.Value(row, column)}); err != nil {
			return err
		}
	}
	return nil
}
