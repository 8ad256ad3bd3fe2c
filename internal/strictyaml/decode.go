package strictyaml

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// Entries yields the keys and values of a mapping.
func Entries(mapping *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// NormalizeKey returns the text of a mapping key, trimmed and in lower case.
func NormalizeKey(key *yaml.Node) string { return strings.ToLower(strings.TrimSpace(key.Value)) }

// DecodeWithDefaults returns defaults, overridden by the values in node. Keys match struct fields by yaml tag or by
// name, ignoring case. A key that matches no field is an error.
func DecodeWithDefaults[T any](defaults T, node *yaml.Node) (T, error) {
	err := decodeNode(node, reflect.ValueOf(&defaults).Elem())
	return defaults, err
}

// DecodeAndValidate calls DecodeWithDefaults and then, if *T has one, its Validate() error method.
func DecodeAndValidate[T any](defaults T, node *yaml.Node) (T, error) {
	value, err := DecodeWithDefaults(defaults, node)
	if validator, ok := any(&value).(interface{ Validate() error }); ok && err == nil {
		err = validator.Validate()
	}
	return value, err
}

// decodeNode decodes node into target. It replaces maps, slices and pointers instead of writing through them,
// because they alias the shared defaults.
func decodeNode(node *yaml.Node, target reflect.Value) error {
	if raw, ok := reflect.TypeAssert[*yaml.Node](target.Addr()); ok && node != nil {
		*raw = *node
		return nil
	}
	if IsNull(node) {
		return nil
	}
	if unmarshaler, ok := reflect.TypeAssert[yaml.Unmarshaler](target.Addr()); ok {
		return unmarshaler.UnmarshalYAML(node)
	}
	kind := target.Kind()
	switch {
	case kind == reflect.Struct && node.Kind == yaml.MappingNode:
		return decodeStruct(node, target)
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		target.Set(reflect.MakeSlice(target.Type(), len(node.Content), len(node.Content)))
		for i, item := range node.Content {
			if err := decodeNode(item, target.Index(i)); err != nil {
				return fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return nil
	case kind == reflect.Pointer:
		pointer := reflect.New(target.Type().Elem())
		if !target.IsNil() {
			pointer.Elem().Set(target.Elem())
		}
		target.Set(pointer)
		return decodeNode(node, pointer.Elem())
	case kind == reflect.Map:
		target.SetZero()
	}
	truncates := node.ShortTag() == "!!float" && (target.CanInt() || target.CanUint())
	if truncates || node.Decode(target.Addr().Interface()) != nil {
		return errors.New("must be " + describeType(target))
	}
	return nil
}

func decodeStruct(node *yaml.Node, target reflect.Value) error {
	fields := ListFields(target)
	seen := make(map[string]bool)
	var messages []string
	for key, value := range Entries(node) {
		name := NormalizeKey(key)
		field, known := fields[name]
		switch {
		case len(fields) == 0:
			return errors.New("takes no options")
		case !known && IsNull(value): // omit key, which may be the second half of a secret that contains a comma
			messages = append(messages,
				"has an option without a value; put a space after each colon, and quote values that contain a comma")
		case !known:
			hint := suggest.FormatHint(name, slices.Sorted(maps.Keys(fields)))
			messages = append(messages, fmt.Sprintf("option %q is unknown; %s", key.Value, hint))
		case seen[name]:
			messages = append(messages, name+" is set twice")
		default:
			if err := decodeNode(value, field.Value); err != nil {
				messages = append(messages, name+" "+err.Error())
			}
		}
		seen[name] = true
	}
	if len(messages) > 0 {
		return errors.New(strings.Join(messages, "; "))
	}
	return nil
}

// Field is a decodable field of a struct.
type Field struct {
	Value reflect.Value
	Tag   reflect.StructTag
}

// ListFields returns the decodable fields of the struct value, by lower-case key.
func ListFields(value reflect.Value) map[string]Field {
	fields := make(map[string]Field)
	for field, fieldValue := range value.Fields() {
		name, flags, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if flags == "inline" && field.Type.Kind() == reflect.Struct {
			maps.Copy(fields, ListFields(fieldValue))
		} else if field.IsExported() && name != "-" {
			fields[strings.ToLower(cmp.Or(name, field.Name))] = Field{fieldValue, field.Tag}
		}
	}
	return fields
}

// describeType returns the YAML that a value of this type requires, for an error message.
func describeType(value reflect.Value) string {
	kind := value.Kind()
	switch {
	case value.Type() == reflect.TypeFor[time.Duration]():
		return "a duration with a unit, such as 5s"
	case value.CanInt(), value.CanUint():
		return "an integer that fits " + kind.String()
	case value.CanFloat():
		return "a number"
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.String:
		return "a string; quote it if it begins with { or ["
	case kind == reflect.Slice:
		return "a list, such as [a, b]"
	case kind == reflect.Map, kind == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]():
		return "a map of names to values, such as {name: value}"
	default:
		return "a valid " + value.Type().String()
	}
}
