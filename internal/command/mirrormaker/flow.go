package mirrormaker

import (
	"slices"
	"strings"
)

// flow is a direction of replication, between two cluster aliases.
type flow struct{ source, target string }

func (f flow) String() string { return f.source + "->" + f.target }

func (f flow) keyPrefix() string { return f.String() + "." }

// listConnectorKeys returns the keys that set the connector property name, highest precedence first.
func (f flow) listConnectorKeys(name string) []string { return []string{f.keyPrefix() + name, name} }

// listConsumerKeys returns the keys that set name for the consumer that reads the source's records, highest precedence
// first. MirrorMakerConfig copies a cluster's connection properties under source.consumer, so they override the flow's
// consumer properties.
func (f flow) listConsumerKeys(name string) []string {
	keys := []string{f.keyPrefix() + "source.consumer." + name, f.source + ".consumer." + name}
	if !isConnectionProperty(name) {
		return append(keys, f.keyPrefix()+"consumer."+name)
	}
	return append(keys,
		f.source+"."+name, name, f.keyPrefix()+"consumer."+name, f.keyPrefix()+"source.cluster."+name)
}

// listProducerKeys is listConsumerKeys for the producer that writes the records. That belongs to the Connect worker,
// which sees no flow property other than producer.override.
func (f flow) listProducerKeys(name string) []string {
	keys := []string{f.keyPrefix() + "producer.override." + name, f.target + ".producer." + name}
	if isConnectionProperty(name) {
		keys = append(keys, f.target+"."+name, name)
	}
	return keys
}

// isConnectionProperty reports whether name is in MirrorClientConfig.CLIENT_CONFIG_DEF. Only those apply to a client
// without a consumer, producer or admin prefix.
func isConnectionProperty(name string) bool {
	return name == "bootstrap.servers" || name == "security.protocol" ||
		strings.HasPrefix(name, "ssl.") || strings.HasPrefix(name, "sasl.")
}

func (i *importer) listFlows() (flows []flow) {
	for _, source := range i.aliases {
		for _, target := range i.aliases {
			if source != target {
				flows = append(flows, flow{source, target})
			}
		}
	}
	return flows
}

func (i *importer) findEnabledFlows() {
	for _, candidate := range i.listFlows() {
		enabled := i.file.find(candidate.listConnectorKeys("enabled")...).withDefault("false")
		isEnabled, err := parseBool(enabled)
		if err != nil {
			i.file.omit(enabled, "The value is neither true nor false, so MirrorMaker does not run the flow.")
		}
		// Without a flow property, MirrorMaker starts a worker for the flow only if it emits heartbeats.
		if isEnabled && (enabled.key != "enabled" || i.emitsHeartbeats(candidate)) {
			i.enabledFlows = append(i.enabledFlows, candidate)
		}
	}
}

func (i *importer) emitsHeartbeats(f flow) bool {
	enabled := i.file.peek(f.listConnectorKeys("emit.heartbeats.enabled")...).withDefault("true")
	return strings.EqualFold(enabled.value, "true")
}

// isInCycle reports whether the enabled flows lead from the target of f back to its source.
func (i *importer) isInCycle(f flow) bool {
	reached := []string{f.target}
	for index := 0; index < len(reached); index++ {
		for _, next := range i.enabledFlows {
			if next.source == reached[index] && !slices.Contains(reached, next.target) {
				reached = append(reached, next.target)
			}
		}
	}
	return slices.Contains(reached, f.source)
}
