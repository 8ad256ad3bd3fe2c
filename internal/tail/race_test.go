package tail

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"
)

// writeRotatingLog writes numbered lines, and rotates after each linesPerFile, by renaming and by copying in turn.
func writeRotatingLog(path string, fileCount, linesPerFile int) error {
	for fileIndex := range fileCount {
		descriptor, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		if err != nil {
			return err
		}
		for index := range linesPerFile {
			_, writeErr := fmt.Fprintln(descriptor, fileIndex*linesPerFile+index)
			err = errors.Join(err, writeErr)
		}
		data, readErr := os.ReadFile(path)
		rotatedPath := fmt.Sprintf("%s.%06d", path, fileIndex)
		if fileIndex%2 == 0 {
			err = errors.Join(err, os.Rename(path, rotatedPath))
		} else {
			err = errors.Join(err, os.WriteFile(rotatedPath, data, 0o644), os.Truncate(path, 0))
		}
		if err := errors.Join(err, readErr, descriptor.Close()); err != nil {
			return err
		}
	}
	return nil
}

// The property test rotates only between the reader's calls. Here, rotations and commits are concurrent with them.
func TestNoLineIsLostWhileRotationsRaceWithScans(t *testing.T) {
	const fileCount, linesPerFile = 40, 500
	f := newFixture(t)
	f.options.PollInterval = 0
	f.options.RotationTimeout = time.Hour
	f.start()
	defer f.crash()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() {
		if err := writeRotatingLog(f.resolve("app.log"), fileCount, linesPerFile); err != nil {
			t.Error(err)
		}
	})
	background.Go(func() {
		for range 5 {
			if err := f.source.Commit(nil); err != nil {
				t.Error(err)
			}
		}
	})
	isDelivered := make(map[int]bool)
	for deadline := time.Now().Add(2 * time.Minute); len(isDelivered) < fileCount*linesPerFile; {
		if time.Now().After(deadline) {
			t.Fatalf("delivered %d of %d lines", len(isDelivered), fileCount*linesPerFile)
		}
		if !f.poll() {
			f.assertNoError(f.member.PollGroupEvents(time.Millisecond))
		}
		f.acknowledge(len(f.inFlight))
		for _, delivered := range f.delivered {
			number, err := strconv.Atoi(delivered.value)
			if err != nil || number >= fileCount*linesPerFile {
				t.Fatalf("%+v was never written", delivered)
			}
			isDelivered[number] = true
		}
		f.delivered = nil
	}
}
