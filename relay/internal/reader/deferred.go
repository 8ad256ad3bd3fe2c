package reader

import (
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/runstate"
)

// deferralState is what checkDeferredCommits keeps between calls.
type deferralState struct {
	checkedAt    time.Time
	deliveredSum int64 // of the partitions' delivered offsets
	deliveredAt  time.Time
}

// checkDeferredCommits follows the records that were acknowledged before they were durable. It requests a commit when
// they have become durable, and a flush where the relay would otherwise wait idly. It fetches lost ones again.
func (r *Reader) checkDeferredCommits() {
	if !r.DefersCommits.Load() || time.Since(r.deferral.checkedAt) < PollTimeout/2 {
		return
	}
	r.deferral.checkedAt = time.Now()
	var lost []kafka.TopicPartition
	var lossErr error
	for _, partition := range r.sortedPartitions {
		state := partition.CheckDurability()
		if state.HasAdvanced {
			r.CommitRequested.Notify()
		}
		if state.LossErr != nil {
			lost = append(lost, partition.Partition)
			lossErr = state.LossErr
		} else if partition.LoadPause() != nil { // only a commit at the bad record publishes the pause
			partition.RequestFlush()
		}
	}
	if lost != nil {
		r.Log.Warn(logevent.SpoolLost, zap.String("partitions", kafka.FormatPartitions(lost)), zap.Error(lossErr))
		r.restartPartitions(lost)
	}
	if r.Run.Config.StopAtEnd && r.hasDeliveredAll() {
		RequestFlush(r.sortedPartitions)
	}
}

// hasDeliveredAll reports whether all partitions are finished, since a flush for each would multiply the files. It also
// is true after one ProgressInterval without a delivery, because a stop offset can be unreachable.
func (r *Reader) hasDeliveredAll() bool {
	var deliveredSum int64
	for _, partition := range r.sortedPartitions {
		position, _ := partition.Delivered()
		deliveredSum += position.Offset
	}
	if deliveredSum != r.deferral.deliveredSum {
		r.deferral.deliveredSum = deliveredSum
		r.deferral.deliveredAt = time.Now()
	}
	return time.Since(r.deferral.deliveredAt) > runstate.ProgressInterval ||
		!slices.ContainsFunc(r.sortedPartitions, func(partition *Partition) bool { return !partition.isFinished() })
}

// isFinished reports whether the run will deliver no more of the partition.
func (p *Partition) isFinished() bool {
	position, _ := p.Delivered()
	return position.Offset >= p.StopOffset || p.LoadPause() != nil
}

// RequestFlush makes the delivered records of partitions durable without waiting for their files to roll.
func RequestFlush(partitions []*Partition) {
	for _, partition := range partitions {
		partition.RequestFlush()
	}
}
