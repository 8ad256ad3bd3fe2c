package jsondoc

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Segment is one part of a Path: a member name, an element index, all elements, or a wildcard.
type Segment struct {
	Kind  SegmentKind
	Name  Name
	Index int // negative counts from the end
	// Quoted is set if the name was written in quotes. As the last segment, it then matches only that exact name,
	// not a dotted name that extends it.
	Quoted bool
}

// SegmentKind is the type of a Segment.
type SegmentKind uint8

// The kinds of segment.
const (
	ByName SegmentKind = iota
	ByIndex
	AnyElement // [*]
	AnyMember  // *
	AnyDepth   // **
)

// Path selects descendants of a value. The empty Path selects the value itself.
type Path []Segment

// ParseFieldPath is ParsePath for a path that a user wrote. It rejects one with the prefix of an expression or of
// JSONPath, which would silently match nothing.
func ParseFieldPath(text string) (Path, error) {
	prefix := regexp.MustCompile(`^(value|key|headers|\$)[.\[]`).FindStringSubmatch(text)
	if prefix != nil {
		return nil, fmt.Errorf(`begins with %[1]s, but paths start inside the value or key; `+
			`omit it, or write "%[1]s" in quotes for a field of that name`, prefix[1])
	}
	return ParsePath(text)
}

// ParsePath parses a path such as user.email, cards[*].number, items[0], users.*.id, **.email or "a.b".c.
// A single dot is the empty path.
func ParsePath(text string) (Path, error) {
	if text == "" {
		return nil, errors.New("is empty")
	}
	var path Path
	for rest := strings.TrimPrefix(text, "."); rest != ""; {
		var segment Segment
		var err error
		switch {
		case rest[0] == '[':
			segment, rest, err = parseBracket(rest[1:])
		case len(path) == 0:
			segment, rest, err = parseName(rest)
		case rest[0] == '.':
			segment, rest, err = parseName(rest[1:])
		default:
			err = errors.New("needs a dot between its segments")
		}
		if err != nil {
			return nil, err
		}
		if len(path) > 0 && path[len(path)-1].Kind == AnyDepth && segment.Kind != ByName {
			return nil, errors.New("needs a name after **, as in **.email")
		}
		path = append(path, segment)
		if len(path) > MaxDepth {
			return nil, fmt.Errorf("has more than %d segments", MaxDepth)
		}
	}
	return path, nil
}

// reservedCharacters must be quoted in a name. Some have no meaning in a path, but are more likely a typo than part
// of a name, and a path with a typo would silently match nothing.
const reservedCharacters = `.[]"'*?,`

func parseName(text string) (segment Segment, rest string, err error) {
	var name string
	if strings.HasPrefix(text, `"`) {
		decoder := jsontext.NewDecoder(strings.NewReader(text))
		token, err := decoder.ReadToken()
		if err != nil {
			return segment, "", errors.New("has a quoted name that is not a JSON string")
		}
		name, rest = token.String(), text[decoder.InputOffset():]
		segment.Quoted = true
	} else {
		end := strings.IndexAny(text+".", ".[")
		name, rest = text[:end], text[end:]
		switch {
		case name == "*":
			return Segment{Kind: AnyMember}, rest, nil
		case name == "**":
			return Segment{Kind: AnyDepth}, rest, nil
		case strings.Contains(name, "*"):
			return segment, "", errors.New("has * inside a name, but * and ** stand only for whole names; " +
				"a name that holds * needs double quotes")
		case !isValidUnquoted(name):
			return segment, "", errors.New(`has a name that is empty, or needs double quotes for a space at its end ` +
				`or for one of . [ ] ' ? , or is a number (an index is written [0])`)
		}
	}
	segment.Name, err = NewName(name)
	return segment, rest, err
}

// isValidUnquoted reports whether name can be written without quotes.
func isValidUnquoted(name string) bool {
	return strings.Trim(name, "0123456789") != "" && name == strings.TrimSpace(name) &&
		!strings.ContainsAny(name, reservedCharacters)
}

func parseBracket(text string) (segment Segment, rest string, err error) {
	var isClosed bool
	if strings.HasPrefix(text, `"`) {
		segment, rest, err = parseName(text)
		rest, isClosed = strings.CutPrefix(rest, "]")
	} else {
		text, rest, isClosed = strings.Cut(text, "]")
		segment.Kind = AnyElement
		if text != "*" {
			segment.Kind = ByIndex
			segment.Index, err = strconv.Atoi(text)
		}
	}
	if err != nil || !isClosed {
		return segment, "", errors.New(`has brackets that are not like [*], [0] or ["name"]`)
	}
	return segment, rest, nil
}

// String returns a text that ParsePath parses to an equal path.
func (p Path) String() string {
	var text strings.Builder
	for i, segment := range p {
		if segment.Kind != ByIndex && segment.Kind != AnyElement && i > 0 {
			text.WriteByte('.')
		}
		switch {
		case segment.Kind == AnyElement:
			text.WriteString("[*]")
		case segment.Kind == AnyMember:
			text.WriteString("*")
		case segment.Kind == AnyDepth:
			text.WriteString("**")
		case segment.Kind == ByIndex:
			text.WriteString("[" + strconv.Itoa(segment.Index) + "]")
		case isValidUnquoted(segment.Name.Text):
			text.WriteString(segment.Name.Text)
		default:
			text.Write(segment.Name.quoted)
		}
	}
	return cmp.Or(text.String(), ".")
}

// IsSingular reports whether the path has no [*] and no wildcard.
func (p Path) IsSingular() bool {
	return !slices.ContainsFunc(p, func(s Segment) bool { return s.Kind == AnyElement || s.isWildcard() })
}

// HasWildcard reports whether the path has * or **.
func (p Path) HasWildcard() bool { return slices.ContainsFunc(p, Segment.isWildcard) }

// FindLastName returns the last member name in the path, or "" if there is none.
func (p Path) FindLastName() string {
	for _, segment := range slices.Backward(p) {
		if segment.Kind == ByName {
			return segment.Name.Text
		}
	}
	return ""
}

// HasOnlyNames reports whether every segment is a name.
func (p Path) HasOnlyNames() bool {
	for i := range p {
		if p[i].Kind != ByName {
			return false
		}
	}
	return true
}

func (s Segment) isWildcard() bool { return s.Kind == AnyMember || s.Kind == AnyDepth }

// matchesNonArray reports whether the segment treats a non-array value as an array of one element.
func (s Segment) matchesNonArray() bool {
	return s.Kind == AnyElement || s.Kind == ByIndex && (s.Index == 0 || s.Index == -1)
}

// Equal reports whether two segments select the same values. It ignores Quoted.
func (s Segment) Equal(other Segment) bool {
	return s.Kind == other.Kind && s.Index == other.Index && s.Name.Text == other.Name.Text
}
