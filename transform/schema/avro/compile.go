// Package avro converts Avro's binary encoding to JSON and back. docs/schemas.md gives the mapping.
//
// Payloads are converted directly between the two encodings, because Avro libraries decode into Go maps and allocate
// for every field. Schemas are compiled here too: registries accept invalid defaults, aliases and logical types,
// which libraries reject although they do not affect the wire format.
package avro

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type kind uint8

const (
	kindNull kind = iota
	kindBoolean
	kindInt
	kindLong
	kindFloat
	kindDouble
	kindString
	kindBytes
	kindFixed
	kindEnum
	kindArray
	kindMap
	kindRecord
	kindUnion
)

// node is a compiled Avro type.
type node struct {
	kind kind
	name string // the full name of a named type, and otherwise the name of kind
	size int    // the encoded size in bytes, if it is constant

	isUUID, isDecimal bool
	precision, scale  int

	symbols       []string
	indexBySymbol map[string]int
	items         *node // of an array or map
	fields        []field
	fieldNames    schema.FieldNames // of fields, followed by typeMember
	branches      []branch
}

type field struct {
	name  string
	label []byte // the JSON that precedes the value
	*node
	// getEncodedDefault returns the binary encoding of defaultValue, or false. It is nil if the field has no default.
	getEncodedDefault func() ([]byte, bool)
	defaultValue      any // in its JSON form, and possibly invalid
}

// compiler builds the nodes of a schema and of its dependencies.
type compiler struct {
	namedTypes    map[string]*node // by full name
	undefined     []*node          // types that are referenced but not yet defined
	redefinitions []*node
	unions        []*node
	compiledTexts map[string]*node // by schema text, because two references can resolve to the same schema
}

// Compile compiles source and its dependencies.
func Compile(source *schema.Schema) (schema.Codec, error) {
	c := compiler{namedTypes: make(map[string]*node), compiledTexts: make(map[string]*node)}
	root, err := c.compileSchema(source)
	if err == nil {
		err = c.linkTypes()
	}
	if err != nil {
		return nil, err
	}
	rootType := &schema.Type{Schema: source, Converter: root, IsText: root.kind == kindString}
	if root.kind == kindRecord {
		rootType.Name = root.name
	}
	if root.kind == kindBytes {
		rootType.Converter = rawBytesConverter{root}
		rootType.IsText = !root.isDecimal
	}
	return schema.SingleTypeCodec{Type: rootType}, nil
}

func (c *compiler) compileSchema(source *schema.Schema) (*node, error) {
	if root, found := c.compiledTexts[source.Text]; found {
		return root, nil
	}
	for _, dependency := range source.Dependencies {
		if _, err := c.compileSchema(dependency); err != nil {
			return nil, err
		}
	}
	declaration, err := parseSchemaText(source.Text)
	if err != nil {
		return nil, err
	}
	c.compiledTexts[source.Text], err = c.compileType(declaration, "")
	return c.compiledTexts[source.Text], err
}

