package config

import (
	"maps"
	"slices"
	"strings"
)

// SettingsFile is the YAML file as it was read. Both fields are empty if there is none.
type SettingsFile struct{ Path, Text string }

// SettingsFile returns the file from which c was loaded.
func (c *Config) SettingsFile() SettingsFile { return c.file }

// Reload is [Load] with text as the content of c's file. Its errors include each change that needs a restart.
func (c *Config) Reload(text string) (Config, ValidationErrors) {
	defaults := Default()
	// A running relay has raised GOMAXPROCS, from which Default takes these two.
	defaults.CPUs = c.CPUs
	defaults.Workers = c.CPUs
	next, errs := load(defaults, SettingsFile{c.file.Path, text}, c.usesEnvironment)
	if len(errs) > 0 {
		return next, errs // a setting that is invalid would also appear to have changed
	}
	const message = "needs a restart to change; restart the relay, or restore the previous value"
	for _, setting := range c.listChangedSettings(&next) {
		switch {
		case c.StopAtEnd:
			errs.Add(&next, setting.key, "cannot change in a run with stop_at_end or source.until; start a new run")
		case setting.needsRestart:
			errs.Add(&next, setting.key, message)
		case c.Source.Readers != next.Source.Readers && c.Guarantee == ExactlyOnce &&
			setting.key == c.AllDestinations()[0].SettingKey("producers"):
			errs.Add(&next, setting.key, "is the reader count under exactly_once, so it "+message)
		}
	}
	return next, errs
}

// ListChangedKeys returns the sorted keys of the settings that differ in next. Formatting and comments do not count.
func (c *Config) ListChangedKeys(next *Config) (keys []string) {
	for _, setting := range c.listChangedSettings(next) {
		keys = append(keys, setting.key)
	}
	return keys
}

// listChangedSettings compares the values as written, since a secret is not formatted, and -24h is parsed differently
// each time.
func (c *Config) listChangedSettings(next *Config) (changed []setting) {
	previousSettings := c.indexSettings()
	nextSettings := next.indexSettings()
	allSettings := maps.Clone(previousSettings)
	maps.Copy(allSettings, nextSettings)
	for _, key := range slices.Sorted(maps.Keys(allSettings)) {
		setting := allSettings[key]
		// A different spelling, or an explicit default, is no reason for a restart.
		isRespelled := setting.needsRestart && hasEqualDisplay(previousSettings[key], nextSettings[key])
		if c.writtenValues[key] != next.writtenValues[key] && !isRespelled {
			changed = append(changed, setting)
		}
	}
	return changed
}

// hasEqualDisplay takes the zero setting for a destination that one Config lacks.
func hasEqualDisplay(a, b setting) bool {
	return a.format != nil && b.format != nil && a.format() == b.format() && !strings.Contains(a.format(), hiddenValue)
}

// indexSettings returns all settings by key, including those of named destinations.
func (c *Config) indexSettings() map[string]setting {
	settings := c.settings()
	for _, destination := range c.Destinations {
		settings = append(settings, destination.namedSettings()...)
	}
	byKey := make(map[string]setting)
	for _, setting := range settings {
		byKey[setting.key] = setting
	}
	return byKey
}
