package jsonschema

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dlclark/regexp2/v2"
	library "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

const (
	baseURL = "registry:///"     // relative references resolve against it
	mainURL = baseURL + "schema" // of the schema that is compiled
)

// Compile parses source and its dependencies. It never follows a $ref to a file or a server.
//
// Registries accept keywords that the metaschemas do not, and references that cannot be resolved here.
// Validation skips those and enforces the rest.
func Compile(source *schema.Schema) (schema.Codec, error) {
	parsed := make(documents)
	if err := parsed.addSchema(source, mainURL); err != nil {
		return nil, err
	}
	lazyConverter := converter{sync.OnceValues(parsed.compileValidator)}
	return schema.SingleTypeCodec{Type: &schema.Type{Schema: source, Converter: lazyConverter}}, nil
}

// documents holds parsed schemas by URL. It implements the library's URLLoader.
type documents map[string]any

func (d documents) addSchema(source *schema.Schema, address string) (err error) {
	if d[address], err = library.UnmarshalJSON(strings.NewReader(source.Text)); err != nil {
		return err
	}
	keywords, _ := d[address].(map[string]any)
	knownDialect := regexp.MustCompile(`^https?://json-schema\.org/(draft-0[467]/|draft/(2019-09|2020-12)/)?schema#?$`)
	dialect, _ := keywords["$schema"].(string)
	if !knownDialect.MatchString(dialect) {
		delete(keywords, "$schema")
	}
	id, _ := keywords["$id"].(string)
	for i, reference := range source.References {
		target := resolveURL(resolveURL(address, id), reference.Name)
		if d[target] == nil {
			if err := d.addSchema(source.Dependencies[i], target); err != nil {
				return err
			}
		}
	}
	return nil
}

func resolveURL(base, reference string) string {
	address, err := url.Parse(base)
	if err == nil {
		address, err = address.Parse(strings.TrimSuffix(reference, "#"))
	}
	if err != nil {
		return reference
	}
	return address.String()
}

// Load returns an empty schema for an address that is not among the references.
func (d documents) Load(address string) (any, error) {
	if d[address] == nil {
		d[address] = make(map[string]any)
	}
	return d[address], nil
}

