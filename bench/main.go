// Command bench compares the relay with its Java peers on real Kafka, and exits 1 if a performance target is missed.
// It requires Linux. docs/performance.md has the method and the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/bench/peers"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// benchmark is the state that all measurements share.
type benchmark struct {
	isQuick          bool
	onlyPattern      string
	chartPath        string
	profileDirectory string
	peerCompression  string
	runsPerProgram   int
	outageDuration   time.Duration
	filter           *regexp.Regexp // onlyPattern, compiled

	source, destination *kafkatest.Cluster
	relayPath           string
	peers               *peers.Launcher
	runCount            int
	missedTargets       []error
}

func main() {
	var b benchmark
	flag.BoolVar(&b.isQuick, "quick", false, "run three workloads once each, and shorter scenarios")
	flag.StringVar(&b.onlyPattern, "only", "",
		"run the workload/program and scenario/client names that match this `pattern`")
	flag.StringVar(&b.chartPath, "chart", "", "write the chart of throughput against pool size to this SVG `file`")
	flag.IntVar(&b.runsPerProgram, "runs", 0, "report the median of this `count` of runs (default 3, or 1 with -quick)")
	flag.StringVar(&b.peerCompression, "peer-compression", "",
		"the peers' output `codec`, unless the workload sets one (default their cheapest)")
	flag.StringVar(&b.profileDirectory, "profile", "",
		"write a CPU profile of each run of the relay on a workload to this `directory`")
	flag.DurationVar(&b.outageDuration, "outage", 20*time.Second, "the `duration` of the isolation scenario's outage")
	flag.Parse()
	if b.runsPerProgram <= 0 {
		b.runsPerProgram = 3
		if b.isQuick {
			b.runsPerProgram = 1
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := b.runAll(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "\nbench:", err)
		os.Exit(1)
	}
}

func (b *benchmark) runAll(ctx context.Context) (err error) {
	if runtime.GOOS != "linux" {
		return errors.New("the benchmark requires Linux, because it reads CPU time and memory from /proc")
	}
	if b.filter, err = regexp.Compile(b.onlyPattern); err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "kafka-relay-bench-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(directory) }()
	if err := b.buildPrograms(ctx, directory); err != nil {
		return err
	}
	options := kafkatest.Options{ProxyProtocols: kafkatest.PlaintextProxies(1)}
	if b.source, b.destination, err = kafkatest.StartClusterPair(ctx, options); err != nil {
		return err
	}
	defer b.source.Close()
	defer b.destination.Close()
	fmt.Printf("%d CPUs, %s, peers on JDK %s\n", runtime.NumCPU(), runtime.Version(), b.peers.JDK)

	for _, measure := range []func(context.Context) error{
		b.measureIsolation, // before measureSlowLinks, which keeps the proxies
		b.measureWorkloads, b.measureSlowLinks, b.measureLatency, b.measureWorkers, b.measureMonitoring,
		b.measureRouting, b.measureFiles, b.measureSchemas, b.measureJSONSchema, b.measureVerify, b.measureExactlyOnce,
		b.measureArchive, b.measurePartitions,
		b.measureRejections, b.measureSyncCost, b.measureFailover,
	} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return errors.Join(b.missedTargets...)
}

// checkTarget records a missed target with the formatted message, unless isMet.
func (b *benchmark) checkTarget(isMet bool, format string, arguments ...any) {
	if !isMet {
		b.missedTargets = append(b.missedTargets, fmt.Errorf("target missed: "+format, arguments...))
	}
}

func (b *benchmark) checkMemoryTarget(name string, peakBytes int) {
	b.checkTarget(peakBytes > 0 && peakBytes <= 256<<20, "%s peaks at %d MiB, not within 256", name, peakBytes>>20)
}

func listClients() []string { return []string{"franz", "confluent"} }

// selectClients returns the clients to measure in scenario. -quick skips a scenario that is not isQuick, unless -only
// is also set.
func (b *benchmark) selectClients(scenario string, isQuick bool) []string {
	if b.isQuick && !isQuick && b.onlyPattern == "" {
		return nil
	}
	return slices.DeleteFunc(listClients(), func(client string) bool {
		return !b.filter.MatchString(scenario + "/" + client)
	})
}
