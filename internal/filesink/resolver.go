package filesink

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
)

// PathResolver computes the file name of a record, without disk access. It is not safe for concurrent use.
type PathResolver struct {
	template   *builtin.Template
	format     config.FileFormat
	rules      nameRules
	validNames map[string]string // cache, so that each name is validated and allocated once
}

// NewPathResolver compiles settings.Name. Its error text is meant to follow the key "file.name".
func NewPathResolver(settings config.File) (*PathResolver, error) {
	template, err := builtin.NewTemplate(settings.Name)
	if err != nil {
		return nil, err
	}
	rules := newNameRules(settings)
	if rules.rejectsColon && regexp.MustCompile(`\{\s*time:[^}]*(:|%[RT])`).MatchString(settings.Name) {
		return nil, errors.New("has a time format with a colon, which HDFS does not allow in a name")
	}
	if err := rules.validateName(template.Sample); err != nil {
		return nil, fmt.Errorf("%w; write a name below file.root, such as {topic}/{time:%%Y-%%m-%%d}.log", err)
	}
	return &PathResolver{
		template: template, format: settings.Format, rules: rules, validNames: make(map[string]string),
	}, nil
}

// Resolve returns the name relative to file.root, or an error for a bad record. Errors never contain record data.
func (r *PathResolver) Resolve(record *transform.Record) (name string, _ error) {
	if r.format == config.FormatLines {
		if record.Value == nil {
			return "", errors.New("a tombstone has no value to write as a line; " +
				"filter tombstones out, or set file.format to json")
		}
		end := bytes.IndexByte(record.Value, '\n')
		if end >= 0 && end < len(record.Value)-1 {
			return "", errors.New("the value has several lines; set file.format to json")
		}
	}
	text, err := r.template.Expand(record)
	if err != nil {
		return "", err
	}
	name, found := r.validNames[string(text)]
	if !found {
		name = string(text)
		if err := r.rules.validateName(name); err != nil {
			return "", fmt.Errorf("the file name made for the record %w", err)
		}
		const maxCachedNames = 4096 // names with a time placeholder would accumulate
		if len(r.validNames) == maxCachedNames {
			clear(r.validNames)
		}
		r.validNames[name] = name
	}
	return name, nil
}

const maxComponentBytes = 255

// nameRules are the restrictions of one destination on the names that file.name produces.
type nameRules struct {
	maxNameBytes, maxBaseBytes int
	rejectsColon               bool
}

func newNameRules(settings config.File) nameRules {
	root := settings.ParseRoot()
	rules := nameRules{
		maxNameBytes: 1024,
		maxBaseBytes: maxComponentBytes,
		rejectsColon: root.Scheme == config.SchemeHDFS,
	}
	if settings.IsRolled() {
		rules.maxNameBytes -= maxRolledSuffixBytes
		rules.maxBaseBytes -= maxRolledSuffixBytes
	}
	if root.Scheme == config.SchemeS3 {
		rules.maxNameBytes -= len(root.Path + "/") // the limit of S3 applies to the whole key
	}
	return rules
}

func (r nameRules) validateName(name string) error {
	const maxDepth = 16
	if len(name) > r.maxNameBytes || strings.Count(name, "/") >= maxDepth {
		return fmt.Errorf("has more than %d bytes or %d parts", r.maxNameBytes, maxDepth)
	}
	if len(path.Base(name)) > r.maxBaseBytes {
		return fmt.Errorf("has more than %d bytes in its last part", r.maxBaseBytes)
	}
	if r.rejectsColon && strings.Contains(name, ":") {
		return errors.New("has a colon, which HDFS does not allow")
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) || strings.Contains(name, `\`) {
		return errors.New("is not plain text, or has a backslash")
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || len(part) > maxComponentBytes {
			return fmt.Errorf("has a part that is empty, begins with a dot or has more than %d bytes",
				maxComponentBytes)
		}
	}
	return nil
}
