// Package mirrormaker converts the properties file of a dedicated MirrorMaker 2 cluster into relay settings.
// It follows MirrorMakerConfig and the connectors' configurations in Kafka 4.1. It reads no file that a property names.
package mirrormaker

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Options selects what [Import] converts, and where the settings expect their secrets.
type Options struct {
	// Flow is the only flow to convert, as source->target. If it is empty, all enabled flows are converted.
	Flow string
	// SecretDirectory is the absolute path of the directory for Result.Files. If it is empty, the settings reference
	// environment variables instead.
	SecretDirectory string
}

// Result is the outcome of [Import]. Only Files contains secrets.
type Result struct {
	Relays    []Relay
	Files     []File
	Variables []Variable
	Omissions []Omission
}

// Relay holds the settings for one flow.
type Relay struct {
	Flow, FileName, YAML string
	// Blockers are the properties without which the relay would not do what MirrorMaker does. If there are any, YAML
	// pauses every topic.
	Blockers []Omission
	// Warnings are differences from MirrorMaker that concern no single property.
	Warnings []string
}

// File is a password or PEM text that the settings expect in Options.SecretDirectory.
type File struct{ Name, Content string }

// Variable is an environment variable that the settings reference.
type Variable struct{ Name, Description string }

// Omission is a property that was not carried over.
type Omission struct{ Property, Reason string }

// importer holds the state that the flows of one file share.
type importer struct {
	Options
	Result
	file    *propertiesFile
	aliases []string
	// providers maps the name of each config provider to the short name of its class.
	providers    map[string]string
	enabledFlows []flow
	// externalNames maps the description of each value that is kept out of the YAML to its variable name.
	externalNames map[string]string
}

// Import converts the content of an mm2.properties file. No error includes a secret.
func Import(content []byte, options Options) (Result, error) {
	file, err := parseProperties(content)
	if err != nil {
		return Result{}, err
	}
	i := &importer{Options: options, file: file, externalNames: make(map[string]string)}
	if err := i.readAliases(); err != nil {
		return Result{}, err
	}
	i.readProviders()
	i.findEnabledFlows()
	flows, err := i.selectFlows()
	if err != nil {
		return Result{}, err
	}
	var errs []error
	for index, selected := range flows {
		relay, err := i.convertFlow(selected, index)
		i.Relays = append(i.Relays, relay)
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return Result{}, err
	}
	i.Omissions = i.listOmissions(flows)
	return i.Result, nil
}

func (i *importer) readAliases() error {
	for _, alias := range i.file.find("clusters").splitList() {
		if !regexp.MustCompile(`^[\w.-]+$`).MatchString(alias) {
			return fmt.Errorf("clusters has the alias %+q; use only ASCII letters, digits, dots, underscores and "+
				"hyphens, with commas between the aliases and no quotes or comment", alias)
		}
		if !slices.Contains(i.aliases, alias) {
			i.aliases = append(i.aliases, alias)
		}
	}
	switch {
	case len(i.aliases) >= 2:
		return nil
	case i.file.peek("connector.class").isSet():
		return errors.New("the file configures one Kafka Connect connector; " +
			"import takes the file of connect-mirror-maker.sh, which has a clusters property")
	}
	return fmt.Errorf("clusters must list at least two comma-separated aliases, but lists %d", len(i.aliases))
}

func (i *importer) selectFlows() ([]flow, error) {
	if len(i.enabledFlows) == 0 {
		return nil, fmt.Errorf("no flow between the aliases in clusters is enabled; it takes a line such as "+
			"%senabled = true, with nothing after the value", flow{i.aliases[0], i.aliases[1]}.keyPrefix())
	}
	if i.Flow == "" {
		return i.enabledFlows, nil
	}
	var names []string
	for _, enabled := range i.enabledFlows {
		if enabled.String() == i.Flow {
			return []flow{enabled}, nil
		}
		names = append(names, "'"+enabled.String()+"'")
	}
	return nil, fmt.Errorf("--flow is %q, but the enabled flows are %s", i.Flow, strings.Join(names, ", "))
}
