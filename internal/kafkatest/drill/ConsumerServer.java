import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints a loopback port, and runs one of Apache's Java consumers for each connection to it. */
void main() throws IOException {
    try (var server = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"))) {
        IO.println("port " + server.getLocalPort() + ".");
        while (true) {
            var socket = server.accept();
            new Thread(() -> serveConnection(socket)).start();
        }
    }
}

/**
 * Reads three lines: the topics, the round at which to pause each partition, and the consumer's properties. It then
 * writes a line for each record, until it reads "stop" or "abort". Any failure ends the JVM.
 */
void serveConnection(Socket socket) {
    try (socket;
            var input = new BufferedReader(new InputStreamReader(socket.getInputStream()));
            var output = new PrintWriter(socket.getOutputStream())) {
        var topics = List.of(input.readLine().split(" "));
        var endRound = Long.parseLong(input.readLine());
        var properties = new Properties();
        properties.load(new StringReader(input.readLine().replace(' ', '\n')));
        var consumer = new KafkaConsumer<>(properties, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(topics);
        var isCommitted = true;
        var positions = new HashMap<TopicPartition, OffsetAndMetadata>();
        var command = "";
        while (!command.equals("abort") && !(command.equals("stop") && isCommitted)) {
            if (processRecords(consumer, endRound, positions, output) || !isCommitted) {
                isCommitted = commitPositions(consumer, positions);
            }
            if (input.ready()) {
                command = input.readLine();
            }
        }
        consumer.close(CloseOptions.timeout(command.equals("abort") ? Duration.ZERO : Duration.ofSeconds(30)));
    } catch (IOException | RuntimeException exception) {
        exception.printStackTrace();
        System.exit(1);
    }
}

/**
 * Polls once, and returns whether positions has changed. It omits records below positions, which a rebalance
 * delivers again, so that only a move to another cluster causes duplicates.
 */
boolean processRecords(KafkaConsumer<String, String> consumer, long endRound,
        Map<TopicPartition, OffsetAndMetadata> positions, PrintWriter output) {
    var hasChanged = false;
    for (var record : consumer.poll(Duration.ofMillis(100))) {
        var partition = new TopicPartition(record.topic(), record.partition());
        if (Long.parseLong(record.value()) >= endRound) {
            consumer.pause(List.of(partition));
        } else if (!positions.containsKey(partition) || record.offset() >= positions.get(partition).offset()) {
            output.println(record.topic() + " " + record.partition() + " " + record.value());
            positions.put(partition, new OffsetAndMetadata(record.offset() + 1));
            hasChanged = true;
        }
    }
    output.flush();
    return hasChanged;
}

/** Returns whether the commit succeeded. Its timeout bounds the delay of "abort" when the cluster is down. */
boolean commitPositions(KafkaConsumer<String, String> consumer, Map<TopicPartition, OffsetAndMetadata> positions) {
    try {
        consumer.commitSync(positions, Duration.ofSeconds(2));
        return true;
    } catch (KafkaException exception) {
        IO.println("commit failed: " + exception);
        return false;
    }
}
