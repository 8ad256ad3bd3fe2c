package producerpool

import (
	"errors"
	"time"
)

// linkEstimator measures one producer's link, to decide which forwarded batches should be decoded after all.
type linkEstimator struct {
	// maxForwardedBytes is the compressed size that the link carries within Options.TargetBatchDuration.
	maxForwardedBytes int
	// roundTrip is the shortest recent duration of a batch.
	roundTrip  time.Duration
	measuredAt time.Time
}

func newLinkEstimator() linkEstimator {
	const initialMaxBytes = 64 << 10
	return linkEstimator{maxForwardedBytes: initialMaxBytes}
}

// observe takes the compressed size of an acknowledged batch, or a lower bound.
func (l *linkEstimator) observe(byteCount int, duration, target time.Duration, now time.Time) {
	const maxGrowth, roundTripLifetime = 8, 30 * time.Second
	limit := int(float64(byteCount) * min(float64(target)/float64(duration+1), maxGrowth))
	if limit > l.maxForwardedBytes || duration > target {
		l.maxForwardedBytes = limit
	}
	if duration < l.roundTrip || now.Sub(l.measuredAt) > roundTripLifetime {
		l.roundTrip = duration
		l.measuredAt = now
	}
}

// keepsForwarded reports whether entry is sent as a whole source batch. Otherwise it has Records afterwards.
// One that cannot be decoded is left for the broker to judge.
func (q *partitionQueue) keepsForwarded(entry *PartitionRecords) bool {
	return entry.Forwarded != nil && (!q.shouldDecode(entry) || entry.decodeForwarded(false) != nil)
}

// shouldDecode reports whether the forwarded entry should be split or merged.
func (q *partitionQueue) shouldDecode(entry *PartitionRecords) bool {
	// Each forwarded batch takes a round trip of its own, so small ones limit the throughput of a partition.
	const maxQueueDuration = 100 * time.Millisecond
	isSmall := entry.EncodedBytes <= q.maxBatchBytes()/2
	isDelayed := time.Duration(len(q.entries)-1)*q.link.roundTrip > maxQueueDuration
	isTooLarge := q.options.TargetBatchDuration > 0 && len(entry.Forwarded.Data) > q.link.maxForwardedBytes
	return isSmall && isDelayed || isTooLarge
}

// decodeForwarded replaces Forwarded by Records. After an error the entry is unchanged.
func (p *PartitionRecords) decodeForwarded(isRejected bool) error {
	records, err := p.Decode(isRejected)
	if err == nil {
		p.Forwarded = nil
		p.Records = records
	}
	return err
}

// rejectForwarded handles the rejection of the first entry, which is forwarded.
// Its records are sent again, like any others, which finds a bad one or shows that the batch was only too large.
func (q *partitionQueue) rejectForwarded(rejection error) (isDecoded bool) {
	err := q.entries[0].decodeForwarded(true)
	if err != nil {
		q.haltFirstOwner(errors.Join(rejection, err))
	}
	return err == nil
}
