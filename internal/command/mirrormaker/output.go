package mirrormaker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// WriteFiles writes the settings of each relay and the secrets into directory, which it creates if needed. Only their
// owner can read them. If one of the files exists, it writes none.
func (r Result) WriteFiles(directory string) error {
	files := slices.Clone(r.Files)
	for _, relay := range r.Relays {
		files = append(files, File{relay.FileName, relay.YAML})
	}
	for _, file := range files {
		path := filepath.Join(directory, file.Name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s: %w; remove it, or choose another directory", path, fs.ErrExist)
		}
	}
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	for _, file := range files {
		output, err := os.OpenFile(filepath.Join(directory, file.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = output.WriteString(file.Content)
		if err := errors.Join(err, output.Close()); err != nil {
			return err
		}
	}
	return nil
}
