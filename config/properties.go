package config

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// canonicalizeProperty resolves librdkafka's aliases, so that an alias can neither bypass validation nor set the same
// property a second time.
func canonicalizeProperty(name string) string {
	name = strings.TrimPrefix(name, "topic.")
	switch name {
	case "metadata.refresh.interval.ms", "metadata.refresh.fast.interval.ms", "metadata.refresh.fast.cnt",
		"metadata.refresh.sparse", "metadata.propagation.max.ms", "blacklist":
		return "topic." + name // the prefix is part of these canonical names
	}
	canonicalNames := map[string]string{
		"metadata.broker.list":     "bootstrap.servers",
		"request.required.acks":    "acks",
		"message.send.max.retries": "retries",
		"delivery.timeout.ms":      "message.timeout.ms",
		"queue.buffering.max.ms":   "linger.ms",
		"compression.codec":        "compression.type",
		"auto.commit.enable":       "enable.auto.commit",
		"max.in.flight":            "max.in.flight.requests.per.connection",
		"fetch.message.max.bytes":  "max.partition.fetch.bytes",
		"sasl.mechanisms":          "sasl.mechanism",
		"log.level":                "log_level",
	}
	return cmp.Or(canonicalNames[name], name)
}

// findReplacementKey returns the setting to use instead of a raw property of connection, or "" if there is none.
// Most such properties are rejected under both clients, because they would conflict with the setting.
func findReplacementKey(connection Connection, property string, client Client) string {
	if client == ClientFranz { // confluent accepts these
		switch property {
		case "fetch.max.bytes", "max.partition.fetch.bytes", "queued.min.messages", "queued.max.messages.kbytes":
			return "memory_limit"
		case "debug", "log_level":
			return "log.level"
		}
	}
	key := map[string]string{
		"bootstrap.servers":                  connection.SettingKey("brokers"),
		"group.id":                           "source.group",
		"group.protocol":                     "source.group_protocol",
		"group.instance.id":                  "source.instance_id",
		"auto.offset.reset":                  "source.start",
		"auto.commit.interval.ms":            "source.commit_interval",
		"session.timeout.ms":                 "source.session_timeout",
		"topic.metadata.refresh.interval.ms": "source.refresh_interval",
		"topic.blacklist":                    "source.exclude_pattern",
		"linger.ms":                          "destination.linger",
		"batch.size":                         "destination.batch_size",
		"batch.num.messages":                 "destination.batch_size",
		"message.max.bytes":                  "destination.batch_size",
		"compression.type":                   "destination.compression",
		"partitioner":                        "destination.partitioning",
		"sticky.partitioning.linger.ms":      "destination.partitioning",
		"allow.auto.create.topics":           "destination.create_topics",
		"queue.buffering.max.messages":       "memory_limit",
		"queue.buffering.max.kbytes":         "memory_limit",
	}[property]
	if relativeKey, found := strings.CutPrefix(key, "destination."); found && connection.Side != SideSource {
		return connection.SettingKey(relativeKey)
	}
	return key
}

// getReservationReason returns why only the relay may set property, or "" if users may set it.
func getReservationReason(property string) string {
	const managedClient = "the relay manages the client's internals"
	switch property {
	case "acks", "enable.idempotence", "enable.gapless.guarantee", "retries", "message.timeout.ms",
		"delivery.report.only.error", "queuing.strategy", "transactional.id", "transaction.timeout.ms":
		return "the relay requires idempotent, ordered writes that all in-sync replicas acknowledge"
	case "enable.auto.commit", "enable.auto.offset.store", "offset.store.method", "enable.partition.eof":
		return "the relay commits only the offsets of records that the destination has acknowledged"
	case "isolation.level":
		return "the relay always uses read_committed, so that it never relays aborted transactions"
	case "check.crcs":
		return "a corrupt batch would be relayed with a new, valid checksum"
	case "partition.assignment.strategy", "group.protocol.type", "group.remote.assignor", "max.poll.interval.ms":
		return "the relay manages group membership so that a rebalance causes no duplicates"
	case "plugin.library.paths", "log.queue", "default.topic.config", "statistics.interval.ms":
		return managedClient
	}
	if strings.HasPrefix(property, "go.") {
		return managedClient
	}
	return ""
}

func isSecretProperty(name string) bool {
	return regexp.MustCompile(`password|passphrase|secret|username|pem|token|config|extensions|assertion|key`).
		MatchString(name)
}

// validateProperties never includes a value in an error, because a secret may be set under a misspelt name.
func (l *loader) validateProperties(connection Connection) {
	properties := connection.Properties
	numericName := regexp.MustCompile(
		`\.(ms|bytes|kbytes|messages|seconds|size|threshold|connection|ttl|level)$|^log_level$`)
	// librdkafka parses "1MB" as 1, "5s" as 5 and "010" as 8.
	decimalInteger := regexp.MustCompile(`^(0|-?[1-9][0-9]{0,9})$`)
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		key := connection.SettingKey("properties." + name)
		reason := getReservationReason(name)
		replacement := findReplacementKey(connection, name, l.Client)
		switch {
		case reason != "":
			l.rejectSetting(key, "cannot be set, because %s; remove it", reason)
		case replacement != "":
			l.rejectSetting(key, "cannot be set as a raw property; use %s (%s)", EnvVariable(replacement), replacement)
		case name == "client.rack" && connection.Side == SideSource && (l.Client == ClientFranz || l.Source.Rack != ""):
			l.rejectSetting(
				key,
				"cannot be set with client franz or source.rack; use only %s",
				EnvVariable("source.rack"),
			)
		case l.Client == ClientFranz:
			l.rejectSetting(key, "is a librdkafka property, which client franz does not support; "+
				"remove it or set RELAY_CLIENT=confluent")
		case numericName.MatchString(name) && !decimalInteger.MatchString(properties[name]):
			l.rejectSetting(key, "must be a decimal integer, with no unit and no leading zero")
		}
	}
	usesSASL := strings.HasPrefix(strings.ToLower(properties["security.protocol"]), "sasl")
	mechanism := cmp.Or(properties["sasl.mechanism"], "GSSAPI") // librdkafka's default
	if usesSASL && strings.EqualFold(mechanism, "GSSAPI") {
		l.rejectSetting(connection.SettingKey("properties.security.protocol"),
			"requires sasl.mechanism PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER, "+
				"because the bundled librdkafka is built without Kerberos")
	}
}
