package config

import (
	"slices"
	"strings"
)

// DefaultOrigin is the Origin of a setting that is not set.
const DefaultOrigin = "default"

// SettingDescription is one setting, formatted for kafka-relay check and for the docs.
type SettingDescription struct {
	Key  string
	Help string // empty if the docs describe the key elsewhere, as for the destination's security keys
	// Value is the effective value with secrets hidden, or empty if there is none.
	Value string
	// DefaultText describes the default, if Value does not show it.
	DefaultText string
	// Origin is the environment variable or file line that set the value, or "default".
	Origin string
	// NeedsRestart is set if a reload cannot change the value.
	NeedsRestart bool
}

// DescribeSettings returns every setting with its effective value.
func (c *Config) DescribeSettings() (descriptions []SettingDescription) {
	for _, setting := range c.listDisplayedSettings() {
		description := SettingDescription{
			Key: setting.key, Help: setting.help, Value: setting.format(), DefaultText: setting.defaultText,
			Origin: "default", NeedsRestart: setting.needsRestart,
		}
		if origin, found := c.origins[setting.key]; found {
			description.Origin = origin.String()
		} else if setting.isMap && description.Value != "" {
			description.Origin = EnvVariable(setting.key) + "_*"
		}
		descriptions = append(descriptions, description)
	}
	return descriptions
}

// DescribeSettings returns the key and the value of each setting in which e differs from an empty entry.
func (e TopicEntry) DescribeSettings() (descriptions []SettingDescription) {
	defaults := new(TopicEntry).settings()
	for i, setting := range e.settings() {
		if setting.format() != defaults[i].format() {
			descriptions = append(descriptions, SettingDescription{Key: setting.key, Value: setting.format()})
		}
	}
	return descriptions
}

// listDisplayedSettings omits the unset keys of named destinations, which are too many to display.
func (c *Config) listDisplayedSettings() []setting {
	settings := c.settings()
	if len(c.Destinations) == 0 {
		return settings
	}
	var named []setting
	for _, destination := range c.Destinations {
		named = append(named, slices.DeleteFunc(destination.namedSettings(), func(s setting) bool {
			return !c.IsSet(s.key) && (!s.isMap || s.format() == "")
		})...)
	}
	settings = slices.DeleteFunc(settings, func(s setting) bool { return strings.HasPrefix(s.key, "destination.") })
	index := slices.IndexFunc(settings, func(s setting) bool { return s.key == destinationsKey })
	return slices.Replace(settings, index, index+1, named...)
}
