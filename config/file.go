package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
)

// documentReader collects the settings in one YAML document. Sections may be nested or written as dotted keys.
type documentReader struct {
	*loader
	origin origin                // its line is that of the current entry
	nodes  map[string]*yaml.Node // by key
}

// parseFile reads the settings in l.file. It returns false if that is neither empty nor a YAML map.
func (l *loader) parseFile() bool {
	path := l.file.Path
	root, err := strictyaml.Parse(l.file.Text)
	if err == nil && root != nil && root.Kind != yaml.MappingNode {
		err = errors.New("must be a YAML map with sections such as source and destination")
	}
	if err != nil {
		l.errs.addAtLocation("the file "+path, err.Error())
	} else if root != nil {
		l.referencedVariables = findReferencedVariables(root)
		l.readYAML("", root, origin{file: path})
	}
	return err == nil
}

// readYAML stores the settings under root in yamlValues, with prefix before each key. They override earlier values.
func (l *loader) readYAML(prefix string, root *yaml.Node, origin origin) {
	reader := documentReader{loader: l, origin: origin, nodes: make(map[string]*yaml.Node)}
	reader.readSection(prefix, root)
	for key, node := range reader.nodes {
		origin.line = node.Line
		l.yamlValues[key] = yamlValue{node, origin}
	}
}

func (r *documentReader) readSection(prefix string, mapping *yaml.Node) {
	for name, node := range strictyaml.Entries(mapping) {
		r.origin.line = name.Line
		r.readEntry(prefix+strictyaml.NormalizeKey(name), node)
	}
}

// readEntry reads node as a setting, as one entry of a map setting, or as a section, depending on key.
func (r *documentReader) readEntry(key string, node *yaml.Node) {
	if suffix, isNamed := strings.CutPrefix(key, destinationsKey+"."); isNamed {
		name, _, _ := strings.Cut(suffix, ".")
		if err := r.declareDestination(name); err != nil {
			key, _, _ = strings.Cut(key, ":") // the remainder is a value, which may be a secret
			r.rejectEntry(key, err.Error())
			return
		}
		if name == suffix {
			r.origins[key] = r.origin
		}
	}
	var knownKeys []string
	for _, setting := range r.knownSettings {
		if key == setting.key {
			r.storeNode(setting, node)
			return
		}
		if name, found := strings.CutPrefix(key, setting.key+"."); found && setting.isMap {
			r.storeNode(setting, newEntryNode(name, node))
			return
		}
		knownKeys = append(knownKeys, setting.key)
	}
	isSection := key == destinationsKey ||
		slices.ContainsFunc(knownKeys, func(known string) bool { return strings.HasPrefix(known, key+".") })
	switch {
	case !isSection:
		r.rejectUnknownKey(key, knownKeys)
	case node.Kind == yaml.MappingNode:
		r.readSection(key+".", node)
	case !strictyaml.IsNull(node):
		r.rejectEntry(key, "is a section; indent its settings below it, each with a space after the colon")
	}
}

// storeNode stores node as the value of setting. A map setting may occur several times, and its entries are merged.
func (r *documentReader) storeNode(setting setting, node *yaml.Node) {
	previous := r.nodes[setting.key]
	switch {
	case strictyaml.IsNull(node), isBlank(node):
	case previous == nil:
		node.Line = r.origin.line
		r.nodes[setting.key] = node
	case setting.isMap && previous.Kind == yaml.MappingNode && node.Kind == yaml.MappingNode:
		previous.Content = append(previous.Content, node.Content...)
	default:
		r.rejectEntry(setting.key, "is set twice; remove one")
	}
}

func (r *documentReader) rejectUnknownKey(key string, knownKeys []string) {
	end := strings.IndexAny(key, ":=")
	if end >= 0 {
		key = key[:end] // the remainder is a value, which may be a secret
	}
	for _, known := range knownKeys {
		knownKeys = append(knownKeys, getParentKey(known)) // key may be a misspelt section
	}
	r.rejectEntry(key, formatUnknownSetting(key, knownKeys))
}

func (r *documentReader) rejectEntry(key, message string) {
	r.errs.addAtLocation(fmt.Sprintf("%s in %s", key, r.origin), message)
}
