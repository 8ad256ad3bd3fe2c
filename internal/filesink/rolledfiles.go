package filesink

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/filesink/store"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

// maxEvictedNames bounds the memory for detecting that file.max_open is too low.
const maxEvictedNames = 1 << 14

// rolledFile is the open file of one resolved name.
type rolledFile struct {
	store.File
	size                 int
	createdAt, writtenAt time.Time
}

// rolledFileSet holds the open files of a RollingWriter, by resolved name. Calls of find, create and complete for
// different names may be concurrent with each other, but with no other call.
type rolledFileSet struct {
	settings config.File
	store    store.Store
	log      *zap.Logger

	mutex  sync.Mutex
	byName map[string]*rolledFile
	namer  *rolledNamer
	// evictedNames has the hashes of names that were evicted since evictionsStart. An eviction is harmless if its name
	// is never used again, as in a backfill of names with a time placeholder.
	evictedNames   map[uint64]bool
	evictionsStart time.Time
	seed           maphash.Seed
}

func newRolledFileSet(settings config.File, target store.Store, log *zap.Logger) *rolledFileSet {
	return &rolledFileSet{
		settings: settings, store: target, log: log, byName: make(map[string]*rolledFile),
		namer: newRolledNamer(settings), evictedNames: make(map[uint64]bool), seed: maphash.MakeSeed(),
	}
}

// find returns nil if name has no open file.
func (s *rolledFileSet) find(name string) *rolledFile {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.byName[name]
}

func (s *rolledFileSet) findOrCreate(ctx context.Context, name string) (*rolledFile, error) {
	if f := s.find(name); f != nil {
		return f, nil
	}
	now := time.Now()
	s.mutex.Lock()
	rolledName := s.namer.generateName(name, now)
	s.mutex.Unlock()
	created, err := s.store.Create(ctx, rolledName)
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if now.Sub(s.evictionsStart) < s.settings.RollInterval && s.evictedNames[maphash.String(s.seed, name)] {
		s.log.Warn(logevent.FilesRolledEarly, zap.Int("max_open", s.settings.MaxOpen))
	}
	s.byName[name] = &rolledFile{File: created, createdAt: now, writtenAt: now}
	return s.byName[name], nil
}

func (s *rolledFileSet) complete(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.byName[name].Complete()
	delete(s.byName, name)
}

func (s *rolledFileSet) completeAll() {
	for name := range s.byName {
		s.complete(name)
	}
}

// completeExpired returns the delay until a file can next expire, even one that does not exist yet.
func (s *rolledFileSet) completeExpired(now time.Time) time.Duration {
	delay := min(s.settings.RollInterval, s.settings.IdleTimeout)
	for name, f := range s.byName {
		remaining := min(s.settings.RollInterval-now.Sub(f.createdAt), s.settings.IdleTimeout-now.Sub(f.writtenAt))
		if remaining <= 0 {
			s.complete(name)
		} else {
			delay = min(delay, remaining)
		}
	}
	return delay
}

// evictFor completes the least recently written files, until the files of batches fit within file.max_open.
func (s *rolledFileSet) evictFor(batches []*fileBatch) {
	if len(s.byName)+len(batches) <= s.settings.MaxOpen {
		return
	}
	others := maps.Clone(s.byName)
	for _, batch := range batches {
		delete(others, batch.name)
	}
	excessCount := len(others) + len(batches) - s.settings.MaxOpen
	if excessCount <= 0 {
		return
	}
	if time.Since(s.evictionsStart) >= s.settings.RollInterval {
		clear(s.evictedNames)
		s.evictionsStart = time.Now()
	}
	oldestFirst := slices.SortedFunc(maps.Keys(others), func(a, b string) int {
		return others[a].writtenAt.Compare(others[b].writtenAt)
	})
	for _, name := range oldestFirst[:excessCount] {
		s.complete(name)
		if len(s.evictedNames) < maxEvictedNames {
			s.evictedNames[maphash.String(s.seed, name)] = true
		}
	}
}
