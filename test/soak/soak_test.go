// Package soak runs three relays on three real brokers through a seeded schedule of faults.
// make test runs a short schedule, and make soak a long one.
package soak

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/history"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

//nolint:gochecknoglobals // go test parses flags before any test runs
var (
	faultCount     = flag.Int("faults", 5, "the number of faults per run")
	minRecordCount = flag.Int("records", 100_000, "the minimum number of records per run")
	seeds          = flag.String(
		"seeds",
		"1",
		"a comma-separated list; each determines the faults, targets and durations of a run",
	)
	stepModes = flag.String(
		"steps",
		"with",
		"a comma-separated list of with and without; without steps, batches are forwarded whole",
	)
	sessionTimeout = flag.Duration(
		"session-timeout",
		6*time.Second,
		"source.session_timeout; most faults last in proportion to it. The consumer protocol needs 6s",
	)
	protocol = flag.String("protocol", "classic", "source.group_protocol")
	clients  = flag.String("clients",
		"confluent,auto", "a comma-separated list; auto leaves the client setting unset")
	guarantees = flag.String("guarantees", "at_least_once", "a comma-separated list; each is a run of its own")
)

const (
	badRecordInterval = 1000 // offsets
	recoveryTimeout   = 3 * time.Minute
)

// soak is one run of a fault schedule.
type soak struct {
	*testing.T
	environment
	inputTopic, outputTopic, deadLetterTopic, group string
	hasSteps                                        bool
	seed                                            uint64
	stream                                          history.Stream
	random                                          *rand.Rand
	relays                                          [relayCount]*kafkatest.Process
	peakMemory                                      int
	forwardedCount                                  int

	feedMutex     sync.Mutex
	producedCount int
	acknowledged  acknowledgementCounter
}

func TestSoak(t *testing.T) {
	if testing.Short() {
		t.Skip("-short was given")
	}
	binary, err := kafkatest.BuildBinary(t.Context(), t.TempDir(), "test/testrelay")
	kafkatest.RequireNoError(t, err)
	for guarantee := range strings.SplitSeq(*guarantees, ",") {
		t.Run(guarantee, func(t *testing.T) {
			for client := range strings.SplitSeq(*clients, ",") {
				t.Run(client, func(t *testing.T) {
					t.Parallel()
					shared := startEnvironment(t, binary, client, guarantee == string(config.ExactlyOnce))
					t.Run("faults", func(t *testing.T) { runSchedules(t, shared) })
					if shared.canForward() && !shared.isExactlyOnce {
						t.Run("replicas", func(t *testing.T) { testReplicas(t, shared) })
					}
				})
			}
		})
	}
}

// runSchedules runs the schedule of each seed in each mode of -steps, one after another.
func runSchedules(t *testing.T, shared environment) {
	for seedText := range strings.SplitSeq(*seeds, ",") {
		seed, err := strconv.ParseUint(seedText, 10, 64)
		kafkatest.RequireNoError(t, err)
		for mode := range strings.SplitSeq(*stepModes, ",") {
			if mode != "with" && mode != "without" {
				t.Fatalf("-steps has %q, expected with or without", mode)
			}
			name := fmt.Sprintf("seed-%d-%s-steps", seed, mode)
			t.Run(name, func(t *testing.T) {
				if mode == "without" && !shared.canForward() {
					t.Skip("this client has the same data path with and without steps")
				}
				s := &soak{
					T:               t,
					environment:     shared,
					inputTopic:      name + ".input",
					outputTopic:     name + ".output",
					deadLetterTopic: name + ".dead",
					group:           name,
					hasSteps:        mode == "with",
					seed:            seed,
					stream:          history.Stream{Partitions: 12, RandomPadding: 64},
					random:          rand.New(rand.NewPCG(seed, 0)),
				}
				s.run()
			})
		}
	}
}

func (s *soak) requireNoError(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *soak) run() {
	defer s.deleteTopics()
	if s.isExactlyOnce {
		// the relay would copy the source's replication factor of 1
		s.requireNoError(s.cluster.CreateTopic(s.Context(), s.outputTopic, s.stream.Partitions, nil))
	}
	s.requireNoError(s.source.CreateTopic(s.Context(), s.inputTopic, s.stream.Partitions, nil))
	for i := range s.relays {
		s.startRelay(i)
	}
	stopSampling := kafkatest.SampleOffsets(s.Context(), 200*time.Millisecond,
		s.group, s.locateTopic(s.inputTopic), s.locateTopic(s.outputTopic), s.locateTopic(s.deadLetterTopic))
	stopFeeding := s.startFeeding()
	s.waitForRecovery()

	began := time.Now()
	counts := s.injectFaults(*faultCount)
	total := 0
	for _, count := range counts {
		total += count
	}
	written := stopFeeding()
	s.waitForRecovery()
	samples := stopSampling()
	for index := range s.relays {
		s.collectStatistics(index)
	}
	s.Logf(
		"%d records, %d forwarded, %d faults %v, seed %d, %s protocol, %s, peak memory %d MiB, %d samples of commits",
		written,
		s.forwardedCount,
		total,
		counts,
		s.seed,
		*protocol,
		time.Since(began).Round(time.Second),
		s.peakMemory>>20,
		len(samples),
	)
	if (s.forwardedCount == 0) != s.hasSteps {
		s.Errorf("%d records were forwarded, expected none with steps and some without", s.forwardedCount)
	}
	s.verifyOutputs(written, samples)
}

