package fsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/filesink/codec"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/internal/parallel"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

const recoveryInterval = 15 * time.Second

var errUnknownFile = errors.New("it has a file that this version did not write")

// runRecovery finishes initialRecovery after the first pass that leaves no session of a writer that crashed earlier.
func (s *Store) runRecovery(firstPass, initialRecovery *task) {
	lockTimeout := s.fileSystem.LockTimeout()
	startedAt := time.Now()
	for {
		areLocksCurrent := time.Since(startedAt) >= lockTimeout
		anyLocked, err := s.runRecoveryPass(s.ctx)
		if err == nil && anyLocked && !areLocksCurrent {
			err = fmt.Errorf("waiting %s for the lock of another writer to expire, in case it has crashed", lockTimeout)
		}
		if err == nil {
			initialRecovery.finish()
		} else {
			initialRecovery.recordFailure(err)
		}
		firstPass.finish()
		if !retry.Sleep(s.ctx, recoveryInterval) {
			return
		}
	}
}

// runRecoveryPass recovers every session whose lock is free. It returns the first error that a later pass may not have.
func (s *Store) runRecoveryPass(ctx context.Context) (anyLocked bool, firstErr error) {
	report := func(err error) {
		if errors.Is(err, store.ErrLocked) {
			anyLocked = true
			return
		}
		// A name that no longer exists has been recovered by another writer, or is left to the next pass.
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			return
		}
		err = describeError("recover "+hiddenDirectory, err)
		if ctx.Err() == nil {
			s.log.Warn(logevent.FileRecoveryFailed, zap.Error(err))
		}
		if !errors.Is(err, errUnknownFile) {
			firstErr = cmp.Or(firstErr, err)
		}
	}
	entries, err := s.fileSystem.ReadDir(ctx, hiddenDirectory)
	report(err)
	for _, entry := range entries {
		directory := path.Join(hiddenDirectory, entry.Name())
		if entry.IsDir() && !s.sessions.ownsDirectory(directory) {
			report(s.recoverSession(ctx, directory))
		}
	}
	return anyLocked, firstErr
}

func (s *Store) recoverSession(ctx context.Context, directory string) error {
	lock, err := s.fileSystem.TryLock(ctx, path.Join(directory, lockName))
	if err != nil {
		return err
	}
	defer unlockDirectory(ctx, s.fileSystem, directory, lock)
	tempNames, err := s.listFiles(ctx, directory)
	tempNames = slices.DeleteFunc(tempNames, func(name string) bool { return name == path.Join(directory, lockName) })
	results := parallel.MapLimited(tempNames, maxConcurrentFiles, func(tempName string) recoveryResult {
		return s.recoverFile(ctx, directory, tempName)
	})
	var fileCount, keptBytes, truncatedBytes int64
	for _, result := range results {
		if result.err != nil && (err == nil || errors.Is(err, errUnknownFile)) { // it must not hide another error
			err = result.err
		}
		if result.err == nil {
			fileCount++
			keptBytes += result.validSize
			truncatedBytes += result.totalSize - result.validSize
		}
	}
	if fileCount > 0 {
		s.log.Info(logevent.FilesRecovered, zap.Int64("files", fileCount), zap.Int64("bytes", keptBytes),
			zap.Int64("truncated_bytes", truncatedBytes))
	}
	return err
}

// listFiles returns the files in and below directory, and removes the empty subdirectories.
func (s *Store) listFiles(ctx context.Context, directory string) (names []string, _ error) {
	entries, err := s.fileSystem.ReadDir(ctx, directory)
	for _, entry := range entries {
		name := path.Join(directory, entry.Name())
		if !entry.IsDir() {
			names = append(names, name)
			continue
		}
		nestedNames, nestedErr := s.listFiles(ctx, name)
		if len(nestedNames) == 0 && nestedErr == nil {
			nestedErr = s.fileSystem.Remove(ctx, name)
		}
		names = append(names, nestedNames...)
		err = cmp.Or(err, nestedErr)
	}
	return names, err
}

type recoveryResult struct {
	validSize, totalSize int64
	err                  error
}

// recoverFile truncates a file after its last complete member, and publishes it. It can be interrupted at any step.
func (s *Store) recoverFile(ctx context.Context, directory, tempName string) recoveryResult {
	f, isValid := parsePendingFile(directory, tempName)
	if !isValid {
		return recoveryResult{err: fmt.Errorf("%s: %w", directory, errUnknownFile)}
	}
	if err := s.sealFile(ctx, &f); err != nil {
		return recoveryResult{err: err}
	}
	result := s.scanFile(ctx, f)
	if result.err != nil {
		return result
	}
	// Truncate also syncs the complete members that the writer did not sync.
	if err := s.fileSystem.Truncate(ctx, f.tempName, result.validSize); err != nil {
		return recoveryResult{err: err}
	}
	result.err = s.publish(ctx, f, result.validSize)
	return result
}

// sealFile fences the file's writer, which may be alive although it has lost its lock.
func (s *Store) sealFile(ctx context.Context, f *pendingFile) error {
	if stem, isOpen := strings.CutSuffix(f.tempName, openExtension); isOpen {
		if err := s.fileSystem.Rename(ctx, f.tempName, stem+sealedExtension); err != nil {
			return err
		}
		f.tempName = stem + sealedExtension
	}
	return s.fileSystem.Seal(ctx, f.tempName)
}

func (s *Store) scanFile(ctx context.Context, f pendingFile) (result recoveryResult) {
	if err := s.scans.Acquire(ctx, 1); err != nil {
		return recoveryResult{err: err}
	}
	defer s.scans.Release(1)
	reader, err := s.fileSystem.Open(ctx, f.tempName)
	if err != nil {
		return recoveryResult{err: err}
	}
	defer func() { _ = reader.Close() }()
	result.validSize, result.totalSize, result.err = codec.FindValidPrefix(f.compression, reader)
	return result
}
