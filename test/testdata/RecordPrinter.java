import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/**
 * Reads partition 0 of each topic with Apache's Java consumer, which verifies checksums, and writes one line per
 * record. The arguments are brokers, the output file and the topics.
 */
public final class RecordPrinter {
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> settings = Map.of(
                "bootstrap.servers", arguments[0], "auto.offset.reset", "earliest", "fetch.max.wait.ms", 10);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
                var output = Files.newBufferedWriter(Path.of(arguments[1]))) {
            for (var topic : List.of(arguments).subList(2, arguments.length)) {
                var partition = new TopicPartition(topic, 0);
                consumer.assign(List.of(partition));
                long endOffset = consumer.endOffsets(List.of(partition)).get(partition);
                while (consumer.position(partition) < endOffset) {
                    for (var record : consumer.poll(Duration.ofMillis(100))) {
                        output.write(topic + " " + record.timestamp());
                        output.write(" " + formatBytes(record.key()) + " " + formatBytes(record.value()));
                        for (var header : record.headers()) {
                            output.write(" " + header.key() + "=" + formatBytes(header.value()));
                        }
                        output.write("\n");
                    }
                }
            }
        }
    }

    private static String formatBytes(byte[] data) {
        return data == null ? "null" : HexFormat.of().formatHex(data);
    }
}
