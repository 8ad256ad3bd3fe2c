// Package peers starts MirrorMaker 2, Kafka Streams and Flume, tuned for throughput and with the relay's guarantees.
package peers

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/bench/job"
	"github.com/kafkarelay/kafka-relay/bench/masking"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

var (
	//go:embed mirrormaker.xml
	mirrorMakerPOM string
	//go:embed streams.xml
	streamsPOM string
	//go:embed flume.xml
	flumePOM string
	//go:embed Streams.java
	streamsSource []byte
)

// SelectCheapestCompression returns the output codec with which the peers take the least CPU. On loopback, small
// records take them 5 to 15% less without compression than with lz4 or snappy. At 10 KB, snappy takes a third less.
func SelectCheapestCompression(valueSize int) string {
	if valueSize >= 10_000 {
		return "snappy"
	}
	return "none"
}

// Launcher starts each of the programs.
type Launcher struct {
	// JDK is the Java version that they run on.
	JDK string

	java, directory                         string
	mirrorMakerJars, streamsJars, flumeJars string
}

// NewLauncher fetches the peers through Maven, and compiles the Streams program into directory.
func NewLauncher(ctx context.Context, directory string) (_ *Launcher, err error) {
	l := &Launcher{directory: directory}
	var binDirectory string
	binDirectory, l.JDK = findNewestJDK()
	l.java = filepath.Join(binDirectory, "java")
	if l.mirrorMakerJars, err = kafkatest.FetchJars(ctx, mirrorMakerPOM); err != nil {
		return nil, err
	}
	if l.streamsJars, err = kafkatest.FetchJars(ctx, streamsPOM); err != nil {
		return nil, err
	}
	if l.flumeJars, err = kafkatest.FetchJars(ctx, flumePOM); err != nil {
		return nil, err
	}
	if err := l.generateProtobufClasses(ctx); err != nil {
		return nil, err
	}
	source := filepath.Join(directory, "Streams.java")
	if err := os.WriteFile(source, streamsSource, 0o600); err != nil {
		return nil, err
	}
	javac := exec.CommandContext(ctx, filepath.Join(binDirectory, "javac"),
		"-cp", l.streamsJars+"/*", "-sourcepath", directory, "-d", directory, source)
	if output, err := javac.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("compile the Streams program: %w\n%s", err, output)
	}
	return l, nil
}

// generateProtobufClasses writes the Java sources for masking.ProtobufSchema to l.directory.
func (l *Launcher) generateProtobufClasses(ctx context.Context) error {
	compilers, _ := filepath.Glob(filepath.Join(l.streamsJars, "protoc-*.exe"))
	if len(compilers) != 1 {
		return fmt.Errorf("%s has %d protoc executables, not 1", l.streamsJars, len(compilers))
	}
	if err := os.Chmod(compilers[0], 0o700); err != nil { //nolint:gosec // Maven does not set the execute permission
		return err
	}
	source := filepath.Join(l.directory, "event.proto")
	if err := os.WriteFile(source, []byte(masking.ProtobufSchema), 0o600); err != nil {
		return err
	}
	protoc := exec.CommandContext(ctx, compilers[0], "--proto_path="+l.directory, "--java_out="+l.directory, source)
	if output, err := protoc.CombinedOutput(); err != nil {
		return fmt.Errorf("generate the Protobuf classes: %w\n%s", err, output)
	}
	return nil
}

// findNewestJDK searches /usr/lib/jvm. If it finds no JDK, binDirectory is empty, so that PATH is used.
func findNewestJDK() (binDirectory, version string) {
	compilers, _ := filepath.Glob("/usr/lib/jvm/*/bin/javac")
	version = "from the PATH"
	maxMajor := 0
	for _, compiler := range compilers {
		release, _ := os.ReadFile(filepath.Join(compiler, "../../release"))
		_, rest, _ := strings.Cut(string(release), `JAVA_VERSION="`)
		var major int
		if _, err := fmt.Sscanf(rest, "%d", &major); err == nil && major > maxMajor {
			maxMajor = major
			binDirectory = filepath.Dir(compiler)
			version = fmt.Sprint(major)
		}
	}
	return binDirectory, version
}

// listClientProperties returns the client properties of a peer that consumes, under the prefixes that it requires.
func (l *Launcher) listClientProperties(j job.Job, consumerPrefix, producerPrefix string) []string {
	return append([]string{
		consumerPrefix + "max.poll.records=5000",
		consumerPrefix + "receive.buffer.bytes=1048576",
		consumerPrefix + "isolation.level=read_committed",
		consumerPrefix + "auto.offset.reset=earliest",
	}, listProducerProperties(j, producerPrefix)...)
}

func listProducerProperties(j job.Job, producerPrefix string) []string {
	return []string{
		producerPrefix + "acks=all",
		producerPrefix + "enable.idempotence=true",
		producerPrefix + "max.in.flight.requests.per.connection=5",
		producerPrefix + "compression.type=" + cmp.Or(j.Compression, j.PeerCompression),
		producerPrefix + "batch.size=524288",
		producerPrefix + "buffer.memory=268435456", // two batches for each of 200 partitions
		producerPrefix + "linger.ms=10",
		producerPrefix + "send.buffer.bytes=1048576",
	}
}

// startJava runs mainClass with flags, followed by the path of a file that has properties.
func (l *Launcher) startJava(
	classPath, mainClass string, properties []string, flags ...string,
) (*kafkatest.Process, error) {
	path := filepath.Join(l.directory, mainClass+".properties")
	if err := os.WriteFile(path, []byte(strings.Join(properties, "\n")), 0o600); err != nil {
		return nil, err
	}
	// JIT compiler threads must not exit, so that their CPU time can be subtracted.
	arguments := []string{
		"-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms1g", "-Xmx2g",
		"-XX:-UseDynamicNumberOfCompilerThreads", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", classPath, mainClass,
	}
	return kafkatest.StartProcess(nil, l.java, slices.Concat(arguments, flags, []string{path})...)
}

// StartStreams starts Streams.java.
func (l *Launcher) StartStreams(j job.Job) (*kafkatest.Process, error) {
	properties := append(l.listClientProperties(j, "consumer.", "producer."),
		"application.id="+j.DestinationTopic, "bootstrap.servers="+j.Source, "state.dir="+l.directory,
		"buffered.records.per.partition=20000", // below max.poll.records, Streams keeps pausing partitions
		"job.from="+j.SourceTopic, "job.to="+j.DestinationTopic, "job.destination="+j.Destination,
		"job.transform="+string(j.Transform), "job.format="+string(j.Format),
		"job.secret="+masking.Secret, "job.registry="+j.RegistryURL,
	)
	return l.startJava(l.streamsJars+"/*:"+l.directory, "Streams", properties)
}
