package filesink_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// simulation writes random batches through replicas that fail at random, and retries each batch as the pool does.
type simulation struct {
	*archive
	random *rand.Rand
	// hasCrashes also enables lost locks. Without it, the simulation has one replica and only injected errors.
	hasCrashes bool
	replicas   []replica
	// acknowledged has the lines of each header.dist, in order. They are all distinct.
	acknowledged map[string][]string
	published    map[string]string // the content of each complete file when it was first seen
}

func TestRolledFilesKeepEveryAcknowledgedRecord(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { runSimulation(t, seed) })
		})
	}
}

func runSimulation(t *testing.T, seed uint64) {
	s := &simulation{
		archive: newArchive(t), random: rand.New(rand.NewPCG(seed, 2)), hasCrashes: seed%4 != 0,
		acknowledged: make(map[string][]string), published: make(map[string]string),
	}
	s.settings.Compression = []config.FileCompression{config.FileUncompressed, config.FileGzip, config.FileZstd}[seed%3]
	s.settings.RollSize = 200 << s.random.IntN(6)
	s.settings.RollInterval = 5 * time.Second << s.random.IntN(6)
	s.settings.MaxOpen = 2 + s.random.IntN(5)
	s.replicas = append(s.replicas, s.startFaultyReplica())
	if s.hasCrashes {
		s.replicas = append(s.replicas, s.startFaultyReplica())
	}
	for batchIndex := range 20 {
		s.writeBatch(batchIndex)
		if s.hasCrashes && s.random.IntN(4) == 0 {
			s.replicas[s.random.IntN(2)].faults.dropLocks()
		}
		time.Sleep(time.Duration(s.random.IntN(8000)) * time.Millisecond)
		for _, name := range s.listFiles() {
			if s.published[name] == "" {
				s.published[name] = s.readFile(name)
			}
		}
	}
	for _, r := range s.replicas {
		if s.hasCrashes {
			r.crash()
		} else {
			r.faults.update(func() { r.faults.errorRate = 0 })
			r.flush()
			kafkatest.RequireNoError(t, r.Close())
		}
	}
	s.startReplica()
	time.Sleep(recoveryTimeout)
	synctest.Wait()
	s.verifyFiles()
}

func (s *simulation) startFaultyReplica() replica {
	faults := s.newFileSystem(s.random.Uint64())
	faults.errorRate = 0.04
	if s.hasCrashes {
		faults.crashRate = 0.01
	}
	return s.startReplicaOn(faults)
}

func (s *simulation) writeBatch(batchIndex int) {
	// The last name needs subdirectories while its file is in progress.
	names := []string{"a", "b", "x/c", "x/y/ü %2F-gzip", strings.Repeat("長い/", 14) + "d"}
	var pairs []string
	for i := range 1 + s.random.IntN(20) {
		name := names[s.random.IntN(len(names))]
		line := fmt.Sprintf("%d-%d-%s\n", batchIndex, i, strings.Repeat(fmt.Sprint(s.random.Int()), s.random.IntN(6)))
		pairs = append(pairs, name, line)
		s.acknowledged[name] = append(s.acknowledged[name], line)
	}
	r := &s.replicas[s.random.IntN(len(s.replicas))]
	for attempt := 1; r.tryWrite(pairs...) != nil; attempt++ {
		if attempt == 1000 {
			s.Fatalf("batch %d is never acknowledged", batchIndex)
		}
		if r.faults.hasCrashed() {
			r.crash()
			*r = s.startFaultyReplica()
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (s *simulation) verifyFiles() {
	s.assertNoFileInProgress()
	for name, expected := range s.published {
		if s.readFile(name) != expected {
			s.Errorf("%s changed after it was complete", name)
		}
	}
	actual := make(map[string][]string)
	for name, contents := range s.readContents() {
		actual[name] = slices.Collect(strings.Lines(strings.Join(contents, "")))
	}
	if s.hasCrashes { // they cause duplicates, and the files of two replicas overlap in time
		for _, linesByName := range []map[string][]string{actual, s.acknowledged} {
			for name, lines := range linesByName {
				linesByName[name] = slices.Compact(slices.Sorted(slices.Values(lines)))
			}
		}
	}
	if !maps.EqualFunc(actual, s.acknowledged, slices.Equal) {
		s.Errorf("the files contain\n%q\nexpected\n%q", actual, s.acknowledged)
	}
}
