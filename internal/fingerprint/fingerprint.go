// Package fingerprint identifies the steps and hash secrets of a configuration, so that replicas can be compared.
package fingerprint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/argon2"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/transform/builtin"
)

// None is the fingerprint of settings without steps or routes.
const None = "none"

// Input is what a fingerprint covers. It contains secrets, so it must not be displayed.
type Input struct {
	// SecretsByFile has an entry for each secret_file of a hash step. It is empty if the file has no valid secret.
	SecretsByFile map[string]string

	group string
	lines []string // canonical
	// mayHaveSecret is set by a hash step, an environment variable, or the options of a plug-in.
	mayHaveSecret bool
}

// ReadInput reads the secret files of cfg. It ignores errors, which the validation of the steps reports.
func ReadInput(cfg *config.Config) Input {
	input := Input{SecretsByFile: make(map[string]string), group: cfg.Source.Group}
	input.mayHaveSecret = cfg.HasVariablesInSteps()
	input.addSteps(cfg.Transforms)
	// An entry without steps matters only if it takes topics from a later entry that has some.
	var entries config.TopicEntries
	for index, entry := range cfg.Topics {
		if len(entry.Transforms) > 0 {
			entries = cfg.Topics[:index+1]
		}
	}
	for _, entry := range entries {
		input.addLine("topics", entry.Pattern())
		input.addSteps(entry.Transforms)
	}
	for _, route := range cfg.Routes {
		input.addLine("route", route.To, route.When, route.Tombstones, fmt.Sprint(route.Otherwise))
		input.addSteps(route.Steps)
	}
	return input
}

// Compute returns the fingerprint. Anyone who knows the steps can test a guessed secret against it, so if they may have
// one it is derived like a password hash, with the consumer group as the salt.
func (i *Input) Compute() string {
	const displayedBytes = 6
	const passCount, memoryKiB = 5, 7 << 10 // of OWASP's equivalent Argon2id settings, the one with the least memory
	if len(i.lines) == 0 {
		return None
	}
	digest := sha256.Sum256([]byte(strings.Join(i.lines, "\n")))
	key := digest[:]
	if i.mayHaveSecret {
		key = argon2.IDKey(key, []byte("kafka-relay fingerprint "+i.group), passCount, memoryKiB, 1, sha256.Size)
	}
	return hex.EncodeToString(key[:displayedBytes])
}

func (i *Input) addLine(fields ...string) { i.lines = append(i.lines, fmt.Sprintf("%q", fields)) }

func (i *Input) addSteps(specs []step.Spec) {
	for _, spec := range specs {
		name := strings.ToLower(spec.Name)
		i.mayHaveSecret = i.mayHaveSecret || name == "hash" || spec.Options != nil && !isBuiltIn(name)
		i.addLine("step", name, spec.When, spec.In, spec.Tombstones)
		if spec.Options == nil || spec.Options.Kind != yaml.MappingNode {
			i.addLine(canonicalizeValue(spec.Options))
			continue
		}
		secret, file := builtin.ReadHashSecret(spec)
		if file != "" {
			i.SecretsByFile[file] = secret
		}
		var options []string
		for key, value := range strictyaml.Entries(spec.Options) {
			if secret == "" || !strings.HasPrefix(strictyaml.NormalizeKey(key), "secret") {
				options = append(options, fmt.Sprintf("%q %s", key.Value, canonicalizeValue(value)))
			}
		}
		if name != "set" && name != "rename" { // their keys are fields, which are edited in order
			slices.Sort(options)
		}
		i.addLine(append(options, secret)...) // the secret itself, wherever it is stored
	}
}

func isBuiltIn(name string) bool {
	hasName := func(definition step.Definition) bool { return definition.Name == name }
	return slices.ContainsFunc(builtin.ListDefinitions(nil), hasName)
}

// canonicalizeValue ignores the final line break of a block scalar, such as a jq program.
func canonicalizeValue(node *yaml.Node) string {
	if node != nil && node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		node = &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: strings.TrimSuffix(node.Value, "\n")}
	}
	return strictyaml.Canonicalize(node)
}