// collectStatistics must be called once for each relay process, just before it ends.
func (s *soak) collectStatistics(index int) {
	s.peakMemory = max(s.peakMemory, s.relays[index].PeakMemory())
	var counts kafkatest.ForwardingCounts
	s.waitUntil("the relay serves /stats", func(ctx context.Context) bool {
		var err error
		counts, err = s.relays[index].FetchForwardingCounts(ctx, s.inputTopic)
		return err == nil
	})
	s.forwardedCount += counts.Forwarded
}

// deleteTopics stops the relays, and frees the disk space and the replicas of this run for the next one.
func (s *soak) deleteTopics() {
	for _, relay := range s.relays {
		if relay != nil {
			relay.Kill()
		}
	}
	for _, topic := range []string{s.inputTopic, s.outputTopic, s.deadLetterTopic} {
		_, _ = s.locateTopic(topic).Admin.DeleteTopic(s.Context(), topic) // a failed run may not have created it
	}
}

func (s *soak) locateTopic(topic string) kafkatest.ClusterTopic {
	if topic == s.outputTopic {
		return kafkatest.ClusterTopic{Cluster: s.cluster, Topic: topic}
	}
	return kafkatest.ClusterTopic{Cluster: s.source, Topic: topic}
}

func (s *soak) startRelay(index int) {
	settings := map[string]string{
		"source.brokers":         s.proxies[index].Address,
		"source.topics":          s.inputTopic,
		"source.group":           s.group,
		"source.group_protocol":  *protocol,
		"source.session_timeout": sessionTimeout.String(),
		"source.commit_interval": (*sessionTimeout / 6).String(),
		"destination.brokers":    s.proxies[index].Address,
		"destination.topic":      s.outputTopic,
		"dead_letter.topic":      s.deadLetterTopic,
	}
	if s.hasSteps {
		settings["transforms"] = fmt.Sprintf("[jitter, {fault: {every: %d}}]", badRecordInterval)
	}
	if s.isExactlyOnce {
		maps.Copy(settings, map[string]string{
			"guarantee":             "exactly_once",
			"source.brokers":        s.source.Address,
			"destination.producers": "2",
			"transaction_timeout":   (*sessionTimeout * 5 / 3).String(), // see pauseRelayAtRequest
		})
	}
	s.relays[index] = s.startProcess(s.T, settings)
}

func (s *soak) waitUntil(description string, condition func(context.Context) bool) {
	s.Helper()
	ctx, cancel := context.WithTimeout(s.Context(), recoveryTimeout)
	defer cancel()
	err := polling.Poll(ctx, func() bool {
		for index, relay := range s.relays {
			if relay.Exited() {
				s.Fatalf("relay %d exited unexpectedly", index)
			}
		}
		return condition(ctx)
	})
	if err != nil {
		s.Fatalf("timed out waiting until %s", description)
	}
}

// waitForRecovery waits until every partition's committed offset has reached its current end offset.
func (s *soak) waitForRecovery() {
	s.Helper()
	var ends kafkatest.Offsets
	s.waitUntil("the input topic has end offsets", func(ctx context.Context) bool {
		var err error
		ends, err = s.source.ListEndOffsets(ctx, s.inputTopic)
		return err == nil && ends.Sum() > 0
	})
	s.waitUntil("every partition has caught up", func(ctx context.Context) bool {
		committed, _ := s.source.FetchCommittedOffsets(ctx, s.group, s.inputTopic)
		for partition, end := range ends {
			if committed[partition] < end {
				return false
			}
		}
		return true
	})
}

func (s *soak) verifyOutputs(written int, samples []kafkatest.OffsetSample) {
	s.waitForFullISR()
	if ends, err := s.source.ListEndOffsets(s.Context(), s.inputTopic); err != nil || ends.Sum() != int64(written) {
		s.Fatalf("the input has %d records of %d, so the outputs cannot be verified: %v", ends.Sum(), written, err)
	}
	for index, topic := range []string{s.outputTopic, s.deadLetterTopic} {
		verifier := s.stream.NewVerifier(
			written,
			func(id int) bool { return s.isBadRecord(id) == (topic == s.deadLetterTopic) },
		)
		for _, sample := range samples {
			verifier.AddSample(sample.Committed, sample.EndOffsets[index])
		}
		s.requireNoError(s.locateTopic(topic).ConsumeRecords(s.Context(), topic, func(record *kgo.Record) {
			if topic == s.deadLetterTopic {
				record, _ = history.DecodeDeadLetter(record)
			}
			verifier.Observe(record)
		}))
		result := verifier.Result()
		s.Logf("%s: %+v", topic, result)
		allowed := history.VerificationResult{Duplicated: result.Duplicated, Stale: result.Stale}
		if s.isExactlyOnce && topic == s.outputTopic {
			allowed = history.VerificationResult{}
		}
		if s.isExactlyOnce { // the source group mirrors the lease group, and a paused relay can briefly rewind it
			allowed.Rewound = result.Rewound
		}
		if result != allowed || len(samples) == 0 {
			s.Errorf("%s has faults that the guarantee does not allow, or no commit was sampled", topic)
		}
	}
}

func (s *soak) isBadRecord(id int) bool {
	return s.hasSteps && s.stream.OffsetOf(id)%badRecordInterval == 0
}
