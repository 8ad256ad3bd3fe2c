package schema_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/samples"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

func compileProtobufOrder(t testing.TB) *schema.Type {
	t.Helper()
	return compileType(t, schema.Protobuf, "Order", samples.OrderProto, "money.proto", samples.MoneyProto)
}

func TestProtobufRoundTripIsEqualForGooglesLibrary(t *testing.T) {
	order := compileProtobufOrder(t)
	random := rand.New(rand.NewPCG(2, 9))
	descriptor, err := samples.CompileOrderDescriptor(t.Context())
	kafkatest.RequireNoError(t, err)
	for iteration := range 1500 {
		var payload []byte
		for range 1 + iteration%3 { // concatenated messages are merged
			payload, err = proto.MarshalOptions{}.MarshalAppend(payload, samples.RandomMessage(descriptor, random))
			kafkatest.RequireNoError(t, err)
		}
		text, err := decodePayload(order, payload, schema.FailUnknown)
		kafkatest.RequireNoError(t, err)
		reencoded, err := encodeJSON(order, text)
		kafkatest.RequireNoError(t, err)
		actual := dynamicpb.NewMessage(descriptor)
		expected := dynamicpb.NewMessage(descriptor)
		kafkatest.RequireNoError(t, proto.Unmarshal(reencoded, actual))
		kafkatest.RequireNoError(t, proto.Unmarshal(payload, expected))
		if !proto.Equal(actual, expected) {
			t.Fatalf("%s encoded to %v, expected %v", text, actual, expected)
		}
	}
}

func FuzzProtobuf(f *testing.F) {
	order := compileProtobufOrder(f)
	random := rand.New(rand.NewPCG(3, 9))
	descriptor, err := samples.CompileOrderDescriptor(f.Context())
	kafkatest.RequireNoError(f, err)
	for range 20 {
		payload, _ := proto.Marshal(samples.RandomMessage(descriptor, random))
		f.Add(payload)
	}
	f.Fuzz(func(t *testing.T, payload []byte) { assertStableRoundTrip(t, order, payload) })
}

func TestMessageIndexesExcludeImplicitMapEntries(t *testing.T) {
	order := compileProtobufOrder(t)
	for indexes, expectedName := range map[string]string{
		"\x00":                                "shop.Unused",
		"\x02\x02":                            "shop.Events",
		string(samples.OrderMessageIndexes()): order.Name,
	} {
		found, payload, err := order.Schema.ResolveType(append(schema.AppendID(nil, 1), indexes...))
		kafkatest.RequireNoError(t, err)
		if found.Name != expectedName || len(payload) > 0 || string(found.MessageIndexes) != indexes {
			t.Errorf("indexes %x resolved to %+v with payload %x, expected %s", indexes, found, payload, expectedName)
		}
	}
	for _, invalidIndexes := range []string{"\x02\x04", "\x04\x02", "\x01", ""} {
		_, _, err := order.Schema.ResolveType(append(schema.AppendID(nil, 1), invalidIndexes...))
		assertMismatch(t, err, "", "")
	}
}

