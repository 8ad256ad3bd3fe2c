package tail

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	lockSuffix      = ".lock"
	temporarySuffix = ".tmp"
)

var (
	// ErrLocked reports that another process uses the position file.
	ErrLocked = errors.New("is locked by another relay")
	// ErrDamaged reports a position file that cannot be used. Starting without it would duplicate or skip lines.
	ErrDamaged = errors.New("is damaged")
)

// positionFile replaces the position file atomically, under an exclusive lock.
type positionFile struct {
	path string
	lock *os.File // a separate file, since each write replaces the inode of path
}

func lockPositionFile(path string) (*positionFile, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("create the directory of the position file: %w", err)
	}
	lock, err := os.OpenFile(path+lockSuffix, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, fmt.Errorf("lock the position file: %w", err)
	}
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrLocked
	} else if err != nil {
		err = fmt.Errorf("cannot be locked: %w", err)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the position file %s %w", path, err), lock.Close())
	}
	return &positionFile{path: path, lock: lock}, nil
}

// unlock does not rely on Close, since a child process shares the descriptor between its fork and its exec.
func (p *positionFile) unlock() error {
	return errors.Join(syscall.Flock(int(p.lock.Fd()), syscall.LOCK_UN), p.lock.Close())
}

func (p *positionFile) write(stored storedPositions) error {
	data, err := json.Marshal(stored)
	if err == nil {
		err = replaceFile(p.path, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("write the position file: %w", err)
	}
	return nil
}

func replaceFile(path string, data []byte) error {
	temporary, err := os.Create(path + temporarySuffix)
	if err != nil {
		return err
	}
	_, err = temporary.Write(data)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil {
		return err
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

func readPositions(path string) (stored storedPositions, found bool, _ error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return stored, false, nil
	}
	if err != nil {
		return stored, false, fmt.Errorf("read the position file: %w", err)
	}
	if err = json.Unmarshal(data, &stored); err == nil {
		err = stored.validate()
	}
	if err != nil {
		const format = "the position file %s %w: %w; restore it, or delete it to begin again at source.start"
		return stored, false, fmt.Errorf(format, path, ErrDamaged, err)
	}
	return stored, true, nil
}
