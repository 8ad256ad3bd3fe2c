package memory

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitForCapacityReturnsWhenBytesAreReleased(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(100)
		budget.Add(99)
		if !budget.WaitForCapacity(t.Context(), 0) {
			t.Fatal("no capacity at 99 of 100 bytes")
		}
		budget.Add(51)
		time.AfterFunc(time.Second, func() { budget.Add(-50) })
		time.AfterFunc(3*time.Second, func() { budget.Add(-1) })
		if budget.WaitForCapacity(t.Context(), 2*time.Second) {
			t.Fatal("capacity at 100 of 100 bytes")
		}
		canceledCtx, cancel := context.WithCancel(t.Context())
		cancel()
		if budget.WaitForCapacity(canceledCtx, time.Hour) {
			t.Fatal("capacity with a canceled context")
		}
		if !budget.WaitForCapacity(t.Context(), time.Hour) || budget.Used() != 99 {
			t.Fatalf("no capacity at %d of 100 bytes", budget.Used())
		}
	})
}

func TestInitialFetchOfHighlyCompressedDataFitsTheLimit(t *testing.T) {
	const compressionRatio = 300
	for name, computeLimits := range map[string]func(limit, readerCount, producerCount int) Limits{
		"franz": ComputeFranzLimits, "confluent": ComputeLibrdkafkaLimits,
	} {
		initialFetch := computeLimits(96<<20, 1, 8).InitialFetch
		if initialFetch*compressionRatio > 8<<20 {
			t.Errorf("%s: at 96 MiB, an initial fetch of %d bytes decompresses to more than 8 MiB", name, initialFetch)
		}
		initialFetch = computeLimits(256<<20, 1, 8).InitialFetch
		if initialFetch != MaxInitialFetch {
			t.Errorf("%s: at 256 MiB, InitialFetch = %d, expected %d", name, initialFetch, MaxInitialFetch)
		}
	}
}

func TestFetchSizesScaleOnlyAboveTheAssumedRatio(t *testing.T) {
	limits := Limits{Fetch: 800_000, PartitionFetch: 100_000}
	for compressionRatio, expected := range map[float64][2]int{
		1:                             {800_000, 100_000},
		AssumedCompressionRatio:       {800_000, 100_000},
		AssumedCompressionRatio * 4:   {200_000, 25_000},
		AssumedCompressionRatio * 256: {3125, 1000},
	} {
		fetch, partitionFetch := limits.ScaleFetchSizes(compressionRatio)
		if [2]int{fetch, partitionFetch} != expected {
			t.Errorf("ratio %g: sizes = %d and %d, expected %v", compressionRatio, fetch, partitionFetch, expected)
		}
	}
}

func TestPartitionFetchSizeFollowsThePoolSize(t *testing.T) {
	limits := ComputeFranzLimits(256<<20, 1, 4)
	for _, size := range []int{4, 16, 8} {
		limits.CountProducers = func() int { return size }
		_, actual := limits.ScaleFetchSizes(1)
		expected := ComputeFranzLimits(256<<20, 1, size).PartitionFetch
		if actual != expected {
			t.Errorf("%d producers: size = %d, expected %d as for a fixed pool", size, actual, expected)
		}
	}
}

func TestSharedValueIsSerializedPerReferenceAndRetainedOnce(t *testing.T) {
	const textBytes, maxBytes = 10_000, 1 << 20
	text := strings.Repeat("x", textBytes)
	value := map[string]any{"a": text, "b": []any{text, text}}
	for name, test := range map[string]struct{ bytes, expectedCopies int }{
		"serialized":           {SerializedBytes(value, maxBytes), 3},
		"retained":             {RetainedBytes(value, nil, maxBytes), 1},
		"retained if unshared": {RetainedBytes(value, text, maxBytes), 0},
	} {
		if test.bytes/textBytes != test.expectedCopies {
			t.Errorf("%s: %d bytes, expected %d copies of %d bytes", name, test.bytes, test.expectedCopies, textBytes)
		}
	}
	cyclic := []any{nil}
	cyclic[0] = cyclic
	if SerializedBytes(cyclic, maxBytes) <= maxBytes {
		t.Error("a cyclic value has a serialized size within the limit")
	}
}
