package mirrormaker

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

const (
	mirrorPackage         = "org.apache.kafka.connect.mirror."
	defaultTopicExclusion = `mm2.*\.internal, .*\.replica, __.*`
)

// replicationPolicy holds what names the replica topics of a flow.
type replicationPolicy struct {
	class, sourceAlias, targetAlias, separator property
}

func (i *importer) findReplicationPolicy(f flow) replicationPolicy {
	find := func(name, defaultValue string) property {
		return i.file.find(f.listConnectorKeys(name)...).withDefault(defaultValue)
	}
	return replicationPolicy{
		class:       find("replication.policy.class", mirrorPackage+"DefaultReplicationPolicy"),
		sourceAlias: find("source.cluster.alias", f.source),
		targetAlias: find("target.cluster.alias", f.target),
		separator:   find("replication.policy.separator", "."),
	}
}

// keepsNames reports whether a replica has the name of its source topic. Before IdentityReplicationPolicy existed,
// an empty alias and separator were the way to get that.
func (p replicationPolicy) keepsNames() bool {
	return p.class.value == mirrorPackage+"IdentityReplicationPolicy" ||
		p.class.value == "io.strimzi.kafka.connect.mirror.IdentityReplicationPolicy" ||
		p.sourceAlias.value+p.separator.value == ""
}

// detectsCycles reports whether the name of a replica shows which clusters it came through.
func (p replicationPolicy) detectsCycles() bool { return !p.keepsNames() && p.separator.value != "" }

func (c *converter) convertReplicationPolicy() replicationPolicy {
	policy := c.findReplicationPolicy(c.flow)
	class := c.requireLiteral(policy.class)
	c.requireLiteral(policy.separator)
	c.requireLiteral(policy.targetAlias)
	if policy.sourceAlias.value != "" {
		c.add("source.name", c.translateReferences(policy.sourceAlias.value), property{key: policy.sourceAlias.key})
	}
	switch {
	case policy.keepsNames():
		c.add("destination.topic", "{topic}", policy.class)
	case policy.sourceAlias.value == "":
		c.add("destination.topic", policy.separator.value+"{topic}", policy.separator)
	case policy.separator.isSet():
		c.add("destination.topic", "{source}"+policy.separator.value+"{topic}", policy.separator)
	default:
		c.add("destination.topic", "{source}.{topic}", policy.class)
	}
	if !policy.keepsNames() && class != mirrorPackage+"DefaultReplicationPolicy" {
		c.block(policy.class, "Set destination.topic, or a topic step, to the names that this class gives.")
	}
	if !policy.detectsCycles() && c.isInCycle(c.flow) {
		c.addWithComment("two_way", "true", "the flows form a cycle, and topic names do not show their origin")
		c.warnings = append(c.warnings, "With two_way, the relay also starts if its destination topics have "+
			"records. It recognizes only its own copies, so commit its start offsets before the first run.")
	}
	if policy.keepsNames() && slices.ContainsFunc(c.enabledFlows, c.sharesDestinationTopics) {
		c.addWithComment("destination.shared", "true", "another flow writes to the same topics")
	}
	return policy
}

// sharesDestinationTopics reports whether other evidently selects some of this flow's topics, and keeps their names.
func (c *converter) sharesDestinationTopics(other flow) bool {
	if other == c.flow || other.target != c.flow.target || !c.findReplicationPolicy(other).keepsNames() {
		return false
	}
	listPatterns := func(f flow) []string {
		return c.file.peek(f.listConnectorKeys("topics")...).withDefault(".*").splitList()
	}
	for _, own := range listPatterns(c.flow) {
		for _, others := range listPatterns(other) {
			if own == others || matchesAny([]string{own}, others) || matchesAny([]string{others}, own) {
				return true
			}
		}
	}
	return false
}

func (c *converter) convertTopics(policy replicationPolicy) {
	c.block(c.findCustomClass("topic.filter.class", "DefaultTopicFilter"),
		"Set source.topic_pattern and source.exclude_pattern to the topics that this class selects.")
	topics := c.findConnectorProperty("topics").withDefault(".*")
	exclusion := c.findExclusions("topics").withDefault(defaultTopicExclusion)
	included, excluded := c.convertSelection(topics, exclusion)
	if len(included) == 0 {
		c.reject(topics, "is empty, so the flow %s copies nothing; disable it, or select another with --flow", c.flow)
	}
	excluded = append(excluded, c.listImplicitExclusions(policy)...)

	// A missing topic is an error in source.topics, so that lists only the names that a pattern cannot select.
	var internalTopics []string
	for _, name := range included {
		if isSkippedByPatterns(name) && !strings.HasPrefix(name, "__") && !matchesAny(excluded, name) {
			internalTopics = append(internalTopics, name)
		}
	}
	c.addList("source.topics", internalTopics, topics)
	c.addList("source.topic_pattern", included, topics)
	c.addList("source.exclude_pattern", excluded, exclusion)
	c.warnAboutInternalTopics(slices.DeleteFunc(slices.Clone(included), isSkippedByPatterns), excluded)
}

// listImplicitExclusions returns patterns for the topics that MirrorMaker handles itself, whatever topics.exclude is.
func (c *converter) listImplicitExclusions(policy replicationPolicy) (patterns []string) {
	separator := regexp.QuoteMeta(policy.separator.value)
	if policy.detectsCycles() && kafka.CheckTopicName(policy.targetAlias.value) == nil {
		// Replicas of the target's topics, as in MirrorSourceConnector.isCycle. Unlike two_way, this covers those
		// that MirrorMaker wrote.
		patterns = append(
			patterns,
			fmt.Sprintf(`(.*%s)?%s%[1]s.+`, separator, regexp.QuoteMeta(policy.targetAlias.value)),
		)
	}
	if policy.separator.value != "." { // the relay's patterns omit these under the default separator
		patterns = append(patterns, "mm2.*"+separator+"internal", ".*"+separator+"checkpoints"+separator+"internal")
	}
	if slices.ContainsFunc(c.listFlows(), c.emitsHeartbeats) {
		var aliases []string
		for _, alias := range c.aliases {
			aliases = append(aliases, regexp.QuoteMeta(alias))
		}
		patterns = append(patterns, fmt.Sprintf(`((%s)%s)*heartbeats`, strings.Join(aliases, "|"), separator))
	}
	return patterns
}

// warnAboutInternalTopics warns if MirrorMaker may copy a topic that the relay's patterns omit.
func (c *converter) warnAboutInternalTopics(included, excluded []string) {
	isSelected := func(name string) bool { return matchesAny(included, name) && !matchesAny(excluded, name) }
	hasUnderscore := func(pattern string) bool { return strings.HasPrefix(strings.TrimPrefix(pattern, "^"), "_") }
	if slices.ContainsFunc([]string{"_schemas", "connect-offsets"}, isSelected) ||
		slices.ContainsFunc(included, hasUnderscore) {
		c.warnings = append(c.warnings, "Unlike MirrorMaker's, the relay's patterns omit Kafka Connect's topics and "+
			"names that begin with _, such as _schemas. To copy one, list it in source.topics.")
	}
}

// isSkippedByPatterns reports whether name is a topic name that source.topic_pattern never selects.
func isSkippedByPatterns(name string) bool {
	source := config.Source{TopicPattern: regexp.MustCompile(".*")}
	return kafka.CheckTopicName(name) == nil && !source.SelectsTopic(name)
}
