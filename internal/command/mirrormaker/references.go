package mirrormaker

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The config providers that come with Kafka, by the aliases that Connect gives their classes.
const (
	environmentProvider = "EnvVar"
	directoryProvider   = "Directory"
	fileProvider        = "File"
)

var (
	// referencePattern matches ${provider:path:key} as Kafka's ConfigTransformer does, and also the ${NAME} of a file
	// that is a template for envsubst. Its groups are the provider, the path and the key.
	referencePattern    = regexp.MustCompile(`\$\{(?:([^}]*?):(?:([^}]*?):)?)?([^}]*?)\}`)
	variableNamePattern = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

type reference struct{ text, provider, path, key string }

// readProviders assumes the conventional names too, since a container's entry point may add the declarations.
func (i *importer) readProviders() {
	i.providers = map[string]string{
		"env": environmentProvider, "file": fileProvider, "dir": directoryProvider, "directory": directoryProvider,
	}
	for _, name := range i.file.find("config.providers").splitList() {
		class := i.file.find("config.providers." + name + ".class").value
		i.providers[name] = strings.TrimSuffix(class[strings.LastIndex(class, ".")+1:], "ConfigProvider")
	}
}

// parseReference returns the reference that is the whole of text, if its provider is known.
func (i *importer) parseReference(text string) (_ reference, found bool) {
	groups := referencePattern.FindStringSubmatch(text)
	if groups == nil || groups[0] != text {
		return reference{}, false
	}
	parsed := reference{text: text, path: groups[2], key: groups[3]}
	parsed.provider, found = i.providers[groups[1]]
	if groups[1] == "" && parsed.key == strings.ToUpper(parsed.key) && variableNamePattern.MatchString(parsed.key) {
		parsed.provider = environmentProvider
		found = true
	}
	return parsed, found
}

// translateReferences replaces each reference in text, which is no secret, with one that the relay resolves.
func (i *importer) translateReferences(text string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(match string) string {
		parsed, _ := i.parseReference(match)
		if parsed.provider == environmentProvider && parsed.path == "" && variableNamePattern.MatchString(parsed.key) {
			return i.referenceVariable(parsed.key, "the same value as for MirrorMaker")
		}
		description := "the value of " + match
		return i.referenceVariable(i.allocateName(cmp.Or(parsed.key, "value"), description), description)
	})
}

// referenceVariable records that the variable name is needed, and returns the reference to it.
func (i *importer) referenceVariable(name, description string) string {
	if !slices.ContainsFunc(i.Variables, func(variable Variable) bool { return variable.Name == name }) {
		i.Variables = append(i.Variables, Variable{name, description})
	}
	return "${env:" + name + "}"
}

// allocateName returns a variable name that is based on label, and is the same only for the same description.
func (i *importer) allocateName(label, description string) string {
	if name, found := i.externalNames[description]; found {
		return name
	}
	base := "KAFKA_" + strings.ToUpper(regexp.MustCompile(`\W+`).ReplaceAllString(label, "_"))
	name := base
	for suffix := 2; slices.Contains(slices.Collect(maps.Values(i.externalNames)), name); suffix++ {
		name = fmt.Sprint(base, "_", suffix)
	}
	i.externalNames[description] = name
	return name
}

// storeFile adds a file for the secret directory, and returns its path.
func (i *importer) storeFile(variableName, content string) string {
	file := File{strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(variableName, "KAFKA_"), "_", "-")), content}
	if !slices.Contains(i.Files, file) {
		i.Files = append(i.Files, file)
	}
	return filepath.Join(i.SecretDirectory, file.Name)
}

// addSecret adds the setting key, or key_file, without putting the value of secret in the YAML. An empty value is one
// that the file does not have. description says where the user finds the value.
func (c connection) addSecret(key string, secret property, description string) {
	parsed, isReference := c.parseReference(secret.value)
	isLiteral := secret.value != "" && !referencePattern.MatchString(secret.value)
	switch {
	case isReference && parsed.provider == directoryProvider:
		c.addSetting(key+"_file", path.Join(parsed.path, parsed.key), secret)
	case isReference:
		c.addSetting(key, c.translateReferences(secret.value), secret)
	case isLiteral && c.SecretDirectory != "":
		name := c.allocateName(c.alias+"."+key, description)
		c.addSetting(key+"_file", c.storeFile(name, secret.value+"\n"), secret)
	default:
		c.addSetting(key, c.referenceVariable(c.allocateName(c.alias+"."+key, description), description), secret)
	}
	if strings.TrimSpace(secret.value) != secret.value || strings.ContainsAny(secret.value, "\r\n\x00") {
		c.block(secret, "Change the secret: the relay takes one line, without white space at either end.")
	}
	if strings.ContainsRune(secret.value, utf8.RuneError) { // the properties library does not join surrogate pairs
		c.block(secret, "Set "+c.side+"."+key+" yourself: it has a character that import cannot decode.")
	}
}
