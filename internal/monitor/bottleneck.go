package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/cputime"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

// stage is the part of the pipeline that limits throughput, or a state that takes precedence over that.
type stage string

const (
	stageNone        stage = "none"
	stageStuck       stage = "stuck"
	stageSource      stage = "source"
	stageSteps       stage = "steps"
	stageCPU         stage = "cpu"
	stageDestination stage = "destination"
	// stageDegraded means that the relay makes progress, but some records do not reach their primary destination.
	stageDegraded stage = "degraded"
	// stageOutage means that a cluster does not respond, and that the relay does not count as stuck yet.
	stageOutage stage = "outage"
	stagePaused stage = "paused"
	// stageUnknown means that there is too little data to tell whether the relay keeps up.
	stageUnknown stage = "unknown"
)

// minWaitFraction is the fraction of their time that readers must spend in a wait for it to count as the bottleneck.
const minWaitFraction = 0.3

// bottleneck is the status page's banner: a stage, and advice on what to change.
type bottleneck struct {
	Stage  stage  `json:"stage"`
	Advice string `json:"advice"`
}

func (s stage) withAdvice(format string, arguments ...any) bottleneck {
	return bottleneck{s, fmt.Sprintf(format, arguments...)}
}

// analyzer finds the bottleneck from the current snapshot and the latest rateSampleCount samples.
type analyzer struct {
	config.Config
	stats    status.Snapshot
	recent   window
	progress progress // at the latest sample
}

// findBottleneck tests the indicators in order of decreasing certainty.
func (a analyzer) findBottleneck() bottleneck {
	health := a.stats.Health
	isBehind := a.progress.isBehind || a.recent.isLagging(&a.Source)
	outages := strings.Join(a.describeOutages(), " ")
	switch {
	case health.LivenessError != "":
		return stageStuck.withAdvice("The relay needs a restart: %s.", health.LivenessError)
	case len(health.StuckReasons) > 0: // the page lists the reasons, which may quote a client library, separately
		return bottleneck{stageStuck, cmp.Or(outages, "The relay has pending work on which it makes no progress.")}
	case outages != "":
		return bottleneck{stageOutage, outages}
	case health.NotReadyReason != "":
		return stageNone.withAdvice("The relay is not ready, because %s.", health.NotReadyReason)
	case len(a.stats.Partitions) == 0 && a.Source.ReadsFiles():
		return stageNone.withAdvice("The relay is idle, because " + logevent.NoSourceFiles + ".")
	case len(a.stats.Partitions) == 0:
		return stageNone.withAdvice(logevent.Standby + ": the consumer group has assigned it no partitions.")
	case len(health.ThrottledBy) > 0:
		throttledStage := stageDestination
		if health.ThrottledBy[0] == config.SideSource.String() {
			throttledStage = stageSource
		}
		return throttledStage.withAdvice(
			"The bottleneck is a quota on the %s: raise the quota of the relay's user or client id.",
			strings.Join(health.ThrottledBy, " and the "))
	case len(a.recent) < 3:
		return stageUnknown.withAdvice("The relay has just started, and has too few samples to find a bottleneck.")
	case !isBehind && !isTotalLagKnown(a.stats):
		return stageUnknown.withAdvice("The source has not reported the end offsets of all partitions, " +
			"so the lag is unknown.")
	case !isBehind && a.progress.isUndecided:
		return stageUnknown.withAdvice("Some partitions have just been assigned, and have not caught up yet.")
	case !isBehind:
		return stageNone.withAdvice("The relay keeps up with its source, so " + logevent.NoBottleneck + ".")
	case a.computeWaitFraction(func(s sample) float64 { return s.rateLimitTime.Seconds() }) > minWaitFraction:
		return stageSource.withAdvice("The bottleneck is rate_limit: raise or remove it.")
	}

	usedCPUs := a.recent.computeRate(func(s sample) float64 { return s.cpuTime.Seconds() })
	busyWorkers := a.recent.computeMean(func(s sample) float64 { return float64(s.workersInSteps) })
	slowestStep, stepLoad := a.findSlowestStep()
	isCPUBound := cputime.IsSaturated(usedCPUs, a.CPUs)
	switch {
	case isCPUBound && stepLoad > usedCPUs/2:
		return stageSteps.withAdvice("The bottleneck is CPU, and %s uses the most: simplify it, or add CPUs or pods.",
			slowestStep)
	case isCPUBound:
		return stageCPU.withAdvice("The bottleneck is CPU: %sadd CPUs or pods.", a.suggestClient())
	case busyWorkers > 0.75*float64(a.Workers):
		return stageSteps.withAdvice(
			"The bottleneck is %s, which keeps every worker busy: raise workers from %d to %d.",
			slowestStep, a.Workers, 2*a.Workers)
	}
	return a.findIOBottleneck()
}

