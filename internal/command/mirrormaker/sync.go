package mirrormaker

import "strings"

const defaultGroupExclusion = `console-consumer-.*, connect-.*, __.*`

func (c *converter) convertSync() {
	c.convertGroupSync()
	c.convertTopicConfigSync()
	if enabled, isEnabled := c.findFeature("sync.topic.acls", "true"); isEnabled {
		c.addOptional("sync.acls", enabled, "")
	}
}

// findFeature returns the property name.enabled, and whether the feature runs. A negative interval also disables it.
func (c *converter) findFeature(name, defaultValue string) (enabled property, isEnabled bool) {
	enabled = c.findConnectorProperty(name + ".enabled").withDefault(defaultValue)
	intervalName := name + ".interval.seconds"
	if strings.HasPrefix(c.file.peek(c.flow.listConnectorKeys(intervalName)...).value, "-") {
		c.findConnectorProperty(intervalName)
		return enabled, false
	}
	enabled.value = strings.ToLower(enabled.value)
	return enabled, c.requireBool(enabled)
}

func (c *converter) convertGroupSync() {
	enabled, syncsOffsets := c.findFeature("sync.group.offsets", "false")
	checkpoints, emitsCheckpoints := c.findFeature("emit.checkpoints", "true")
	groups := c.findConnectorProperty("groups").withDefault(".*")
	exclusion := c.findExclusions("groups").withDefault(defaultGroupExclusion)
	interval := c.findConnectorProperty("sync.group.offsets.interval.seconds")
	filter := c.findCustomClass("group.filter.class", "DefaultGroupFilter")
	var reason string
	switch {
	case !syncsOffsets:
		reason = "MirrorMaker commits no offsets without sync.group.offsets.enabled. To sync them, set sync.groups."
		if emitsCheckpoints {
			c.file.omit(checkpoints, reason)
		}
	case !emitsCheckpoints:
		reason = "MirrorMaker commits no offsets without checkpoints. To sync them, set sync.groups."
		c.file.omit(enabled, reason)
	case filter.isSet():
		reason = "Set sync.groups to the groups that group.filter.class selects."
		c.file.omit(enabled, reason)
	case groups.value == "":
		reason = "The groups property is empty, so no offsets are synced."
	}
	if reason != "" {
		for _, unused := range []property{groups, exclusion, interval, filter} {
			c.file.omit(unused, reason)
		}
		return
	}
	included, excluded := c.convertSelection(groups, exclusion)
	c.settings = append(c.settings,
		setting{key: "sync.groups", values: included, isList: true, origin: enabled, isOptional: true})
	if len(excluded) > 0 {
		c.settings = append(c.settings,
			setting{key: "sync.exclude_groups", values: excluded, isList: true, origin: exclusion, isOptional: true})
	}
	c.addOptional("sync.interval", interval, "s")
}

// convertTopicConfigSync leaves the sync off if the file filters configs, since the relay would overwrite a config that
// was kept different on purpose, such as a longer retention.
func (c *converter) convertTopicConfigSync() {
	enabled, isEnabled := c.findFeature("sync.topic.configs", "true")
	exclusion := c.findExclusions("config.properties")
	filter := c.findCustomClass("config.property.filter.class", "DefaultConfigPropertyFilter")
	const reason = "sync.topic_configs has no such filter, so it is left off. To keep a config different, " +
		"set it in destination.new_topics.config before you turn that on."
	switch {
	case !isEnabled:
		c.file.omit(exclusion, "Topic configs are not synced.")
		c.file.omit(filter, "Topic configs are not synced.")
	case exclusion.isSet() || filter.isSet():
		c.file.omit(enabled, reason)
		c.file.omit(exclusion, reason)
		c.file.omit(filter, reason)
	default:
		c.addOptional("sync.topic_configs", enabled, "")
	}
}
