package soak

import (
	"context"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// injectFaults injects count faults in shuffled rounds of every kind, so that a short run covers every kind too. It
// does not wait for a restarted broker, so later faults overlap with the broker's recovery.
func (s *soak) injectFaults(count int) map[string]int {
	kinds := map[string]func(target int){
		"SIGKILL":         s.killRelay,
		"SIGSTOP":         s.pauseRelay,
		"broker kill":     s.killBroker,
		"leader move":     s.moveLeaders,
		"connection drop": s.dropConnections,
	}
	if s.isExactlyOnce {
		kinds["SIGSTOP before offsets"] = func(target int) { s.pauseRelayAtRequest(target, kmsg.TxnOffsetCommit) }
		kinds["SIGSTOP after offsets"] = func(target int) { s.pauseRelayAtRequest(target, kmsg.EndTxn) }
	}
	count = max(count, len(kinds))
	counts := make(map[string]int)
	var schedule []string
	for range count {
		if len(schedule) == 0 {
			schedule = slices.Sorted(maps.Keys(kinds))
			s.random.Shuffle(len(schedule), func(i, j int) { schedule[i], schedule[j] = schedule[j], schedule[i] })
		}
		s.sleepRandomly(time.Second) // otherwise every fault would immediately follow a commit
		kind := schedule[0]
		target := s.random.IntN(3)
		began := time.Now()
		schedule = schedule[1:]
		kinds[kind](target)
		s.waitForRecovery()
		counts[kind]++
		if time.Since(began) > 40*time.Second {
			for index := range s.relays {
				logRelayOutput(s.T, s.relays[index])
			}
		}
		s.Logf("%s on target %d, recovered after %s", kind, target, time.Since(began).Round(100*time.Millisecond))
	}
	return counts
}

// sleepRandomly sleeps for a seeded duration below maxDuration.
func (s *soak) sleepRandomly(maxDuration time.Duration) {
	time.Sleep(time.Duration(s.random.Int64N(int64(maxDuration))))
}

// killRelay, pauseRelay and dropConnections first add latency, so that the relay has records in flight.
func (s *soak) killRelay(target int) {
	defer s.addLatency(target).ClearFaults()
	s.collectStatistics(target)
	s.relays[target].Kill()
	s.sleepRandomly(time.Second)
	s.startRelay(target)
}

// pauseRelay pauses for longer than the session timeout in about half of the calls.
func (s *soak) pauseRelay(target int) {
	defer s.addLatency(target).ClearFaults()
	s.relays[target].Signal(syscall.SIGSTOP)
	s.sleepRandomly(2 * *sessionTimeout)
	s.relays[target].Signal(syscall.SIGCONT)
}

// pauseRelayAtRequest pauses a relay with a request in flight. The request reaches the broker after the session has
// expired, either before or after the transaction timeout.
func (s *soak) pauseRelayAtRequest(target int, request kmsg.Key) {
	select {
	case <-s.proxies[target].PauseTrafficAt(request):
	case <-time.After(recoveryTimeout):
		s.Fatalf("relay %d has sent no %s", target, request.Name())
	}
	s.relays[target].Signal(syscall.SIGSTOP)
	time.Sleep(*sessionTimeout + time.Second)
	s.sleepRandomly(*sessionTimeout)
	s.proxies[target].ClearFaults()
	s.relays[target].Signal(syscall.SIGCONT)
}

func (s *soak) dropConnections(target int) {
	proxy := s.addLatency(target)
	proxy.RejectConnections()
	s.sleepRandomly(3 * *sessionTimeout / 2)
	proxy.ClearFaults()
}

func (s *soak) addLatency(target int) *kafkatest.FaultProxy {
	s.proxies[target].SetLatency(200 * time.Millisecond)
	s.sleepRandomly(time.Second)
	return s.proxies[target]
}

func (s *soak) killBroker(target int) {
	s.waitForFullISR() // Kafka does not tolerate the loss of two brokers
	broker := s.cluster.Brokers[target]
	if s.isExactlyOnce && s.random.IntN(4) == 0 {
		broker = s.source.Brokers[0]
		s.feedMutex.Lock() // a batch that the only broker appends without a response can be duplicated in the input
		s.waitUntil("the input is acknowledged", func(context.Context) bool {
			return s.acknowledged.Load() == int64(s.producedCount)
		})
		broker.Kill()
		s.feedMutex.Unlock()
	} else {
		broker.Kill()
	}
	s.sleepRandomly(3 * time.Second)
	s.requireNoError(broker.Start())
}

func (s *soak) listReplicatedTopics() []string {
	if s.isExactlyOnce {
		return []string{s.outputTopic, "__consumer_offsets", "__transaction_state"}
	}
	return []string{s.inputTopic, s.outputTopic, s.deadLetterTopic, "__consumer_offsets"}
}

func (s *soak) waitForFullISR() {
	s.waitUntil("every replica is in sync", func(ctx context.Context) bool {
		metadata, err := s.cluster.Admin.Metadata(ctx, s.listReplicatedTopics()...)
		inSync := err == nil && metadata.Topics.Error() == nil
		metadata.Topics.EachPartition(
			func(partition kadm.PartitionDetail) { inSync = inSync && len(partition.ISR) == 3 },
		)
		return inSync
	})
}

// moveLeaders elects another in-sync replica as leader of every partition, including the coordinators' partitions.
func (s *soak) moveLeaders(target int) {
	s.waitUntil("the leaders have moved", func(ctx context.Context) bool {
		metadata, err := s.cluster.Admin.Metadata(ctx, s.listReplicatedTopics()...)
		if err != nil {
			return false
		}
		var assignments kadm.AlterPartitionAssignmentsReq
		metadata.Topics.EachPartition(func(partition kadm.PartitionDetail) {
			others := slices.DeleteFunc(
				slices.Clone(partition.ISR),
				func(id int32) bool { return id == partition.Leader },
			)
			if len(others) > 0 {
				first := slices.Index(partition.Replicas, others[target%len(others)])
				assignments.Assign(partition.Topic,
					partition.Partition, slices.Concat(partition.Replicas[first:], partition.Replicas[:first]))
			}
		})
		if _, err := s.cluster.Admin.AlterPartitionAssignments(ctx, assignments); err != nil {
			return false
		}
		results, _ := s.cluster.Admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, metadata.Topics.TopicsSet())
		return slices.ContainsFunc(
			slices.Collect(maps.Values(results[s.outputTopic])),
			func(result kadm.ElectLeadersResult) bool { return result.Err == nil },
		)
	})
}
