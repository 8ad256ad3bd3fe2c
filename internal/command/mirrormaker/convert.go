package mirrormaker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// converter builds the settings of one flow.
type converter struct {
	*importer
	flow     flow
	settings []setting
	blockers []Omission
	warnings []string
	errs     []error
}

// convertFlow returns the relay for f, which is the index-th of those that are converted.
func (i *importer) convertFlow(f flow, index int) (Relay, error) {
	const defaultHTTPPort = 9308
	c := &converter{importer: i, flow: f}
	name := f.source + "-to-" + f.target
	source := connection{c, "source", f.source, f.listConsumerKeys}
	destination := connection{c, "destination", f.target, f.listProducerKeys}

	source.convertBrokers()
	c.add("source.group", "kafka-relay-"+name, property{})
	destination.convertBrokers()
	policy := c.convertReplicationPolicy()
	c.convertTopics(policy)
	c.convertTuning()
	source.convertSecurity()
	destination.convertSecurity()
	c.convertSync()
	c.convertGuarantee()
	c.block(c.findConnectorProperty("transforms"), "Rewrite these as steps; docs/transforms.md has the equivalents.")
	if index > 0 {
		c.addWithComment("http.address", fmt.Sprint("127.0.0.1:", defaultHTTPPort+index), "one port for each relay")
	}
	if len(c.errs) == 0 {
		c.validateSettings()
	}
	relay := Relay{
		Flow: f.String(), FileName: name + ".yaml", YAML: c.renderYAML(), Blockers: c.blockers, Warnings: c.warnings,
	}
	return relay, errors.Join(c.errs...)
}

func (c *converter) convertTuning() {
	c.addOptional("source.rack", c.file.find(c.flow.listConsumerKeys("client.rack")...), "")
	c.addOptional("source.refresh_interval", c.findConnectorProperty("refresh.topics.interval.seconds"), "s")
	// An explicit earliest would disable the check that keeps a new group from copying every record again.
	reset := c.file.find(c.flow.listConsumerKeys("auto.offset.reset")...)
	if !strings.EqualFold(reset.value, "earliest") {
		c.addOptional("source.start", reset, "")
	}
	replicationFactor := c.findConnectorProperty("replication.factor")
	if replicationFactor.value != "-1" { // the broker's default
		c.addOptional("destination.new_topics.replication_factor", replicationFactor, "")
	}
	c.addOptional("destination.compression", c.file.find(c.flow.listProducerKeys("compression.type")...), "")
	c.addOptional("destination.batch_size", c.file.find(c.flow.listProducerKeys("batch.size")...), "")
	c.addOptional("destination.linger", c.file.find(c.flow.listProducerKeys("linger.ms")...), "ms")
}

func (c *converter) convertGuarantee() {
	support := c.file.find(c.flow.target + ".exactly.once.source.support") // a property of the target's worker
	if strings.EqualFold(c.requireLiteral(support), "enabled") {
		c.add("guarantee", "exactly_once", support)
	}
}

func (c *converter) findConnectorProperty(name string) property {
	return c.file.find(c.flow.listConnectorKeys(name)...)
}

// findExclusions returns name.exclude, or else name.blacklist, which MirrorMaker accepted until Kafka 4.0.
func (c *converter) findExclusions(name string) property {
	return c.file.find(
		slices.Concat(c.flow.listConnectorKeys(name+".exclude"), c.flow.listConnectorKeys(name+".blacklist"))...)
}

// findCustomClass returns the connector property name, unless it is absent or names Kafka's defaultClass.
func (c *converter) findCustomClass(name, defaultClass string) property {
	class := c.findConnectorProperty(name)
	if class.value == mirrorPackage+defaultClass {
		return property{}
	}
	return class
}

// block reports that the relay cannot replace MirrorMaker without p. It does nothing if p has no value.
func (c *converter) block(p property, reason string) {
	if p.value != "" {
		c.blockers = append(c.blockers, Omission{p.key, reason})
	}
}

// reject makes the import fail, because p is invalid. The message continues a sentence that begins with its key.
func (c *converter) reject(p property, format string, arguments ...any) {
	c.errs = append(c.errs, fmt.Errorf("%s %s", p.key, fmt.Sprintf(format, arguments...)))
}

// requireLiteral returns the value of a property that decides which settings there are.
func (c *converter) requireLiteral(p property) string {
	if referencePattern.MatchString(p.value) {
		c.reject(p, "has a ${...} reference, but import needs its value; replace it in a copy of the file")
		return ""
	}
	return p.value
}

func (c *converter) requireBool(p property) bool {
	value, err := parseBool(p)
	if err != nil {
		c.errs = append(c.errs, err)
	}
	return value
}

func parseBool(p property) (bool, error) {
	isTrue := strings.EqualFold(p.value, "true")
	if !isTrue && !strings.EqualFold(p.value, "false") {
		return false, fmt.Errorf("%s must be true or false, with no comment or reference on its line", p.key)
	}
	return isTrue, nil
}
