package mirrormaker

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// property is an entry of the file. If key is empty, the entry is absent, and value is its default.
type property struct{ key, value string }

func (p property) isSet() bool { return p.key != "" }

// withDefault returns p, or a property with value if p is absent.
func (p property) withDefault(value string) property {
	if p.isSet() {
		return p
	}
	return property{value: value}
}

// splitList splits the value as Kafka's ConfigDef does, and drops empty items.
func (p property) splitList() (items []string) {
	for item := range strings.SplitSeq(p.value, ",") {
		if strings.TrimSpace(item) != "" {
			items = append(items, strings.TrimSpace(item))
		}
	}
	return items
}

// propertiesFile records what becomes of each entry, so that the others can be reported.
type propertiesFile struct {
	entries      *properties.Properties
	isRead       map[string]bool
	overriddenBy map[string]string // by key, the key that took precedence
	reasons      map[string]string // by key, why an entry that was read is not carried over
}

// parseProperties decodes content as ISO 8859-1, as MirrorMaker does, unless it begins with a byte order mark.
func parseProperties(content []byte) (*propertiesFile, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(charmap.ISO8859_1.NewDecoder()), content)
	if err != nil {
		return nil, err
	}
	// Unlike Java, the library continues no line that ends in CRLF, and rejects a backslash at the end of the file.
	text := strings.ReplaceAll(string(decoded), "\r\n", "\n") + "\n"
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	entries, err := loader.LoadBytes([]byte(text))
	if err != nil {
		// The library's message quotes the text, which may be a secret.
		line := regexp.MustCompile(`\d+`).FindString(err.Error())
		return nil, fmt.Errorf(`line %s is not a Java property; each needs a name, and \u needs four hex digits`, line)
	}
	if entries.Len() == 0 {
		return nil, errors.New("the file has no properties")
	}
	if err := checkNoJoinedSecret(entries); err != nil {
		return nil, err
	}
	return &propertiesFile{
		entries:      entries,
		isRead:       make(map[string]bool),
		overriddenBy: make(map[string]string),
		reasons:      make(map[string]string),
	}, nil
}

// checkNoJoinedSecret detects a stray backslash that makes a secret's line part of a value which may be printed.
func checkNoJoinedSecret(entries *properties.Properties) error {
	secretProperty := regexp.MustCompile(`(ssl|sasl)\.[\w.]*(password|secret|jaas\.config|keystore\.key)\s*=`)
	for _, key := range entries.Keys() {
		value, _ := entries.Get(key)
		if secretProperty.MatchString(value) {
			return fmt.Errorf(`%s includes the next property; remove the \ at the end of its line`, key)
		}
	}
	return nil
}

// peek returns the first of keys that is set, with its value trimmed as by Kafka's ConfigDef.
func (f *propertiesFile) peek(keys ...string) property {
	for _, key := range keys {
		if value, found := f.entries.Get(key); found {
			return property{key, strings.TrimFunc(value, func(character rune) bool { return character <= ' ' })}
		}
	}
	return property{}
}

// find is peek for a property that the caller carries over, or else passes to omit.
func (f *propertiesFile) find(keys ...string) property {
	found := f.peek(keys...)
	if !found.isSet() {
		return found
	}
	f.isRead[found.key] = true
	for _, key := range keys {
		if key != found.key {
			f.overriddenBy[key] = found.key
		}
	}
	return found
}

// omit records why p is not carried over. It does nothing if p is absent.
func (f *propertiesFile) omit(p property, reason string) {
	if p.isSet() {
		f.reasons[p.key] = reason
	}
}
