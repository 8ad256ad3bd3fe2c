// Package ratelimit enforces the rate_limit and error_limit settings.
package ratelimit

import (
	"math"
	"sync"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
)

// burstDuration bounds how far readers may get ahead of the rate, and how much unused time they may make up.
const burstDuration = 50 * time.Millisecond

// RateLimiter enforces rate_limit. A batch's size is known only after it is read, so a reader reads at most
// MaxBatchSize, calls Consume, and then waits for Delay. It is safe for concurrent use.
type RateLimiter struct {
	limit       config.RateLimit
	readerCount int
	burst       time.Duration // how much unused time accumulates

	mutex        sync.Mutex
	nextReadTime time.Time // when the rate allows everything that has been read
}

// NewRateLimiter returns a RateLimiter that readerCount readers share.
func NewRateLimiter(limit config.RateLimit, readerCount int) *RateLimiter {
	return &RateLimiter{limit: limit, readerCount: readerCount, burst: burstDuration}
}

// NewByteLimiter returns a RateLimiter for bytesPerSecond, which accumulates up to burst of unused time.
func NewByteLimiter(bytesPerSecond int, burst time.Duration) *RateLimiter {
	limit := config.RateLimit{Bytes: config.Rate{Amount: bytesPerSecond, Period: time.Second}}
	return &RateLimiter{limit: limit, readerCount: 1, burst: burst}
}

// MaxBatchSize returns the limits for one batch: one reader's fraction of what the rate allows in a burst.
func (l *RateLimiter) MaxBatchSize() (recordCount, bytes int) {
	computeLimit := func(rate config.Rate) int {
		if rate.Amount == 0 {
			return math.MaxInt32
		}
		burstAmount := float64(rate.Amount) * float64(l.burst) / float64(rate.Period)
		return int(min(max(burstAmount/float64(l.readerCount), 1), math.MaxInt32))
	}
	return computeLimit(l.limit.Records), computeLimit(l.limit.Bytes)
}

// Delay returns how long readers must wait before the next read.
func (l *RateLimiter) Delay(now time.Time) time.Duration {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return max(l.nextReadTime.Sub(now), 0)
}

// Consume accounts for a batch that has been read.
func (l *RateLimiter) Consume(now time.Time, recordCount, bytes int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	earliest := now.Add(-l.burst)
	if l.nextReadTime.Before(earliest) {
		l.nextReadTime = earliest
	}
	duration := max(computeDuration(l.limit.Records, recordCount), computeDuration(l.limit.Bytes, bytes))
	l.nextReadTime = l.nextReadTime.Add(duration)
}

// computeDuration returns the time that amount takes at rate, or 0 if rate is unlimited.
func computeDuration(rate config.Rate, amount int) time.Duration {
	if rate.Amount == 0 {
		return 0
	}
	return time.Duration(min(float64(rate.Period)*float64(amount)/float64(rate.Amount), 1<<60))
}
