package protobuf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// unknownMember is the JSON member that holds a message's unknown fields, in base64.
const unknownMember = "@unknown"

// message is a compiled message type.
type message struct {
	fields     []field           // sorted by number
	fieldNames schema.FieldNames // of fields, followed by unknownMember
	oneofCount int               // without the synthetic oneofs of proto3's optional fields, which are last
	wellKnown  wellKnownType
	prototype  proto.Message // the generated Go type, if protojson converts this type

	operations        []operation // by tag; see compileOperations
	hasRequiredFields bool
}

type field struct {
	name        string
	label       []byte
	number      protowire.Number
	kind        protoreflect.Kind
	wireType    protowire.Type
	oneofNumber int // the oneof's index plus 1, or 0 outside a oneof

	isRepeated, isPacked, isMap, isRequired bool
	// hasPresence is true if an unset field can be distinguished from one that is set to its default value.
	hasPresence bool

	message *message
	enum    *enum
}

// codec is a node in the tree of the messages that one file declares.
type codec struct {
	*schema.Type // nil for the file itself
	nested       []*codec
}

// enum maps between an enum's numbers and names. A number with aliases decodes to its first name.
type enum struct {
	names   map[int32]string
	numbers map[string]int32
}

// compiler resolves type names and builds the messages that a schema uses.
type compiler struct {
	source   *schema.Schema
	builtins map[string]*file // by path
	messages map[*declaration]*message
}

// Compile compiles source and its dependencies.
func Compile(source *schema.Schema) (schema.Codec, error) {
	root, err := parseSchema(source, "(schema)", make(map[string]*file))
	if err != nil {
		return nil, err
	}
	c := compiler{source, make(map[string]*file), make(map[*declaration]*message)}
	nested, err := c.compileCodecs(root.topLevel, nil)
	if err != nil {
		return nil, err
	}
	return &codec{nested: nested}, nil
}

// compileCodecs assigns message indexes as Confluent's Java serializer does, skipping the implicit entries of maps.
func (c compiler) compileCodecs(declarations []*declaration, parentPath []int64) (codecs []*codec, _ error) {
	for _, declared := range declarations {
		if declared.isImplicit {
			continue
		}
		path := append(slices.Clone(parentPath), int64(len(codecs)))
		index := binary.AppendVarint(nil, int64(len(path)))
		for _, position := range path {
			index = binary.AppendVarint(index, position)
		}
		if slices.Equal(path, []int64{0}) {
			index = []byte{0} // the wire format's abbreviation for the first message
		}
		converter, err := c.compileMessage(declared)
		if err != nil {
			return nil, err
		}
		nested, err := c.compileCodecs(declared.nested, path)
		if err != nil {
			return nil, err
		}
		messageType := &schema.Type{
			Schema:         c.source,
			Name:           string(declared.name),
			MessageIndexes: index,
			Converter:      converter,
		}
		codecs = append(codecs, &codec{messageType, nested})
	}
	return codecs, nil
}

func (c compiler) compileMessage(declared *declaration) (*message, error) {
	m := c.messages[declared]
	if m != nil {
		return m, nil
	}
	m = new(message)
	m.wellKnown, m.prototype = classifyMessage(declared.name)
	c.messages[declared] = m
	fields := slices.Clone(declared.message.GetField())
	slices.SortFunc(fields, func(a, b *descriptorpb.FieldDescriptorProto) int {
		return cmp.Compare(a.GetNumber(), b.GetNumber())
	})
	seen := make(map[string]bool)
	for i, descriptor := range fields {
		if seen[descriptor.GetName()] || i > 0 && descriptor.GetNumber() == fields[i-1].GetNumber() {
			return nil, fmt.Errorf("field %s.%s has a duplicate name or number", declared.name, descriptor.GetName())
		}
		seen[descriptor.GetName()] = true
		f, err := c.compileField(declared, descriptor)
		if err != nil {
			return nil, fmt.Errorf("field %s.%s: %w", declared.name, descriptor.GetName(), err)
		}
		f.label = m.fieldNames.AddField(f.name, cmp.Or(descriptor.GetJsonName(), f.name))
		m.fields = append(m.fields, f)
		m.oneofCount = max(m.oneofCount, f.oneofNumber)
	}
	m.fieldNames.AddField(unknownMember)
	m.compileOperations()
	return m, nil
}