func TestProtobufMapping(t *testing.T) {
	const imports = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "google/protobuf/struct.proto"; import "google/type/date.proto"; import "confluent/meta.proto";`
	for _, test := range [][3]string{
		{`int64 big_id = 1; string s = 2; optional int32 o = 3; repeated bool r = 4;`, `{"bigId":"9007199254740993"}`, `{"big_id":9007199254740993,"s":"","o":null,"r":[]}`},
		{`google.protobuf.Struct s = 1;`, `{"s":{"id":[9007199254740993]}}`, `!s|64`},
		{`uint32 a = 1;`, `{"a":-1}`, `!a|32`},
		{`int32 a = 1;`, `{"canary":1}`, `!|field`},
		{`repeated string a = 1;`, `{"a":[null]}`, `!a[*]|null`},
		{`oneof x { int32 a = 1; int32 b = 2; }`, `{"a":0}`, `{"a":0,"b":null}`},
		{`oneof x { int32 a = 1; int32 b = 2; }`, `{"a":0,"b":0}`, `!b|oneof`},
		{`enum E { A = 0; } E e = 1;`, `{"e":"canary"}`, `!e|enum`},
		{`map<int32, string> m = 1;`, `{"m":{"canary":""}}`, `!m.*|int32`},
		{`repeated MEntry m = 1; message MEntry { option map_entry = true; string key = 1; int32 value = 2; }`, `{"m":{"a":1}}`, `{"m":{"a":1}}`},
		{`google.protobuf.Timestamp t = 1;`, `{"t":{"seconds":1,"nanos":5}}`, `{"t":"1970-01-01T00:00:01.000000005Z"}`},
		{`google.protobuf.Timestamp t = 1;`, `{"t":"canary"}`, `!t|google.protobuf.Timestamp`},
		{`google.protobuf.Timestamp t = 1;`, `{"t":"2027-01-02T1:00:00.0000000001Z"}`, `!t|google.protobuf.Timestamp`},
		{`google.protobuf.Timestamp t = 1;`, `{"t":"0001-01-01T00:00:00+01:00"}`, `!t|google.protobuf.Timestamp`},
		{`google.protobuf.Timestamp t = 1;`, `{"t":"2027-01-02T10:00:00.5-01:00"}`, `{"t":"2027-01-02T11:00:00.500Z"}`},
		{`google.protobuf.StringValue w = 1;`, `{"w":""}`, `{"w":""}`},
		{`google.type.Date d = 1 [(confluent.field_meta) = {tags: ["PII"]}];`, `{"d":{"day":2}}`, `{"d":{"year":0,"month":0,"day":2}}`},
		{`int32 a = 1;`, `{"@unknown":"EAE="}`, `{"a":0,"@unknown":"EAE="}`},
		{`int32 a = 2;`, `{"@unknown":"EAE="}`, `!@unknown|number`},
	} {
		assertRoundTrip(t, compileType(t, schema.Protobuf, "", imports+"message M {"+test[0]+"}"), test[1], test[2])
	}
}

func TestTimestampsMatchTheCanonicalJSONMapping(t *testing.T) {
	const source = `syntax = "proto3"; import "google/protobuf/timestamp.proto"; message M { google.protobuf.Timestamp t = 1; }`
	schemaType := compileType(t, schema.Protobuf, "", source)
	random := rand.New(rand.NewPCG(4, 9))
	for range 5000 {
		unit := int32(math.Pow10(random.IntN(10)))
		timestamp := &timestamppb.Timestamp{
			Seconds: random.Int64N(400e9) - 100e9,
			Nanos:   (random.Int32N(12e8) - 1e8) / unit * unit,
		}
		inner, err := proto.Marshal(timestamp)
		kafkatest.RequireNoError(t, err)
		payload := protowire.AppendBytes([]byte{0x0a}, inner)
		expected, err := protojson.Marshal(timestamp)
		if err != nil { // out of range
			expected = fmt.Appendf(nil, `{"seconds":%d,"nanos":%d}`, timestamp.Seconds, timestamp.Nanos)
		}
		text, err := decodePayload(schemaType, payload, schema.FailUnknown)
		kafkatest.RequireNoError(t, err)
		reencoded, err := encodeJSON(schemaType, text)
		kafkatest.RequireNoError(t, err)
		if string(text) != `{"t":`+string(expected)+"}" || !bytes.Equal(reencoded, payload) {
			t.Fatalf("%v decoded to %s and encoded to %x, expected %s and %x",
				timestamp, text, reencoded, expected, payload)
		}
	}
}

func TestUnknownFieldsFailUnlessKeptOrDropped(t *testing.T) {
	const imports = `syntax = "proto3"; import "google/protobuf/struct.proto";`
	const structField = "google.protobuf.Struct s = 1;"
	const nestedPayload = "\x0a\x00\x0a\x04\x0a\x02\x10\x01"
	const structPayload = "\x0a\x0d\x0a\x0b\x0a\x01k\x12\x06\x1a\x01v\x4a\x01Z"
	for _, test := range []struct {
		field, payload            string
		path, number, withDropped string
	}{
		{"int32 a = 1;", "\x10\x01", "", "2", `{"a":0}`},
		{"M inner = 1;", nestedPayload, "inner.inner", "2", `{"inner":{"inner":{"inner":null}}}`},
		{structField, structPayload, "s.fields.value", "9", `{"s":{"k":"v"}}`},
	} {
		schemaType := compileType(t, schema.Protobuf, "", imports+"message M {"+test.field+"}")
		_, err := schemaType.Decode(nil, []byte(test.payload), schema.FailUnknown, schema.MaxJSONBytes)
		assertMismatch(t, err, test.path, test.number)
		text, err := schemaType.Decode(nil, []byte(test.payload), schema.DropUnknown, schema.MaxJSONBytes)
		if err != nil || string(text) != test.withDropped {
			t.Errorf("under DropUnknown, decoded %s, error %v; expected %s", text, err, test.withDropped)
		}
		if test.field == structField { // the JSON of a Struct has no member for unknown fields
			_, err = decodePayload(schemaType, []byte(test.payload), schema.KeepUnknown)
			assertMismatch(t, err, "s", "unknown_fields")
		}
	}
}
