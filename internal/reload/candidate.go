package reload

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/fingerprint"
)

// secretFileKey stands for a changed hash secret among the keys of changed settings.
const secretFileKey = "secret_file"

// candidate is one version of the settings, with the secrets that they refer to.
type candidate struct {
	config config.Config
	input  fingerprint.Input
}

func newCandidate(cfg config.Config) candidate {
	return candidate{config: cfg, input: fingerprint.ReadInput(&cfg)}
}

func (c *candidate) listPaths() []string {
	paths := slices.Collect(maps.Keys(c.input.SecretsByFile))
	if c.config.SettingsFile().Path != "" {
		paths = append(paths, c.config.SettingsFile().Path)
	}
	return paths
}

// listChangedKeys returns the names of what differs in next.
func (c *candidate) listChangedKeys(next *candidate) []string {
	keys := c.config.ListChangedKeys(&next.config)
	for path, secret := range next.input.SecretsByFile {
		if previous, found := c.input.SecretsByFile[path]; found && previous != secret {
			return append(keys, secretFileKey)
		}
	}
	return keys
}

// checkComplete fails closed for files that a writer may have left unfinished, since those would mask less.
func (c *candidate) checkComplete(next *candidate, files map[string]fileVersion) error {
	const format = "the file %s was overwritten in place and %s, so it may be partly written; " +
		"if it is complete, send SIGHUP, or rename a new file over it"
	var errs []error
	previousText := c.config.SettingsFile().Text
	file := next.config.SettingsFile()
	if len(listContentLines(file.Text)) == 0 && len(listContentLines(previousText)) > 0 {
		errs = append(errs, fmt.Errorf("the file %s is empty; to remove all of its settings, write {}", file.Path))
	} else if files[file.Path].isOverwritten && mayBeTruncated(previousText, file.Text) {
		errs = append(errs, fmt.Errorf(format, file.Path, "lacks its previous end"))
	}
	for _, path := range slices.Sorted(maps.Keys(next.input.SecretsByFile)) {
		if files[path].isOverwritten && len(next.input.SecretsByFile[path]) < len(c.input.SecretsByFile[path]) {
			errs = append(errs, fmt.Errorf(format, path, "is shorter"))
		}
	}
	return errors.Join(errs...)
}