// suggestClient returns the beginning of a sentence on how to switch to franz, or "" if franz is in use.
func (a analyzer) suggestClient() string {
	const benefit = "franz, which uses a third of the CPU, or "
	switch {
	case a.HasRawProperties():
		return "remove the raw librdkafka properties so that client auto selects " + benefit
	case a.Client == config.ClientConfluent:
		return "set client to auto or " + benefit
	}
	return ""
}

// findIOBottleneck distinguishes slow reads from slow writes. Queues fill up before the slow stage and empty after it.
func (a analyzer) findIOBottleneck() bottleneck {
	pool := a.findFullestPool()
	hasBackpressure := pool.fullCount > 0 ||
		a.computeWaitFraction(func(s sample) float64 { return s.blockedTime.Seconds() }) > minWaitFraction
	laggingCount := countLaggingPartitions(a.stats)
	// Under exactly_once each producer has its own reader, and writes whole source partitions.
	isExactlyOnce := a.Guarantee == config.ExactlyOnce
	readersKey := "source.readers"
	if isExactlyOnce {
		readersKey = pool.Settings.SettingKey("producers")
	}
	size := len(pool.Producers)
	isSkewed := pool.fullCount < size && (pool.unusedCount > 0 || laggingCount < size)
	maxReaders := min(len(a.stats.Partitions), config.MaxReaders)
	kind := pool.Settings.Kind()
	switch {
	case !hasBackpressure && a.recent.getLatest(activitySampleCount).computeReadRate() == 0:
		return stageUnknown.withAdvice("The relay has a backlog, but the source has returned no records recently.")
	case !hasBackpressure && !isExactlyOnce && a.recent.computeCompletionRate() < a.recent.computeReadRate()/2:
		return stageUnknown.withAdvice("The relay has a backlog, and its queues are still filling.")
	case !hasBackpressure && a.Source.ReadsFiles():
		return stageSource.withAdvice("The bottleneck is reading the files: " +
			"use a faster disk, or divide source.files.paths between several relays.")
	case !hasBackpressure && a.Source.Readers >= maxReaders:
		return stageSource.withAdvice("The bottleneck is reading, and more readers cannot be used: "+
			"raise memory_limit to %dMiB for larger fetches, or add source partitions.", 2*a.MemoryLimit>>20)
	case !hasBackpressure:
		return stageSource.withAdvice("The bottleneck is reading from the source: raise %s from %d to %d.",
			readersKey, a.Source.Readers, min(2*a.Source.Readers, maxReaders))
	case isExactlyOnce && laggingCount <= size:
		return stageDestination.withAdvice("The bottleneck is writing, and under exactly_once each source partition "+
			"uses one producer: spread the records over %d source partitions or more.", 2*laggingCount)
	case kind == config.KindFile && pool.Settings.File.IsRolled():
		return stageDestination.withAdvice("The bottleneck is compressing or storing the files of %s: "+
			"add CPUs or relays, or write the records to fewer files.", pool.Settings.Side)
	case kind == config.KindFile:
		return stageDestination.withAdvice("The bottleneck is the disk of %s: "+
			"use a faster disk, or write the records to fewer files.", pool.Settings.Side)
	case isSkewed && !isExactlyOnce && kind == config.KindKafka && a.Ordering == config.OrderPartition:
		return stageDestination.withAdvice("The bottleneck is writing, and the backlog reaches only %d of %d "+
			"producers: spread the records over %d destination partitions or more, or set ordering to none.",
			max(pool.fullCount, 1), size, pool.Sizing.MaxSize)
	}
	maxSize := config.MaxProducers
	if isExactlyOnce {
		maxSize = min(laggingCount, config.MaxReaders)
	}
	return stageDestination.withAdvice("The bottleneck is writing to the %s: %s.",
		pool.Settings.Side, a.suggestPoolSize(pool.Destination, maxSize))
}

