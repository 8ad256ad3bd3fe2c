// Package parallel calls a function concurrently for each element of a slice.
package parallel

import (
	"sync"
)

// Map returns the results in the order of items, once all calls have returned.
func Map[T, R any](items []T, call func(T) R) []R { return MapLimited(items, len(items), call) }

// MapLimited is Map with at most maxConcurrency calls in progress.
func MapLimited[T, R any](items []T, maxConcurrency int, call func(T) R) []R {
	results := make([]R, len(items))
	semaphore := make(chan struct{}, maxConcurrency)
	var calls sync.WaitGroup
	for index, item := range items {
		semaphore <- struct{}{}
		calls.Go(func() {
			defer func() { <-semaphore }()
			results[index] = call(item)
		})
	}
	calls.Wait()
	return results
}

// ForEach is Map for a function without a result.
func ForEach[T any](items []T, call func(T)) {
	Map(items, func(item T) bool {
		call(item)
		return true
	})
}