func qualifyName(name, namespace string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// compileType takes a type in its JSON form: a name, a union's array, or an object.
func (c *compiler) compileType(declaration any, namespace string) (*node, error) {
	switch typed := declaration.(type) {
	case string:
		return c.compileObject(attributes{"type": typed}, namespace)
	case []any:
		return c.compileUnion(typed, namespace)
	case attributes:
		return c.compileObject(typed, namespace)
	}
	return nil, errors.New("a type is missing, or is not a name, an array or an object")
}

func (c *compiler) compileObject(object attributes, namespace string) (_ *node, err error) {
	typeName, isName := object["type"].(string)
	if !isName {
		return c.compileType(object["type"], namespace)
	}
	kind, isBuiltin := map[string]kind{
		"null": kindNull, "boolean": kindBoolean, "int": kindInt, "long": kindLong, "float": kindFloat,
		"double": kindDouble, "string": kindString, "bytes": kindBytes, "fixed": kindFixed, "enum": kindEnum,
		"array": kindArray, "map": kindMap, "record": kindRecord, "error": kindRecord,
	}[typeName]
	isNamed := kind == kindFixed || kind == kindEnum || kind == kindRecord
	name, _ := object["name"].(string)
	if !isBuiltin || isNamed && name == "" {
		return c.resolveName(typeName, namespace), nil
	}
	n := &node{name: typeName}
	if isNamed {
		if declared, isPresent := object["namespace"].(string); isPresent {
			namespace = declared
		}
		n = c.defineName(qualifyName(name, namespace))
	}
	n.kind = kind
	switch kind {
	case kindBoolean, kindFloat, kindDouble:
		n.size = map[string]int{"boolean": 1, "float": 4, "double": 8}[typeName]
	case kindFixed:
		n.size, err = parseSize(object)
	case kindEnum:
		err = n.setSymbols(object)
	case kindArray:
		n.items, err = c.compileType(object["items"], namespace)
	case kindMap:
		n.items, err = c.compileType(object["values"], namespace)
	case kindRecord:
		err = c.compileFields(n, object)
	}
	n.setLogicalType(object)
	return n, err
}

// resolveName looks in namespace and then in the null namespace, as Avro's Java library does.
func (c *compiler) resolveName(name, namespace string) *node {
	fullName := qualifyName(name, namespace)
	n := cmp.Or(c.namedTypes[fullName], c.namedTypes[name])
	if n == nil {
		n = &node{name: fullName}
		c.namedTypes[fullName] = n
		c.undefined = append(c.undefined, n)
	}
	return n
}

// defineName returns the node to initialize for a definition of fullName. It reuses the node of a forward reference.
func (c *compiler) defineName(fullName string) *node {
	existing := c.namedTypes[fullName]
	index := slices.Index(c.undefined, existing)
	if index >= 0 {
		c.undefined = slices.Delete(c.undefined, index, index+1)
		return existing
	}
	n := &node{name: fullName}
	if existing == nil {
		c.namedTypes[fullName] = n
	} else {
		c.redefinitions = append(c.redefinitions, n)
	}
	return n
}

func (c *compiler) compileUnion(declarations []any, namespace string) (*node, error) {
	union := &node{kind: kindUnion, name: "union"}
	for _, declaration := range declarations {
		n, err := c.compileType(declaration, namespace)
		switch {
		case err != nil:
			return nil, err
		case n.kind == kindUnion:
			return nil, errors.New("a union directly contains another union")
		case slices.ContainsFunc(union.branches, func(b branch) bool { return b.name == n.name && b.kind == n.kind }):
			return nil, fmt.Errorf("a union has the duplicate branch %s", n.name)
		}
		union.branches = append(union.branches, branch{node: n})
	}
	c.unions = append(c.unions, union)
	return union, nil
}

func (c *compiler) compileFields(record *node, object attributes) (err error) {
	declarations, isArray := object["fields"].([]any)
	if !isArray {
		return fmt.Errorf("record %s has no array of fields", record.name)
	}
	namespace := record.name[:max(strings.LastIndex(record.name, "."), 0)]
	seen := make(map[string]bool)
	for _, declaration := range declarations {
		fieldObject, _ := declaration.(attributes)
		name, _ := fieldObject["name"].(string)
		if name == "" || seen[name] {
			return fmt.Errorf("record %s has an unnamed or duplicate field %q", record.name, name)
		}
		seen[name] = true
		f := field{name: name, label: record.fieldNames.AddField(name)}
		if f.node, err = c.compileType(extractFieldType(fieldObject), namespace); err != nil {
			return err
		}
		if value, isPresent := fieldObject["default"]; isPresent {
			f.defaultValue = value
			f.getEncodedDefault = sync.OnceValues(func() ([]byte, bool) { return encodeDefault(&f) })
		}
		record.fields = append(record.fields, f)
	}
	record.fieldNames.AddField(typeMember)
	return nil
}

// linkTypes validates references and redefinitions, and labels union branches. All named types must be compiled.
func (c *compiler) linkTypes() error {
	if len(c.undefined) > 0 {
		return fmt.Errorf("the type %s is not defined", c.undefined[0].name)
	}
	for _, n := range c.redefinitions {
		if !isSameDefinition(n, c.namedTypes[n.name]) {
			return fmt.Errorf("the type %s has two different definitions", n.name)
		}
	}
	for _, union := range c.unions {
		labelAmbiguousBranches(union.branches)
	}
	return nil
}

// isSameDefinition compares a and b. It compares nested records only by name, since linkTypes checks each separately.
func isSameDefinition(a, b *node) bool {
	isSameType := func(a, b *node) bool {
		return a == b || a.name == b.name && a.kind == b.kind && (a.kind == kindRecord || isSameDefinition(a, b))
	}
	isSameField := func(a, b field) bool { return a.name == b.name && isSameType(a.node, b.node) }
	return a.kind == b.kind && a.size == b.size && a.scale == b.scale && slices.Equal(a.symbols, b.symbols) &&
		isSameType(a.items, b.items) &&
		slices.EqualFunc(a.fields, b.fields, isSameField) &&
		slices.EqualFunc(a.branches, b.branches, func(a, b branch) bool { return isSameType(a.node, b.node) })
}