// suggestPoolSize returns the end of a sentence about a pool whose producers are all busy.
func (a analyzer) suggestPoolSize(pool status.Destination, maxSize int) string {
	size := len(pool.Producers)
	key := pool.Settings.SettingKey("producers")
	suggestedSize := min(2*size, maxSize)
	switch {
	case pool.Sizing.FailedSize > size:
		return fmt.Sprintf("%d producers were hardly faster than %d, so the bandwidth or the brokers are the limit",
			pool.Sizing.FailedSize, size)
	case size < pool.Sizing.MaxSize:
		return fmt.Sprintf("%s is auto, so its %d producers become up to %d if more partitions are busy and that helps",
			key, size, pool.Sizing.MaxSize)
	case suggestedSize <= size:
		return fmt.Sprintf("%s is at its maximum of %d, so add pods", key, size)
	case a.SizesPool(pool.Settings):
		return fmt.Sprintf("the pool is at its limit of %d producers, so set %s to %d and memory_limit to %dMiB",
			size, key, suggestedSize, 2*a.MemoryLimit>>20)
	}
	return fmt.Sprintf("raise %s from %d to %d", key, size, suggestedSize)
}

// computeWaitFraction returns the fraction of time that a reader with partitions spends in the selected wait.
func (a analyzer) computeWaitFraction(getSeconds func(sample) float64) float64 {
	return a.recent.computeRate(getSeconds) / float64(min(a.Source.Readers, len(a.stats.Partitions)))
}

// isLagging reports whether the lag exceeds one second of reads in every sample but the first, which may precede the
// partition assignment.
func (w window) isLagging(source *config.Source) bool {
	readRate := w.computeReadRate()
	if source.ReadsFiles() { // whose lag is in bytes
		readRate = w.computeRate(func(s sample) float64 { return float64(s.readBytes) })
	}
	return len(w) > 1 && !slices.ContainsFunc(w[1:], func(s sample) bool { return float64(s.lag) <= readRate })
}

// countLaggingPartitions counts the partitions that are not paused, and have at least a quarter of their mean lag.
func countLaggingPartitions(stats status.Snapshot) (count int) {
	totals := sumActiveLag(stats.Partitions)
	for _, partition := range stats.Partitions {
		if partition.Pause == nil && partition.Lag*int64(4*totals.PartitionCount) >= totals.Lag {
			count++
		}
	}
	return count
}

// poolLoad summarizes the producer queues of one destination.
type poolLoad struct {
	status.Destination
	meanFill    float64
	fullCount   int // producers whose queue is more than half full
	unusedCount int // other producers that have never had a record acknowledged
}

// findFullestPool returns the load of the destination with the highest mean queue fill.
func (a analyzer) findFullestPool() poolLoad {
	fullest := poolLoad{meanFill: -1}
	for _, destination := range a.stats.Destinations {
		pool := poolLoad{Destination: destination}
		for index, producer := range destination.Producers {
			fill := a.recent.computeQueueFill(producerKey{destination.Settings.Name, index})
			pool.meanFill += fill / float64(len(destination.Producers))
			if fill > 0.5 {
				pool.fullCount++
			} else if producer.AckedCount == 0 {
				pool.unusedCount++
			}
		}
		if pool.meanFill > fullest.meanFill {
			fullest = pool
		}
	}
	return fullest
}

// findSlowestStep returns the label of the step that took the most time, and all steps' time in seconds per second.
func (a analyzer) findSlowestStep() (label string, totalLoad float64) {
	label = "a step" // a step whose batch outlasts the window has reported no time in it
	var maxLoad float64
	for i, step := range a.stats.Steps {
		load := a.recent.trimToCounter(func(s sample) (int64, bool) {
			if len(s.stepTimes) != len(a.stats.Steps) {
				return 0, false
			}
			return int64(s.stepTimes[i]), true
		}).computeRate(func(s sample) float64 { return s.stepTimes[i].Seconds() })
		totalLoad += load
		if load > maxLoad {
			maxLoad = load
			label = step.Label
		}
	}
	return label, totalLoad
}
