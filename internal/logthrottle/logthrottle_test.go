package logthrottle

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
)

func TestIntervalDoublesAndRestartsInANewOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		log := Wrap(zap.New(core))
		startTime := time.Now()
		for _, seconds := range []int{200, 6} {
			for range seconds {
				for partition := range 10 {
					log.With(zap.Int("partition", partition)).Warn("repeated")
				}
				time.Sleep(time.Second)
			}
			time.Sleep(800 * time.Second)
		}
		var times []float64
		var counts []int64
		for _, entry := range logs.All() {
			count, _ := entry.ContextMap()["suppressed"].(int64)
			times = append(times, entry.Time.Sub(startTime).Seconds())
			counts = append(counts, count)
		}
		if !slices.Equal(times, []float64{0, 5, 15, 35, 75, 135, 195, 1000, 1005}) ||
			!slices.Equal(counts, []int64{0, 49, 99, 199, 399, 599, 599, 0, 49}) {
			t.Errorf("lines at %v s, with the suppressed counts %v", times, counts)
		}
	})
}

func TestMessagesAreLimitedSeparatelyAndLevelsApply(t *testing.T) {
	for level, expectedCount := range map[zapcore.Level]int{zap.DebugLevel: 3, zap.InfoLevel: 2, zap.ErrorLevel: 0} {
		synctest.Test(t, func(t *testing.T) {
			core, logs := observer.New(level)
			warnCore, _ := observer.New(zap.WarnLevel)
			log := Wrap(zap.New(zapcore.NewTee(core, warnCore)))
			for _, message := range []string{"a", "b", "a"} {
				log.Warn(message)
			}
			if logs.Len() != expectedCount {
				t.Errorf("level %s: %d lines, expected %d", level, logs.Len(), expectedCount)
			}
		})
	}
}
