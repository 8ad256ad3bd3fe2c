package producerpool

import (
	"cmp"
	"math"
	"slices"
)

// loadEstimator is an exponentially weighted sum of a partition's submitted bytes, with the variance of that sum.
type loadEstimator struct {
	addedBytes, previousBytes int // in the current sample and the previous one
	sum, variance             float64
}

func (l *loadEstimator) endSample() {
	const decay = 0.87 // a half-life of 5 samples
	change := float64(l.addedBytes - l.previousBytes)
	l.sum = l.sum*decay + float64(l.addedBytes)
	l.variance = l.variance*decay*decay + change*change/2
	l.previousBytes = l.addedBytes
	l.addedBytes = 0
}

// placement is a partition as the balancing functions see it. They change only senderIndex.
type placement struct {
	assignment     *assignment
	senderIndex    int
	load, variance float64
	isPinned       bool
}

// smoothLoads moves each load toward the mean, as far as noise explains the differences (empirical Bayes).
// Partitions that are fetched in turn have equal loads that arrive in bursts, and are then balanced by their count.
func smoothLoads(placements []*placement) {
	count := float64(len(placements))
	var mean, trueVariance float64
	for _, p := range placements {
		mean += p.load / count
	}
	for _, p := range placements {
		trueVariance += ((p.load-mean)*(p.load-mean) - p.variance) / count
	}
	for _, p := range placements {
		if p.variance > 0 {
			p.load += (mean - p.load) * p.variance / (p.variance + max(trueVariance, 0))
		}
	}
}

// countBusyPartitions returns how many producers the loads can occupy. The largest load bounds the gain of any
// pool, so partitions with under a quarter of it count only by their sum.
func countBusyPartitions(placements []*placement) (count int) {
	var maxLoad, remainder float64
	for _, p := range placements {
		maxLoad = max(maxLoad, p.load)
	}
	if maxLoad == 0 {
		return 0
	}
	for _, p := range placements {
		if p.load >= maxLoad/4 {
			count++
		} else {
			remainder += p.load
		}
	}
	return count + int(remainder/maxLoad)
}

// moveThreshold is the hysteresis of balanceLoads.
type moveThreshold struct {
	// The loads of two senders must differ by deviationCount standard deviations. After a move, the load of the
	// receiver must still be below the other's former load by minMargin of it, and by a third of those deviations.
	deviationCount, minMargin float64
}

// senderLoad is the sum of one sender's placements.
type senderLoad struct {
	index          int
	load, variance float64
	placements     []*placement
}

func (s *senderLoad) addPlacement(p *placement) {
	p.senderIndex = s.index
	s.load += p.load
	s.variance += p.variance
	s.placements = append(s.placements, p)
}

// balanceLoads distributes placements over senderCount senders with few moves.
// Each move lowers the sum of the squared loads, so constant loads reach a fixed point.
func balanceLoads(placements []*placement, senderCount int, threshold moveThreshold) {
	senders := make([]*senderLoad, senderCount)
	for index := range senders {
		senders[index] = &senderLoad{index: index}
	}
	compareLoads := func(a, b *senderLoad) int { return cmp.Compare(a.load, b.load) }
	var displaced []*placement
	for _, p := range placements {
		if p.senderIndex < senderCount {
			senders[p.senderIndex].addPlacement(p)
		} else {
			displaced = append(displaced, p)
		}
	}
	for _, p := range displaced {
		slices.MinFunc(senders, compareLoads).addPlacement(p)
	}
	for hasMoved := true; hasMoved; {
		slices.SortStableFunc(senders, compareLoads)
		hasMoved = false
		for index := senderCount - 1; index > 0 && !hasMoved; index-- {
			hasMoved = senders[index].moveOneTo(senders[0], threshold)
		}
	}
}

// moveOneTo moves the placement that best evens out s and target, and returns false if none passes threshold.
func (s *senderLoad) moveOneTo(target *senderLoad, threshold moveThreshold) bool {
	gap := s.load - target.load
	minGap := threshold.deviationCount * math.Sqrt(max(s.variance+target.variance, 0))
	maxLoad := gap - max(threshold.minMargin*s.load, minGap/3)
	if gap <= minGap || maxLoad <= 0 {
		return false
	}
	// A partition far below its sender's mean load would change nothing.
	minLoad := s.load / float64(len(s.placements)) / 16
	bestIndex := -1
	bestDistance := math.Inf(1)
	for index, p := range s.placements {
		distance := math.Abs(p.load - gap/2)
		if !p.isPinned && p.load > minLoad && p.load < maxLoad && distance < bestDistance {
			bestIndex = index
			bestDistance = distance
		}
	}
	if bestIndex < 0 {
		return false
	}
	best := s.placements[bestIndex]
	s.placements = slices.Delete(s.placements, bestIndex, bestIndex+1)
	s.load -= best.load
	s.variance -= best.variance
	target.addPlacement(best)
	return true
}
