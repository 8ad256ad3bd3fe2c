package mirrormaker

import (
	"regexp"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/suggest"
)

// The reasons that depend on where a property is, rather than on what it is.
const (
	reasonNotAName   = "It is not a property name, and is not shown in case it is a secret. Is a \\ missing?"
	reasonOtherFlow  = "It belongs to a flow that is not imported."
	reasonBadFlow    = "It names a flow between aliases that clusters does not list."
	reasonNoCluster  = "It belongs to a cluster that no imported flow uses."
	reasonNotApplied = "With this prefix, MirrorMaker does not apply it to the records that these flows copy."
	reasonUnknown    = "It has no equivalent, or MirrorMaker does not know it."
)

// convertedNames are the properties that are carried over wherever MirrorMaker applies them to a flow's records.
const convertedNames = `bootstrap.servers security.protocol enabled topics topics.exclude groups groups.exclude
	replication.factor replication.policy.class replication.policy.separator sync.group.offsets.enabled
	sync.group.offsets.interval.seconds sync.topic.configs.enabled sync.topic.acls.enabled emit.checkpoints.enabled
	refresh.topics.interval.seconds auto.offset.reset client.rack compression.type batch.size linger.ms transforms
	exactly.once.source.support`

// listOmissions returns, in the file's order, every property that flows did not carry over.
func (i *importer) listOmissions(flows []flow) (omissions []Omission) {
	previous := "the start of the file"
	for _, key := range i.file.entries.Keys() {
		reason := i.file.reasons[key]
		if reason == "" && i.file.isRead[key] {
			previous = key
			continue
		}
		if !isPropertyName(key) {
			omissions = append(omissions, Omission{"the entry after " + previous, reasonNotAName})
			previous = "that"
			continue
		}
		if reason == "" {
			reason = i.explainUnreadKey(key, flows)
		}
		omissions = append(omissions, Omission{key, reason})
		previous = key
	}
	return omissions
}

// isPropertyName is false for what is more likely the rest of a value, such as a line of a private key.
func isPropertyName(key string) bool {
	words := `topics|groups|enabled|transforms|predicates|name|listeners|acks|retries`
	return regexp.MustCompile(`^(?:[\w>.-]{1,200}\.[a-z][A-Za-z_-]*|` + words + `)$`).MatchString(key)
}

func (i *importer) explainUnreadKey(key string, flows []flow) string {
	if winner, found := i.file.overriddenBy[key]; found {
		return "It is overridden by " + winner + "."
	}
	for _, candidate := range i.listFlows() {
		if name, found := strings.CutPrefix(key, candidate.keyPrefix()); found && slices.Contains(flows, candidate) {
			return explainName(name)
		} else if found {
			return reasonOtherFlow
		}
	}
	if strings.Contains(key, "->") {
		return reasonBadFlow
	}
	for _, alias := range i.aliases {
		isUsed := slices.ContainsFunc(flows, func(f flow) bool { return f.source == alias || f.target == alias })
		if name, found := strings.CutPrefix(key, alias+"."); found && isUsed {
			return explainName(name)
		} else if found {
			return reasonNoCluster
		}
	}
	return explainName(key)
}

// explainName takes a key without its flow or cluster prefix.
func explainName(name string) string {
	clientPrefix := regexp.MustCompile(`^((source|target)\.)?((consumer|producer|admin|cluster)\.(override\.)?)?`)
	name = clientPrefix.ReplaceAllString(name, "")
	knownNames := strings.Fields(convertedNames)
	if slices.Contains(knownNames, name) {
		return reasonNotApplied
	}
	for _, entry := range listReasons() {
		if matchesAny([]string{entry.pattern}, name) {
			return entry.reason
		}
	}
	if closest, found := suggest.FindClosest(name, knownNames); found {
		return reasonUnknown + " Did you mean " + closest + "?"
	}
	return reasonUnknown
}

type namedReason struct{ pattern, reason string }

// listReasons returns why each kind of property has no setting. The first pattern that matches applies.
func listReasons() []namedReason {
	return []namedReason{
		{
			`(offset|config|status)\.storage\..*|(checkpoints|heartbeats|offset-syncs)\.topic\..*|offset\.flush\..*|` +
				`offset\.lag\.max|emit\.offset-syncs\..*|replication\.policy\.internal\..*`,
			"The relay has none of MirrorMaker's internal topics.",
		},
		{`emit\.heartbeats\..*|heartbeats\..*`, "The relay emits no heartbeats. Monitor its lag metrics instead."},
		{`tasks\.max`, "The relay sizes its own workers and producers. For more throughput, run more replicas."},
		{
			`(emit\.checkpoints|sync\.topic\.(configs|acls))\.interval\.seconds|refresh\.groups\..*`,
			"sync.interval applies to everything that is synced.",
		},
		{`refresh\.topics\.enabled`, "The relay always discovers new topics."},
		{`isolation\.level`, "The relay always reads with read_committed."},
		{
			`acks|retries|enable\.idempotence|max\.in\.flight\..*|delivery\.timeout\.ms|enable\.auto\.commit`,
			"The relay's writes are always idempotent, ordered, retried and acknowledged by all in-sync replicas.",
		},
		{
			`buffer\.memory|(max\.partition\.)?fetch\..*|max\.poll\..*|max\.request\.size|.*\.buffer\.bytes`,
			"The relay derives its buffer and request sizes from memory_limit and the topics.",
		},
		{`.*\.ms`, "The relay has its own timeouts and backoff."},
		{`(key|value|header)\.converter.*`, "The relay copies records as bytes, unless a step decodes them."},
		{`(transforms|predicates)\..*`, "Connect's transforms are not converted."},
		{`errors\..*`, "Set on_error and dead_letter instead."},
		{`(metric|metrics)\..*`, "The relay serves Prometheus metrics, and can push to Graphite."},
		{
			`name|(group|client)\.id|listeners.*|rest\..*|dedicated\.mode\..*|plugin\..*|(task|worker)\..*`,
			"It configures Kafka Connect, which the relay does not use.",
		},
		{
			`ssl\.(protocol|enabled\.protocols|cipher\.suites)`,
			"The relay negotiates the TLS version and cipher suite with the defaults of its libraries.",
		},
		{
			`(ssl|sasl)\..*`,
			"It is not part of how the source's consumer or the target's producer connects, or has no equivalent.",
		},
	}
}