func (c compiler) compileField(
	parent *declaration, descriptor *descriptorpb.FieldDescriptorProto,
) (f field, err error) {
	features := parent.file.resolveFeatures(descriptor)
	f = field{
		name:       descriptor.GetName(),
		number:     protowire.Number(descriptor.GetNumber()),
		kind:       protoreflect.Kind(descriptor.GetType()),
		isRepeated: descriptor.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REPEATED,
		isRequired: descriptor.GetLabel() == descriptorpb.FieldDescriptorProto_LABEL_REQUIRED ||
			features.GetFieldPresence() == descriptorpb.FeatureSet_LEGACY_REQUIRED,
	}
	if descriptor.OneofIndex != nil && !descriptor.GetProto3Optional() {
		f.oneofNumber = int(descriptor.GetOneofIndex()) + 1
	}
	if !f.number.IsValid() || f.oneofNumber < 0 || f.oneofNumber > len(parent.message.GetOneofDecl()) {
		return f, errors.New("its field number or oneof index is out of range")
	}
	if descriptor.TypeName != nil || f.kind == protoreflect.MessageKind || f.kind == protoreflect.GroupKind ||
		f.kind == protoreflect.EnumKind {
		target, err := c.resolveTypeName(parent, descriptor.GetTypeName())
		if err != nil {
			return f, err
		}
		isDelimited := features.GetMessageEncoding() == descriptorpb.FeatureSet_DELIMITED &&
			!target.isMapEntry() && !parent.isMapEntry()
		switch {
		case target.enum != nil:
			f.kind = protoreflect.EnumKind
			f.enum = target.enum
		case isDelimited, f.kind == protoreflect.GroupKind:
			f.kind = protoreflect.GroupKind
		default:
			f.kind = protoreflect.MessageKind
			f.isMap = f.isRepeated && target.isMapEntry()
		}
		if target.enum == nil {
			if f.message, err = c.compileMessage(target); err != nil {
				return f, err
			}
		}
	}
	f.wireType = getWireType(f.kind)
	f.isPacked = f.isRepeated && f.wireType != protowire.BytesType && f.wireType != protowire.StartGroupType &&
		features.GetRepeatedFieldEncoding() == descriptorpb.FeatureSet_PACKED
	f.hasPresence = !f.isRepeated && (f.message != nil || descriptor.OneofIndex != nil ||
		features.GetFieldPresence() != descriptorpb.FeatureSet_IMPLICIT)
	return f, nil
}

// resolveTypeName searches from the innermost scope outwards, in parent's file, its imports and the built-in types.
func (c compiler) resolveTypeName(parent *declaration, typeName string) (*declaration, error) {
	relativeName, isAbsolute := strings.CutPrefix(typeName, ".")
	scope := parent.name
	if isAbsolute {
		scope = ""
	}
	for ; ; scope = scope.Parent() {
		name := scope.Append(protoreflect.Name(relativeName))
		found := cmp.Or(parent.file.findType(name), c.findBuiltin(name))
		if found != nil {
			return found, nil
		}
		if scope == "" {
			break
		}
	}
	missing := parent.file.missingImports
	if len(missing) > 0 {
		return nil, fmt.Errorf("the type %s is not defined, and the import %s is not among the schema's references",
			typeName, strings.Join(missing, " or "))
	}
	return nil, fmt.Errorf("the type %s is not defined", typeName)
}

func getWireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	}
	return protowire.VarintType
}

func (c *codec) ResolveType(data []byte) (*schema.Type, []byte, error) {
	depth, size := binary.Varint(data)
	if depth == 0 && size > 0 && len(c.nested) > 0 {
		return c.nested[0].Type, data[size:], nil
	}
	for found := c; depth > 0 && size > 0; depth-- {
		var index int64
		data = data[size:]
		index, size = binary.Varint(data)
		if size <= 0 || index < 0 || index >= int64(len(found.nested)) {
			break
		}
		found = found.nested[index]
		if depth == 1 {
			return found.Type, data[size:], nil
		}
	}
	return nil, nil, schema.Mismatchf("has message indexes that match no message of the schema")
}

func (c *codec) FindType(name string) (*schema.Type, error) {
	if len(c.nested) == 0 {
		return nil, errors.New("the schema declares no message")
	}
	if name == "" {
		return c.nested[0].Type, nil
	}
	var names []string
	var matches []*schema.Type
	for queue := slices.Clone(c.nested); len(queue) > 0; queue = append(queue[1:], queue[0].nested...) {
		names = append(names, queue[0].Name)
		if queue[0].Name == name {
			return queue[0].Type, nil
		}
		if strings.HasSuffix(queue[0].Name, "."+name) {
			matches = append(matches, queue[0].Type)
		}
	}
	if len(matches) != 1 {
		const maxListedNames = 20
		return nil, fmt.Errorf("the name %s does not match exactly one of the messages %s",
			name, strings.Join(names[:min(len(names), maxListedNames)], ", "))
	}
	return matches[0], nil
}
