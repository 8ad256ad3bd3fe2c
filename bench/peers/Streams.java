import bench.Event;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.google.protobuf.CodedOutputStream;
import java.io.ByteArrayOutputStream;
import java.io.FileReader;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.Set;
import javax.crypto.Mac;
import javax.crypto.spec.SecretKeySpec;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.BinaryEncoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.avro.io.EncoderFactory;
import org.apache.avro.util.Utf8;
import org.apache.kafka.clients.producer.Producer;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.ValueMapper;
import org.apache.kafka.streams.processor.internals.DefaultKafkaClientSupplier;

/** Copies or transforms one topic on one stream thread. Its only argument is a properties file. */
public final class Streams {
    /** The magic byte, the schema ID, and the message indexes of a file's first message. */
    private static final int PROTOBUF_PREFIX_LENGTH = 6;
    private static final Set<String> KEPT_FIELDS = Set.of("id", "type", "time", "user", "ua", "page", "total", "dc");
    private static final Set<String> KEPT_USER_FIELDS = Set.of("id", "country");

    private final ObjectMapper objectMapper = new ObjectMapper();
    private final Mac mac = Mac.getInstance("HmacSHA256");
    private final String registryUrl;

    private record Codec(GenericDatumReader<GenericRecord> reader, GenericDatumWriter<GenericRecord> writer) {}

    private final Map<Integer, Codec> codecs = new HashMap<>();
    private final ByteArrayOutputStream output = new ByteArrayOutputStream();
    private BinaryDecoder decoder;
    private BinaryEncoder encoder;

    private Streams(String secret, String registryUrl) throws Exception {
        this.registryUrl = registryUrl;
        mac.init(new SecretKeySpec(secret.getBytes(StandardCharsets.UTF_8), "HmacSHA256"));
    }

