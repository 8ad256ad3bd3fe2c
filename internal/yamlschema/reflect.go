package yamlschema

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

// Customizer is a type with its own UnmarshalYAML that describes what it accepts. scalar is the schema of a string in
// its position, which has the choices of the field's enum tag.
type Customizer interface {
	CustomizeSchema(scalar *Schema) *Schema
}

// Reflect returns the schema of what [strictyaml.DecodeWithDefaults] decodes over defaults. It reads these field tags:
//
//   - help: the description.
//   - enum: the choices of a string, separated by commas.
//   - default: the default, if it is not the field's value in defaults.
//   - ref: the name of the definition that describes a [yaml.Node].
//
// It omits the strings in defaults, which may be secrets.
func Reflect[Options any](defaults Options) *Schema {
	return reflectValue(reflect.ValueOf(&defaults).Elem(), "", nil)
}

// reflectValue takes an addressable value. ancestors has the enclosing types, to end the recursion of a recursive one.
func reflectValue(value reflect.Value, tag reflect.StructTag, ancestors []reflect.Type) *Schema {
	scalar := NewScalar()
	if tag.Get("enum") != "" {
		scalar = NewEnum(strings.Split(tag.Get("enum"), ",")...)
	}
	switch pointer := value.Addr().Interface().(type) {
	case Customizer:
		return pointer.CustomizeSchema(scalar)
	case *time.Duration:
		return NewDuration()
	case *yaml.Node, yaml.Unmarshaler, encoding.TextUnmarshaler:
		if tag.Get("ref") != "" {
			return NewRef(tag.Get("ref"))
		}
		return new(Schema)
	}
	if slices.Contains(ancestors, value.Type()) {
		return new(Schema)
	}
	ancestors = append(ancestors, value.Type())
	reflectElement := func() *Schema { return reflectValue(reflect.New(value.Type().Elem()).Elem(), tag, ancestors) }
	kind := value.Kind()
	switch {
	case kind == reflect.String:
		return scalar
	case kind == reflect.Bool:
		return NewBoolean()
	case value.CanInt():
		return NewText("", "integer")
	case value.CanUint():
		integer := NewText("", "integer")
		integer.Minimum = new(int64(0))
		return integer
	case value.CanFloat():
		return NewText("", "number")
	case kind == reflect.Pointer:
		return reflectElement()
	case kind == reflect.Slice, kind == reflect.Array:
		return NewArray(reflectElement())
	case kind == reflect.Map:
		return NewMap(reflectElement())
	case kind == reflect.Struct:
		return reflectStruct(value, ancestors)
	}
	return new(Schema)
}

func reflectStruct(value reflect.Value, ancestors []reflect.Type) *Schema {
	object := NewObject()
	for name, field := range strictyaml.ListFields(value) {
		if !field.Value.CanSet() { // it is inlined from an unexported field, so it cannot be decoded
			continue
		}
		property := reflectValue(field.Value, field.Tag, ancestors).WithDescription(field.Tag.Get("help"))
		isPrintable := field.Value.CanInt() || field.Value.CanUint() || field.Value.CanFloat() ||
			field.Value.Kind() == reflect.Bool
		if field.Tag.Get("default") != "" {
			property.SetDefault(field.Tag.Get("default"))
		} else if isPrintable && !field.Value.IsZero() {
			property.SetDefault(fmt.Sprint(field.Value))
		}
		object.Properties[name] = property
	}
	return object
}