func (d documents) compileValidator() (_ *validator, err error) {
	const maxRepairs = 1000
	var compiled *library.Schema
	for range maxRepairs {
		compiler := library.NewCompiler()
		compiler.DefaultDraft(library.Draft7) // as Confluent's registry assumes
		compiler.UseLoader(d)
		compiler.UseRegexpEngine(compilePattern)
		compiled, err = compiler.Compile(mainURL)
		if err == nil || !d.repairError(err) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return &validator{compiled, make(ruleCompiler).compileRule(compiled)}, nil
}

// repairError edits the documents so that err does not recur, and reports whether it could.
func (d documents) repairError(err error) bool {
	if invalid, found := errors.AsType[*library.SchemaValidationError](err); found {
		violation, found := errors.AsType[*library.ValidationError](invalid.Err)
		return found && d.removeViolations(invalid.URL, violation)
	}
	if duplicate, found := errors.AsType[*library.DuplicateIDError](err); found {
		return d.removeID(duplicate.URL, max(duplicate.Ptr1, duplicate.Ptr2))
	}
	if duplicate, found := errors.AsType[*library.DuplicateAnchorError](err); found {
		return d.removeID(duplicate.URL, max(duplicate.Ptr1, duplicate.Ptr2))
	}
	if invalid, found := errors.AsType[*library.InvalidRegexError](err); found {
		address, path := splitLocation(invalid.URL)
		return removeMember(findInnermostMember(d[address], path))
	}
	if dangling, found := errors.AsType[*library.JSONPointerNotFoundError](err); found {
		address, path := splitLocation(dangling.URL)
		object, name := findInnermostMember(d[address], path)
		if object != nil && object[name] == nil {
			object[name] = make(map[string]any)
			return true
		}
	}
	return false
}

// removeViolations deletes the keywords that violate the metaschema. Where the metaschema has alternatives, only the
// innermost violations count: the outer ones belong to alternatives that do not apply.
func (d documents) removeViolations(location string, violation *library.ValidationError) (removed bool) {
	address, prefix := splitLocation(location)
	var innermost [][]string
	for queue := []*library.ValidationError{violation}; len(queue) > 0; queue = append(queue[1:], queue[0].Causes...) {
		// For this kind, InstanceLocation aliases a buffer that the library has since overwritten with other paths.
		if invalid, ok := queue[0].ErrorKind.(*kind.PropertyNames); ok {
			return removeKeywordsWithKey(d[address], invalid.Property)
		}
		path := queue[0].InstanceLocation
		if len(innermost) == 0 || len(path) > len(innermost[0]) {
			innermost = [][]string{path}
		} else if len(path) == len(innermost[0]) {
			innermost = append(innermost, path)
		}
	}
	for _, path := range innermost {
		object, name := findInnermostMember(d[address], slices.Concat(prefix, path))
		removed = removeMember(object, name) || removed
	}
	return removed
}

// removeKeywordsWithKey deletes the keywords, at any depth of value, whose object has the invalid key.
// The metaschemas restrict the keys of only patternProperties and $vocabulary.
func removeKeywordsWithKey(value any, key string) (removed bool) {
	elements, _ := value.([]any)
	for _, element := range elements {
		removed = removeKeywordsWithKey(element, key) || removed
	}
	object, _ := value.(map[string]any)
	for keyword, child := range object {
		members, _ := child.(map[string]any)
		_, hasKey := members[key]
		if hasKey && (keyword == "patternProperties" || keyword == "$vocabulary") {
			removed = removeMember(object, keyword)
		} else {
			removed = removeKeywordsWithKey(child, key) || removed
		}
	}
	return removed
}

func (d documents) removeID(address, pointer string) bool {
	address, path := splitLocation(address + "#" + url.PathEscape(pointer))
	return slices.ContainsFunc([]string{"$anchor", "$id", "id"}, func(keyword string) bool {
		object, name := findInnermostMember(d[address], append(slices.Clip(path), keyword))
		return name == keyword && removeMember(object, name)
	})
}

func removeMember(object map[string]any, name string) bool {
	_, found := object[name]
	delete(object, name)
	return found
}

// splitLocation splits a URL whose fragment is a JSON pointer into its address and the pointer's tokens.
func splitLocation(location string) (address string, path []string) {
	address, fragment, _ := strings.Cut(location, "#")
	pointer, _ := url.PathUnescape(fragment) // an invalid fragment is treated as empty
	for _, token := range strings.Split(pointer, "/")[1:] {
		path = append(path, strings.NewReplacer("~1", "/", "~0", "~").Replace(token))
	}
	return address, path
}

// findInnermostMember follows path as far as it exists, and returns the last object on it with the name that follows.
func findInnermostMember(value any, path []string) (object map[string]any, name string) {
	for _, token := range path {
		switch container := value.(type) {
		case map[string]any:
			object = container
			name = token
			value = container[token]
		case []any:
			index, err := strconv.ParseUint(token, 10, 31)
			if err != nil || int(index) >= len(container) {
				return object, name
			}
			value = container[index]
		}
	}
	return object, name
}

// compilePattern prefers Go's linear-time engine. Lookarounds and backreferences need a backtracking one.
func compilePattern(pattern string) (library.Regexp, error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return linear, nil
	}
	backtracking, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil {
		return nil, err
	}
	backtracking.MatchTimeout = time.Second
	return backtrackingPattern{backtracking}, nil
}

type backtrackingPattern struct{ *regexp2.Regexp }

// MatchString treats a timeout as no match.
func (p backtrackingPattern) MatchString(text string) bool {
	matched, _ := p.Regexp.MatchString(text)
	return matched
}
