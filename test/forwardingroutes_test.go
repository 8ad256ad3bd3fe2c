package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func TestRoutesOnTheTopicForwardToTwoClusters(t *testing.T) {
	f := newFixture(t, "franz")
	fannedOut := f.cloneForSourceTopic("fanned-out").createBatchSource(nil)
	// These share a destination partition. A broker writes only one of two entries for a partition in a request.
	first := f.cloneForSourceTopic("first").createBatchSource(nil)
	second := f.cloneForSourceTopic("second").createBatchSource(nil)
	second.stream.RandomPadding += 8 // so that their payloads differ
	sources := []*batchSource{fannedOut, first, second}
	// With routes on the topic, a destination topic is resolved for its first record. Forwarding begins after that.
	for _, source := range sources {
		source.produceBatch(source.generateRecords(smallBatchRecords))
	}
	proxy := f.useProxy("source")
	f.useDestinations(
		fmt.Sprintf(`[{to: near, when: 'topic == %[1]q'}, {to: far, when: 'topic == %[1]q'}, `+
			`{to: merged, otherwise: true}]`, fannedOut.topic),
		"{near: {brokers: %q, topic: '{topic}.near'}, far: {brokers: %[2]q}, "+
			"merged: {brokers: %[2]q, topic: %q, partitioning: preserve}}",
		f.source.Address, f.destination.Address, f.topic)
	for _, name := range []string{"near", "far", "merged"} {
		f.settings["destinations."+name+".batch_size"] = unmergedBatchSize
	}
	relay := f.startRelay(nil)
	waitForAll := func() {
		for _, source := range sources {
			source.waitForZeroLag()
		}
	}
	waitForAll()
	proxy.PauseTraffic() // so that the batches of all topics reach the producers together
	for _, source := range sources {
		source.produceBatches(3)
	}
	proxy.ClearFaults()
	waitForAll()

	relay.assertForwardedBatches(fannedOut, f.destination, fannedOut.topic)
	fannedOut.assertExactCopy(fannedOut.newVerifier())
	relay.assertForwardedBatches(fannedOut, f.source, fannedOut.topic+".near")
	near := fannedOut.cloneFixture(".near", f.client)
	near.useCluster("destination", f.source)
	near.assertExactCopy(fannedOut.newVerifier())
	relay.assertForwardedBatches(first, f.destination, f.topic)
	relay.assertForwardedBatches(second, f.destination, f.topic)
	f.assertArrived(f.topic, first.recordCount+second.recordCount)
}

func TestJavaConsumerReadsForwardedAndReencodedBatchesOfEachCodec(t *testing.T) {
	f := newFixture(t, "franz")
	var sources []*batchSource
	var routes, destinations, topics, expected []string
	for name, codec := range listCodecs() {
		source := f.cloneForSourceTopic(name).createBatchSource(nil)
		source.codec = kgo.Lz4Compression()
		if name == "lz4" {
			source.codec = kgo.ZstdCompression()
		}
		// above the 32 KiB and 64 KiB of a snappy and an lz4 block
		source.produceBatch(source.generateRecords(10 * batchRecords))
		source.codec = codec
		sources = append(sources, source)
		topics = append(topics, source.topic)
		routes = append(routes, fmt.Sprintf(`{to: as_%s, when: 'topic == %q'}`, name, source.topic))
		destinations = append(destinations,
			fmt.Sprintf("as_%s: {brokers: %q, compression: %[1]s, producers: 1}", name, f.destination.Address))
	}
	f.useDestinations("["+strings.Join(routes, ", ")+"]", "{%s}", strings.Join(destinations, ", "))
	relay := f.startRelay(nil)
	for _, source := range sources {
		source.waitForZeroLag()
		source.produceBatches(2)
	}
	for _, source := range sources {
		source.waitForZeroLag()
		for record := range source.stream.Records(0, source.recordCount) {
			expected = append(expected, formatAsRecordPrinter(source.topic, record))
		}
		relay.assertForwardedCount(source, relay.assertForwardedBatches(source, f.destination, source.topic))
		batches := f.fetchBatches(f.destination, source.topic)
		codec := f.fetchBatches(f.source, source.topic)[1].Codec()
		largest := slices.MaxFunc(batches, func(a, b kafkatest.Batch) int { return int(a.NumRecords - b.NumRecords) })
		if largest.NumRecords <= batchRecords || largest.Codec() != codec {
			f.Errorf("the largest batch of %s has %d records and codec %d, expected a re-encoded one with codec %d",
				source.topic, largest.NumRecords, largest.Codec(), codec)
		}
	}

	jars, err := kafkatest.FetchBrokerJars(f.Context())
	f.requireNoError(err)
	outputFile := f.createTempFile("")
	arguments := []string{
		kafkatest.FastStartupJavaFlag,
		"-cp",
		jars + "/*",
		"testdata/RecordPrinter.java",
		f.destination.Address,
		outputFile,
	}
	process{f.startProgram("java", append(arguments, topics...)...), f}.assertExitCode(0)
	actual := f.readLines(outputFile)
	if !slices.Equal(actual, expected) {
		f.Errorf("the %d records that the Java consumer read differ from the %d expected", len(actual), len(expected))
	}
}

// formatAsRecordPrinter returns the line that testdata/RecordPrinter.java writes for record.
func formatAsRecordPrinter(topic string, record *kgo.Record) string {
	formatBytes := func(data []byte) string {
		if data == nil {
			return "null"
		}
		return fmt.Sprintf("%x", data)
	}
	line := fmt.Sprintf("%s %d %s %s",
		topic, record.Timestamp.UnixMilli(), formatBytes(record.Key), formatBytes(record.Value))
	for _, header := range record.Headers {
		line += " " + header.Key + "=" + formatBytes(header.Value)
	}
	return line
}
