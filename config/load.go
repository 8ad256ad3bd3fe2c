package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

// maxDestinations keeps their partitioning rules within Kafka's 4 KiB limit on commit metadata.
const maxDestinations = 32

// Load reads the YAML file at path, or at RELAY_CONFIG if path is empty, and then the environment, which overrides it.
// The Config holds every valid value even if there are errors, so that callers can append their own checks' errors.
func Load(path string) (Config, ValidationErrors) {
	return readAndLoad(cmp.Or(path, getTrimmedEnv(configFileVariable)), true)
}

// LoadFile reads the file at path and ignores RELAY_ variables. It still expands ${env:NAME} references.
func LoadFile(path string) (Config, ValidationErrors) { return readAndLoad(path, false) }

// LoadText is [LoadFile] for the content of a file.
func LoadText(text string) (Config, ValidationErrors) {
	return load(Default(), SettingsFile{Path: "settings.yaml", Text: text}, false)
}

// loader builds one Config, and collects the errors in it.
type loader struct {
	Config
	errs ValidationErrors
	// knownSettings grows with each named destination that is declared.
	knownSettings []setting
	yamlValues    map[string]yamlValue       // by key, from the file and from RELAY_DESTINATIONS
	envEntries    map[string][]entryVariable // by the key of a map setting
	// referencedVariables are those in the file's ${env:NAME} references. They may begin with RELAY_.
	referencedVariables []string
}

// yamlValue is the unparsed value of a setting.
type yamlValue struct {
	node   *yaml.Node
	origin origin
}

func readAndLoad(path string, useEnvironment bool) (_ Config, errs ValidationErrors) {
	file := SettingsFile{Path: path}
	if path != "" {
		var err error
		if file.Text, err = strictyaml.ReadFile(path); err != nil {
			errs.addAtLocation("the file "+path, err.Error())
			return Default(), errs
		}
	}
	return load(Default(), file, useEnvironment)
}

func load(defaults Config, file SettingsFile, useEnvironment bool) (Config, ValidationErrors) {
	l := loader{Config: defaults, yamlValues: make(map[string]yamlValue)}
	l.file = file
	l.usesEnvironment = useEnvironment
	l.writtenValues = make(map[string]string)
	l.origins = make(map[string]origin)
	l.substitutions = make(map[string][]substitution)
	l.knownSettings = slices.DeleteFunc(l.settings(), func(s setting) bool { return s.key == destinationsKey })
	if !l.parseFile() {
		return l.Config, l.errs // validation would only add misleading errors about missing settings
	}
	if useEnvironment {
		l.scanEnvironment()
	}
	l.applySettings(useEnvironment)
	l.Client = l.resolveClient()
	l.validateConfig()
	return l.Config, l.errs
}

// declareDestination adds the destination called name and its settings, unless it already exists.
func (l *loader) declareDestination(name string) error {
	side := Side(destinationsKey + "." + name)
	// Names that differ only in hyphens and underscores map to the same environment variables.
	existing := findFirst(l.Destinations, func(d *Destination) bool { return EnvVariable(d.Name) == EnvVariable(name) })
	switch {
	case existing != nil && existing.Name == name:
		return nil
	case existing != nil:
		return fmt.Errorf("has the same environment variables as destination %s; rename one", existing.Name)
	case !regexp.MustCompile(`^[a-z][a-z0-9_-]{0,31}$`).MatchString(name) || name == string(SideSource):
		return errors.New("has an invalid name; use up to 32 ASCII letters, digits, underscores and hyphens, " +
			"beginning with a letter. The name source is reserved")
	case len(l.Destinations) == maxDestinations:
		return fmt.Errorf("exceeds the limit of %d destinations", maxDestinations)
	}
	destination := new(newDestination(name, side))
	l.Destinations = append(l.Destinations, destination)
	l.knownSettings = append(l.knownSettings, destination.namedSettings()...)
	return nil
}

// applySettings parses each setting from its environment variable or, if that is empty, from yamlValues.
// The entries of a map setting are merged from both.
func (l *loader) applySettings(useEnvironment bool) {
	// Viper receives YAML nodes rather than the file, because its parser lower-cases field names and reads 0123 as 83.
	layers := viper.New()
	for key, value := range l.yamlValues {
		layers.SetDefault(key, value)
	}
	for _, setting := range l.knownSettings {
		variable := EnvVariable(setting.key)
		if useEnvironment && getTrimmedEnv(variable) != "" {
			layers.MustBindEnv(setting.key, variable)
		}
		switch value := layers.Get(setting.key).(type) {
		case yamlValue:
			l.applyValue(setting, setting.key, value.node, value.origin)
		case string:
			if overridden, found := l.yamlValues[setting.key]; found && setting.isMap {
				l.applyValue(setting, setting.key, overridden.node, overridden.origin)
			}
			l.applyValue(setting, setting.key, newTextNode(value), origin{variable: variable})
		}
		for _, entry := range l.envEntries[setting.key] {
			key := setting.key + "." + canonicalizeProperty(entry.name)
			node := newEntryNode(entry.name, newTextNode(entry.value))
			l.applyValue(setting, key, node, origin{variable: entry.variable})
		}
	}
}

// applyValue parses node into the field of setting. key is setting.key, or the key of one entry of a map setting.
func (l *loader) applyValue(setting setting, key string, node *yaml.Node, origin origin) {
	if origin.file != "" && isBlank(new(expander).expandNode(node, []string{key})) {
		return // ${env:NAME:-} leaves the setting unset
	}
	l.origins[key] = origin
	if setting.parseText != nil {
		var err error
		if node, err = setting.parseText(node); err != nil {
			l.errs.AddError(&l.Config, key, err)
			return
		}
	}
	var references expander
	if origin.file != "" {
		node = references.expandNode(node, []string{key})
		l.substitutions[key] = references.substitutions
	}
	l.writtenValues[setting.key] += strictyaml.Canonicalize(node)
	// AddError drops the errors that follow an unresolved reference. Structural errors in steps and routes are not
	// caused by one, and kafka-relay test needs them when it overrides an unresolved secret, so they go first.
	errs := []error{errors.Join(references.errs...), setting.set(node)}
	if key == stepsKey || key == routesKey || key == topicsKey {
		slices.Reverse(errs)
	}
	l.errs.AddError(&l.Config, key, errors.Join(errs...))
}

func getTrimmedEnv(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

func isBlank(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && strings.TrimSpace(node.Value) == ""
}

func newTextNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// newEntryNode returns the mapping {name: value}.
func newEntryNode(name string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{newTextNode(name), value}}
}
