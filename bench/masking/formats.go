package masking

import (
	"bytes"
	"context"
	_ "embed"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/avro"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// The schemas of an event, both before and after masking.
var (
	//go:embed event.avsc
	AvroSchema string
	//go:embed event.proto
	ProtobufSchema string
	//go:embed event.schema.json
	JSONSchema string
)

// binarySteps omits the rename, because the Avro and Protobuf schemas have no field for the new name.
const binarySteps = `
- filter: 'value.level != "debug"'
  tombstones: pass
- hash: {fields: [user.email, 'user.phone?'], secret: ` + Secret + `}
- remove: [user.ip, 'cards[*].number']
- set: {field: dc, value: eu}
`

// SelectSteps returns the masking job for values in format, which is empty for plain JSON.
func SelectSteps(format schema.Format) string {
	switch format {
	case schema.Avro, schema.Protobuf:
		return "- decode" + binarySteps + "- encode\n"
	case schema.JSON:
		return "- decode" + Steps + "- encode\n"
	default:
		return Steps
	}
}

// SelectSchema returns the schema of an event in format.
func SelectSchema(format schema.Format) string {
	return map[schema.Format]string{
		schema.Avro: AvroSchema, schema.Protobuf: ProtobufSchema, schema.JSON: JSONSchema,
	}[format]
}

// Encoder converts a JSON event, masked or not, to a record value.
type Encoder func(event []byte) ([]byte, error)

// NewEncoder returns an Encoder for the Schema Registry wire format, or for plain JSON if format is empty.
// It uses each format's library, independently of the relay's codecs.
func NewEncoder(ctx context.Context, format schema.Format, schemaID uint32) (Encoder, error) {
	switch format {
	case schema.Avro:
		return newAvroEncoder(schemaID), nil
	case schema.Protobuf:
		return newProtobufEncoder(ctx, schemaID)
	case schema.JSON:
		return func(event []byte) ([]byte, error) { return append(schema.AppendID(nil, schemaID), event...), nil }, nil
	default:
		return func(event []byte) ([]byte, error) { return event, nil }, nil
	}
}

func newAvroEncoder(schemaID uint32) Encoder {
	parsed := avro.MustParse(AvroSchema)
	return func(event []byte) ([]byte, error) {
		var decoded map[string]any
		if err := parsed.DecodeJSON(revertRename(event), &decoded); err != nil {
			return nil, err
		}
		return parsed.AppendEncode(schema.AppendID(nil, schemaID), decoded)
	}
}

func newProtobufEncoder(ctx context.Context, schemaID uint32) (Encoder, error) {
	const fileName = "event.proto"
	compiler := protocompile.Compiler{Resolver: &protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{fileName: ProtobufSchema}),
	}}
	files, err := compiler.Compile(ctx, fileName)
	if err != nil {
		return nil, err
	}
	return func(event []byte) ([]byte, error) {
		message := dynamicpb.NewMessage(files[0].Messages().Get(0))
		if err := protojson.Unmarshal(revertRename(event), message); err != nil {
			return nil, err
		}
		prefix := append(schema.AppendID(nil, schemaID), 0) // the message indexes of the file's first message
		return proto.MarshalOptions{Deterministic: true}.MarshalAppend(prefix, message)
	}, nil
}

func revertRename(event []byte) []byte {
	return bytes.Replace(event, []byte(`"ua":`), []byte(`"agent":`), 1)
}
