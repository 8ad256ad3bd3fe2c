package producerpool

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// linkModel gives the throughput of a pool as a multiple of one connection's.
type linkModel struct {
	partitionCount int
	sharedLimit    float64
	noise          float64 // relative standard deviation of a sample
	hasBacklog     func(second int) bool
}

// simulateSizing returns the size after each second.
func simulateSizing(seed uint64, link linkModel, duration time.Duration) (sizes []int) {
	random := rand.New(rand.NewPCG(seed, 0))
	policy := sizingPolicy{size: 4, maxSize: 16}
	for second := range int(duration.Seconds()) {
		// Partitions are read at equal rates, so the producer with the most of them limits all.
		partitionCount := float64(link.partitionCount)
		rate := min(partitionCount/math.Ceil(partitionCount/float64(policy.size)), link.sharedLimit)
		policy.observe(sizingSample{
			time: time.Unix(int64(second), 0), bytesPerSecond: rate * max(1+link.noise*random.NormFloat64(), 0),
			hasBacklog: link.hasBacklog == nil || link.hasBacklog(second), isLinkBound: true,
			busyPartitionCount: link.partitionCount,
		})
		sizes = append(sizes, policy.size)
	}
	return sizes
}

func countDecreases(sizes []int) (count int) {
	for index := 1; index < len(sizes); index++ {
		if sizes[index] < sizes[index-1] {
			count++
		}
	}
	return count
}

func TestSizeRisesToTheLimitWithin30SecondsOnAWindowLimitedLink(t *testing.T) {
	for seed := range uint64(200) {
		link := linkModel{partitionCount: []int{3, 6, 12, 20, 500}[seed%5], sharedLimit: 100, noise: 0.06}
		sizes := simulateSizing(seed, link, time.Hour)
		expected := min(max(link.partitionCount, 4), 16)
		if sizes[29] != expected || slices.Max(sizes) != expected || !slices.IsSorted(sizes) {
			t.Fatalf("seed %d: sizes = %v, expected a rise to %d", seed, slices.Compact(sizes), expected)
		}
	}
}

func TestSizeStaysAtTheFirstThatFillsASharedLink(t *testing.T) {
	for seed := range uint64(200) {
		expected := []int{4, 8}[seed%2]
		link := linkModel{partitionCount: 64, sharedLimit: float64(expected), noise: 0.06}
		sizes := simulateSizing(seed, link, 2*time.Hour)
		otherCount := len(slices.DeleteFunc(slices.Clone(sizes), func(size int) bool { return size == expected }))
		if otherCount > len(sizes)/100 {
			t.Fatalf("seed %d: the size was not %d for %d s: %v", seed, expected, otherCount, slices.Compact(sizes))
		}
	}
}

func TestSizeDoesNotOscillateUnderAnyNoiseOrLoad(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		period := 2 + random.IntN(100)
		link := linkModel{
			partitionCount: 1 + random.IntN(50), sharedLimit: 20 * random.Float64(), noise: random.Float64(),
			hasBacklog: func(second int) bool { return second/period%2 == 0 },
		}
		sizes := simulateSizing(seed, link, 12*time.Hour)
		// The holds allow failed trials at the start, and after 15 minutes, 75 minutes and over 5 hours.
		if countDecreases(sizes[:900]) > 1 || countDecreases(sizes) > 4 || slices.Min(sizes) < 4 ||
			slices.Max(sizes) > min(max(link.partitionCount, 4), 16) {
			t.Fatalf("seed %d: sizes = %v", seed, slices.Compact(sizes))
		}
	}
}

func TestBalancingIsEvenAndReachesAFixedPoint(t *testing.T) {
	threshold := moveThreshold{minMargin: 0.1}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 2))
		senderCount := 1 + random.IntN(16)
		placements := make([]*placement, 1+random.IntN(100))
		for index := range placements {
			placements[index] = &placement{senderIndex: random.IntN(1 + int(seed%20)), load: 1 + 9*random.Float64()}
		}
		computeLoads := func() []float64 {
			balanceLoads(placements, senderCount, threshold)
			loads := make([]float64, senderCount)
			for _, p := range placements {
				loads[p.senderIndex] += p.load
			}
			return loads
		}
		loads := computeLoads()
		const maxPartitionLoad = 10
		if slices.Max(loads)*(1-threshold.minMargin)-slices.Min(loads) > maxPartitionLoad ||
			!slices.Equal(computeLoads(), loads) {
			t.Fatalf("seed %d: loads = %.1f, and then %.1f", seed, loads, computeLoads())
		}
	}
}

func TestBusyPartitionsAreCountedByLoad(t *testing.T) {
	for expected, loads := range map[int][]float64{
		0: {0, 0},
		1: {100, 1, 1, 1, 1, 1},
		2: slices.Concat([]float64{100}, slices.Repeat([]float64{10}, 19)),
		5: {10, 12, 8, 5, 11, 1},
	} {
		var placements []*placement
		for _, load := range loads {
			placements = append(placements, &placement{load: load})
		}
		actual := countBusyPartitions(placements)
		if actual != expected {
			t.Errorf("count = %d for %v, expected %d", actual, loads, expected)
		}
	}
}

func TestShortGapsInTheBacklogDoNotPreventGrowth(t *testing.T) {
	link := linkModel{partitionCount: 20, sharedLimit: 100, hasBacklog: func(second int) bool { return second%5 < 3 }}
	sizes := simulateSizing(1, link, 30*time.Second)
	if sizes[len(sizes)-1] != 16 {
		t.Errorf("sizes = %v, expected a rise to 16", sizes)
	}
}