    public static void main(String[] arguments) throws Exception {
        Properties properties = new Properties();
        properties.load(new FileReader(arguments[0]));

        StreamsBuilder builder = new StreamsBuilder();
        KStream<byte[], byte[]> records =
                builder.stream(properties.getProperty("job.from"), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()));
        Streams program = new Streams(properties.getProperty("job.secret"), properties.getProperty("job.registry"));
        String transform = properties.getProperty("job.transform");
        records = switch (transform) {
            case "" -> records;
            case "mask" -> records
                    .mapValues(program.selectMasker(properties.getProperty("job.format")))
                    .filter((key, value) -> value != null);
            case "filter" -> records.filter((key, value) -> program.matchesFilter(value));
            case "reshape" -> records.mapValues(program::reshapeJson);
            default -> throw new IllegalArgumentException("unknown job.transform " + transform);
        };
        records.to(properties.getProperty("job.to"), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));

        // Kafka Streams supports only one cluster, so override bootstrap.servers for its producer.
        new KafkaStreams(builder.build(), properties, new DefaultKafkaClientSupplier() {
            @Override
            public Producer<byte[], byte[]> getProducer(Map<String, Object> config) {
                Map<String, Object> redirected = new HashMap<>(config);
                redirected.put("bootstrap.servers", properties.getProperty("job.destination"));
                return super.getProducer(redirected);
            }
        }).start();
    }

    private ValueMapper<byte[], byte[]> selectMasker(String format) {
        return switch (format) {
            case "" -> this::maskJson;
            case "AVRO" -> this::maskAvro;
            case "PROTOBUF" -> this::maskProtobuf;
            default -> throw new IllegalArgumentException("unsupported job.format " + format);
        };
    }

    /** Only parses the value. A record that matches is written with its original bytes. */
    private boolean matchesFilter(byte[] value) {
        try {
            JsonNode event = objectMapper.readTree(value);
            return !"debug".equals(event.path("level").textValue()) && event.path("total").doubleValue() > 100;
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    private byte[] reshapeJson(byte[] value) {
        try {
            ObjectNode event = (ObjectNode) objectMapper.readTree(value);
            event.set("ua", event.get("agent"));
            event.put("dc", "eu");
            ((ObjectNode) event.get("user")).retain(KEPT_USER_FIELDS);
            return objectMapper.writeValueAsBytes(event.retain(KEPT_FIELDS));
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    /** Returns the masked JSON value, or null if the event is filtered out. */
    private byte[] maskJson(byte[] value) {
        try {
            ObjectNode event = (ObjectNode) objectMapper.readTree(value);
            if ("debug".equals(event.path("level").textValue())) {
                return null;
            }
            ObjectNode user = (ObjectNode) event.get("user");
            hashField(user, "email");
            if (user.has("phone")) {
                hashField(user, "phone");
            }
            user.remove("ip");
            for (JsonNode card : event.path("cards")) {
                ((ObjectNode) card).remove("number");
            }
            event.set("ua", event.remove("agent"));
            event.put("dc", "eu");
            return objectMapper.writeValueAsBytes(event);
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    /** Masks an Avro GenericRecord, as with Confluent's serdes, but uses the fast reader and reuses buffers. */
    private byte[] maskAvro(byte[] value) {
        try {
            Codec codec = codecs.computeIfAbsent(ByteBuffer.wrap(value).getInt(1), this::fetchCodec);
            decoder = DecoderFactory.get().binaryDecoder(value, 5, value.length - 5, decoder);
            GenericRecord event = codec.reader().read(null, decoder);
            if ("debug".equals(event.get("level").toString())) {
                return null;
            }
            GenericRecord user = (GenericRecord) event.get("user");
            hashField(user, "email");
            hashField(user, "phone");
            user.put("ip", null);
            for (Object card : (List<?>) event.get("cards")) {
                ((GenericRecord) card).put("number", null);
            }
            event.put("dc", "eu");
            output.reset();
            output.write(value, 0, 5);
            encoder = EncoderFactory.get().binaryEncoder(output, encoder);
            codec.writer().write(event, encoder);
            encoder.flush();
            return output.toByteArray();
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    /** Masks with generated classes. It parses straight into a builder, and serializes straight into the result. */
    private byte[] maskProtobuf(byte[] value) {
        try {
            int payloadLength = value.length - PROTOBUF_PREFIX_LENGTH;
            Event.Builder event = Event.newBuilder().mergeFrom(value, PROTOBUF_PREFIX_LENGTH, payloadLength);
            if (event.getLevel() == Event.Level.debug) {
                return null;
            }
            Event.User.Builder user = event.getUserBuilder();
            user.setEmail(hashText(user.getEmail()));
            if (user.hasPhone()) {
                user.setPhone(hashText(user.getPhone()));
            }
            user.clearIp();
            for (int i = 0; i < event.getCardsCount(); i++) {
                event.getCardsBuilder(i).clearNumber();
            }
            Event masked = event.setDc("eu").build();
            byte[] result = new byte[PROTOBUF_PREFIX_LENGTH + masked.getSerializedSize()];
            System.arraycopy(value, 0, result, 0, PROTOBUF_PREFIX_LENGTH);
            masked.writeTo(CodedOutputStream.newInstance(result, PROTOBUF_PREFIX_LENGTH, masked.getSerializedSize()));
            return result;
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    private Codec fetchCodec(int id) {
        try (var response = URI.create(registryUrl + "/schemas/ids/" + id).toURL().openStream()) {
            Schema schema = new Schema.Parser().parse(objectMapper.readTree(response).get("schema").textValue());
            GenericData model = new GenericData().setFastReaderEnabled(true);
            return new Codec(new GenericDatumReader<>(schema, schema, model), new GenericDatumWriter<>(schema, model));
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
    }

    private void hashField(GenericRecord parent, String name) {
        if (parent.get(name) instanceof Utf8 text) {
            mac.update(text.getBytes(), 0, text.getByteLength());
            parent.put(name, HexFormat.of().formatHex(mac.doFinal()));
        }
    }

    private void hashField(ObjectNode parent, String name) {
        parent.put(name, hashText(parent.get(name).textValue()));
    }

    private String hashText(String text) {
        return HexFormat.of().formatHex(mac.doFinal(text.getBytes(StandardCharsets.UTF_8)));
    }
}
