package config

import (
	"slices"
	"time"
)

const (
	destinationsKey = "destinations"
	routesKey       = "routes"
	stepsKey        = "transforms"
	topicsKey       = "topics"
)

// maxPartitions is the largest partition count that a setting accepts.
const maxPartitions = 1_000_000

// setting binds a key to a field of one Config.
type setting struct {
	key string
	binding
	help        string // Markdown; empty if the docs describe the key elsewhere
	defaultText string // describes a default that the field's initial value does not show
	// needsRestart is set if a reload must not change the value: it identifies a cluster or the stored progress,
	// configures the group members, which outlive a reload, or applies to the whole process.
	needsRestart bool
}

func newSetting(key string, binding binding, help string) setting {
	return setting{key: key, binding: binding, help: help}
}

func newRestartSetting(key string, binding binding, help string) setting {
	return setting{key: key, binding: binding, help: help, needsRestart: true}
}

func (s setting) withDefaultText(text string) setting {
	s.defaultText = text
	return s
}

// prefixKeys converts the keys of settings, in place, from relative to c.Side to full keys.
func (c *Connection) prefixKeys(settings ...setting) []setting {
	for i := range settings {
		settings[i].key = c.SettingKey(settings[i].key)
	}
	return settings
}

// listSetKeys returns the keys of those settings that the user set.
func (c *Config) listSetKeys(settings []setting) (keys []string) {
	for _, setting := range settings {
		if c.IsSet(setting.key) {
			keys = append(keys, setting.key)
		}
	}
	return keys
}

// settings returns the one list that drives loading, kafka-relay check and the reference in docs/configuration.md.
func (c *Config) settings() []setting {
	return slices.Concat(c.Source.settings(), c.Destination.kafkaSettings(), []setting{
		newSetting(destinationsKey, binding{format: func() string { return "" }},
			"[Named destinations](destinations.md), used instead of `destination`."),
		newSetting(routesKey, bindRoutes(&c.Routes),
			"List of [routes](destinations.md#routes) to the named destinations."),
		newSetting("ordering", bindEnum(&c.Ordering, OrderPartition, OrderNone),
			"`partition` preserves record order within each partition. "+
				"`none` lets one hot partition use every producer."),
		newRestartSetting("guarantee", bindEnum(&c.Guarantee, AtLeastOnce, ExactlyOnce),
			"Delivery guarantee: `at_least_once` (duplicates are possible) or [`exactly_once`](exactly-once.md)."),
		newSetting("transaction_timeout", bindDuration(&c.TransactionTimeout, 2*time.Second, 2*time.Minute),
			"Under `exactly_once`, the time after which the broker aborts an open transaction, "+
				"such as that of a crashed relay."),
		newSetting(stepsKey, bindSteps(&c.Transforms), "List of transform steps to run on each record."),
		newSetting(topicsKey, bindTopicEntries(&c.Topics),
			"List of [per-topic settings](topics.md#per-topic-settings): `match`, `to`, `partitions`, `config`, "+
				"`transforms` and `paused`. It selects no topics."),
		newSetting("on_error", bindEnum(&c.OnError, OnErrorStop, OnErrorPause, OnErrorDeadLetter, OnErrorSkip),
			"Policy for a [bad record](errors.md): `stop`, `pause`, `dead_letter` or `skip`.",
		).withDefaultText("dead_letter with a dead-letter topic, else stop"),
		newSetting("skip_records", bindSkipRecords(&c.SkipRecords),
			"Source records to [skip](errors.md#skipping-a-record), each as `TOPIC/PARTITION/OFFSET`, "+
				"such as `orders/0/635`."),
		newSetting("error_limit", bindErrorLimit(&c.ErrorLimit),
			"Exit when this process's rate of bad records exceeds this limit, such as `1000/1m`."),
		newSetting("dead_letter.topic", bindText(&c.DeadLetter.Topic, newTopicValidator("")),
			"Dead-letter topic (DLQ), which stores bad records as they were read."),
		newSetting("dead_letter.cluster", bindScalar(&c.DeadLetter.Cluster, parseLowerCase, formatText),
			"Cluster of the dead-letter topic: `source`, `destination`, or the name of a Kafka destination. "+
				"Dead letters are not masked."),
		newRestartSetting("two_way", bindBool(&c.TwoWay),
			"For bidirectional (active-active) replication: add an origin header to each record, "+
				"and never [relay a record back to its origin](topics.md#two-way-relaying)."),
	}, c.Sync.settings(), []setting{
		newSetting("rate_limit", bindRateLimit(&c.RateLimit),
			"Maximum read rate of this process: `5000/s` in records, `10MiB/s` in uncompressed bytes, "+
				"or both, separated by a comma."),
		newSetting("workers", bindCount(&c.Workers, 1024),
			"Number of transform workers.").withDefaultText("the available CPUs"),
		newRestartSetting("client", bindEnum(&c.ClientSetting, ClientAuto, ClientConfluent, ClientFranz),
			"[Kafka client library](performance.md#which-client) for consuming and producing: `confluent` or `franz`. "+
				"`auto` selects `confluent` if any cluster has raw properties, and otherwise `franz`."),
		newRestartSetting("memory_limit", bindSize(&c.MemoryLimit, 96<<20, 1<<40),
			"Memory budget of the whole process. Readers pause (backpressure) to stay within it."),
		newRestartSetting("stop_at_end", bindBool(&c.StopAtEnd),
			"Relay up to the end offsets found at startup, then commit and exit with code 0."),
		newSetting("drain_timeout", bindDuration(&c.DrainTimeout, time.Second, 4*time.Minute),
			"Timeout for delivering in-flight records and committing their offsets, "+
				"at shutdown and when a rebalance revokes a partition."),
		newRestartSetting("http.address", bindListenAddress(&c.HTTP.Address),
			"Listen address of the [status page, metrics and probes](monitoring.md), or `off`. "+
				"The default in the Docker image is `:9308`."),
		newRestartSetting("http.profiling", bindBool(&c.HTTP.Profiling), "Serve Go's profiler under `/debug/pprof/`."),
		newRestartSetting("graphite.address", bindText(&c.Graphite.Address, validateGraphiteAddress),
			"Graphite (carbon) server to push metrics to, as `host:port`."),
		newRestartSetting("graphite.prefix", bindText(&c.Graphite.Prefix, validateGraphitePrefix),
			"Prefix of the Graphite metric paths. `{host}` is the host name."),
		newRestartSetting("graphite.interval", bindDuration(&c.Graphite.Interval, time.Second, time.Hour),
			"Interval between pushes to Graphite."),
		newRestartSetting("log.level", bindEnum(&c.Log.Level, "debug", "info", "warn", "error"),
			"Minimum log level: `debug`, `info`, `warn` or `error`."),
		newRestartSetting("log.format", bindEnum(&c.Log.Format, "auto", "json", "console"),
			"Log format: `json` or `console`. `auto` selects `console` on a terminal, and otherwise `json`."),
	})
}

func (s *Source) settings() []setting {
	return slices.Concat(s.prefixKeys(
		newRestartSetting("brokers", bindList(&s.Brokers, validateBroker),
			"Bootstrap servers of the source cluster, as `host:port`.").withDefaultText("required"),
		newSetting("topics", bindList(&s.Topics, newTopicValidator(" (use source.topic_pattern for patterns)")),
			"Topics to consume. This or `source.topic_pattern` is required; both may be set."),
		newSetting("topic_pattern", bindPatterns(&s.TopicPattern),
			"Also consume topics whose whole name matches one of these "+
				"[RE2 regular expressions](https://github.com/google/re2/wiki/Syntax), "+
				"except [internal topics](#patterns)."),
		newSetting("exclude_pattern", bindPatterns(&s.ExcludePattern),
			"Exclude topics whose whole name matches one of these regular expressions."),
		newRestartSetting("group", bindText(&s.Group, validateGroupID),
			"Consumer group id. Relays in the same group share the partitions.").withDefaultText("required"),
		newRestartSetting("group_protocol", bindEnum(&s.GroupProtocol, ProtocolClassic, ProtocolConsumer),
			"Rebalance protocol: `classic`, or `consumer` for [KIP-848 on Kafka 4](guarantees.md#rebalances)."),
		newRestartSetting("instance_id", bindText(&s.InstanceID, validateInstanceID),
			"Enables [static membership](guarantees.md#rebalances). "+
				"It must be unique in the consumer group and stable across restarts."),
		newRestartSetting("name", bindText(&s.Name, newTopicValidator(" (source.name becomes part of topic names)")),
			"Alias of the source cluster, used for `{source}` in `destination.topic` and in origin headers.",
		).withDefaultText("the cluster id"),
		newSetting("rack", bindAnyText(&s.Rack),
			"The `broker.rack` to read from, such as the relay's availability zone. Brokers honor it "+
				"if their `replica.selector.class` is `RackAwareReplicaSelector`."),
		newRestartSetting("readers", bindCount(&s.Readers, MaxReaders),
			"Number of consumer group members in this process. Keep it low, so that added pods get partitions."),
		newSetting("start", bindScalar(&s.Start, parseStart, Start.String),
			"Start position of a group with no committed offsets, like `auto.offset.reset`: `earliest`, `latest`, "+
				"or a time such as `2027-01-02` (UTC), `2027-01-02T15:04:05+01:00` or `-24h`. "+
				"If it is unset, such a group does not start when a destination topic already has records. "+
				"`failover` starts a failback at the offsets that `kafka-relay failover --apply` recorded."),
		newRestartSetting("until", bindScalar(&s.Until, parseUntil, formatTime),
			"A past timestamp, or `now`, at which to [stop and exit](migration.md#a-slice-of-history)."),
		newSetting("commit_interval", bindDuration(&s.CommitInterval, 10*time.Millisecond, time.Hour),
			"Interval between commits of the completed offsets."),
		newRestartSetting("session_timeout", bindDuration(&s.SessionTimeout, time.Second, 5*time.Minute),
			"Time until the partitions of a crashed relay are reassigned. By default, brokers require at least 6s. "+
				"Under the `consumer` protocol, set it to the brokers' session timeout."),
		newRestartSetting("refresh_interval", bindDuration(&s.RefreshInterval, 100*time.Millisecond, time.Hour),
			"Interval between metadata refreshes, which discover new topics and partitions on both clusters."),
		newRestartSetting("properties", bindProperties(&s.Properties), "Raw librdkafka properties for the source."),
	), s.Files.settings(), s.securitySettings(), s.Registry.settings(), s.Registry.prefixKeys(
		newSetting("keys", bindFraming(&s.FramedKeys),
			"Whether keys that begin with a zero byte [have a schema id](schemas.md#which-data-has-an-id): "+
				"`auto`, `subject`, `always` or `never`."),
		newSetting("values", bindFraming(&s.FramedValues), "Like `source.registry.keys`, for record values."),
		newSetting("contracts", bindEnum(&s.Contracts, CopyContracts, DropContracts),
			"Whether to `copy` or `drop` each schema's [metadata and rule set](schemas.md#data-contracts)."),
	))
}

// kafkaSettings returns the settings of a Kafka destination.
func (d *Destination) kafkaSettings() []setting {
	return slices.Concat(d.prefixKeys(
		newRestartSetting("brokers", bindList(&d.Brokers, validateBroker),
			"Bootstrap servers of the destination cluster, as `host:port`.").withDefaultText("required"),
		newSetting("topic", bindText(&d.Topic, validateTopicTemplate),
			"Template of the destination topic name. `{topic}` is the source topic and `{source}` is `source.name`."),
		newSetting("producers", bindProducers(&d.Producers),
			"Number of producers in the pool. With `auto` it begins at 4, and "+
				"[grows](performance.md#the-size-of-the-pool) while more producers raise the throughput."),
		newSetting("compression", bindEnum(&d.Compression, CompressionAuto, "none", "gzip", "snappy", "lz4", "zstd"),
			"Compression codec: `none`, `gzip`, `snappy`, `lz4` or `zstd`. With `auto`, a "+
				"[forwarded batch](performance.md#forwarding) keeps its codec. Other records get `snappy`, "+
				"or under `client: franz` their source's codec if that is `gzip` or `zstd`."),
		newSetting("batch_size", bindSize(&d.BatchSize, 1<<10, 64<<20),
			"Maximum batch size before compression. The topic's `max.message.bytes` also limits it, "+
				"as does, under `confluent`, a `memory_limit` that is low for the producer count."),
		newSetting("linger", bindDuration(&d.Linger, 0, time.Second),
			"Maximum time that a partition waits to fill a batch."),
		newSetting("partitioning",
			bindEnum(&d.Partitioning, PartitionAuto, PartitionPreserve, PartitionKey, PartitionSpread),
			"[Partitioning strategy](topics.md#partitioning): `auto`, `preserve`, `key` or `spread`."),
		newSetting("create_topics", bindBool(&d.CreateTopics),
			"Create missing topics, and add partitions to topics that mirror their source's partition count."),
		newSetting("new_topics.partitions", bindCount(&d.NewTopics.Partitions, maxPartitions),
			"Partition count of created topics.").withDefaultText("the source topic's"),
		newSetting("new_topics.replication_factor", bindCount(&d.NewTopics.ReplicationFactor, 1000),
			"Replication factor of created topics.").withDefaultText("the broker default or the source's, if higher"),
		newSetting("new_topics.config", bindTopicConfig(&d.NewTopics.Config),
			"Topic configs of created topics, which override those inherited from the source. `null` removes one."),
		newSetting("allow_mismatch", bindEnumList(&d.AllowMismatch, MismatchRetention, MismatchTimestampType),
			"`retention`, `timestamp_type` or both: write to an existing topic even if it would delete records "+
				"that the source retains, or overwrite their timestamps."),
		newSetting("shared", bindBool(&d.Shared), "Set it if other relays write to the same topics (fan-in)."),
		newRestartSetting(
			"properties",
			bindProperties(&d.Properties),
			"Raw librdkafka properties for the destination.",
		),
	), d.securitySettings(), d.Registry.settings())
}

// namedSettings returns the settings of a named destination of any kind. docs/destinations.md describes them.
func (d *Destination) namedSettings() []setting {
	return slices.Concat(d.kafkaSettings(), d.fileSettings(), d.prefixKeys(
		newRestartSetting("custom", bindAnyText(&d.Custom), "Name of a plug-in destination."),
		newSetting("options", bindOptions(&d.Options), "Options of the plug-in destination."),
		newRestartSetting(
			"failover",
			bindDestinationNames(&d.Failover),
			"Destinations of a failover group, in order of priority.",
		),
		newRestartSetting("balance", bindDestinationNames(&d.Balance), "Destinations of a load-balancing group."),
		newSetting(
			"after",
			bindDuration(&d.After, time.Second, time.Hour),
			"Time without a response after which a destination is down.",
		),
		newSetting(
			"max_backoff",
			bindDuration(&d.MaxBackoff, time.Second, 24*time.Hour),
			"Maximum delay between the probes of a destination that is down.",
		),
	))
}

// securitySettings returns the TLS and SASL settings. Only the source's have help, so that the docs list them once.
func (c *Connection) securitySettings() []setting {
	tls := &c.TLS
	sasl := &c.SASL
	oidc := &c.SASL.OIDC
	settings := c.prefixKeys(
		newSetting("tls.enabled", bindOptionalBool(&tls.Enabled),
			"Use TLS (SSL). This and all the other [security](security.md) keys also exist under `destination`.",
		).withDefaultText("false, unless another tls key or AWS_MSK_IAM is set"),
		newSetting("tls.ca_file", bindAnyText(&tls.CAFile),
			"PEM file of the trusted CA certificates.").withDefaultText("the system CAs"),
		newSetting("tls.cert_file", bindAnyText(&tls.CertFile),
			"PEM file of the client certificate chain, for mutual TLS (mTLS)."),
		newSetting("tls.key_file", bindAnyText(&tls.KeyFile), "PEM file of the client's unencrypted private key."),
		newSetting("tls.truststore_file", bindAnyText(&tls.TrustStore.File),
			"[JKS or PKCS12](security.md#jks-and-pkcs12) file of the trusted CA certificates, instead of `ca_file`."),
		newSetting(
			"tls.truststore_password",
			bindSecret(&tls.TrustStore.Password.Text),
			"Password of the trust store.",
		),
		newSetting("tls.truststore_password_file", bindAnyText(&tls.TrustStore.Password.File),
			"File that contains the password of the trust store."),
		newSetting("tls.keystore_file", bindAnyText(&tls.KeyStore.File),
			"JKS or PKCS12 file of the client's private key and certificates, instead of `cert_file` and `key_file`."),
		newSetting("tls.keystore_password", bindSecret(&tls.KeyStore.Password.Text), "Password of the key store."),
		newSetting("tls.keystore_password_file", bindAnyText(&tls.KeyStore.Password.File),
			"File that contains the password of the key store."),
		newSetting("tls.key_password", bindSecret(&tls.KeyPassword.Text),
			"Password of the private key in a JKS key store.").withDefaultText("the key store's"),
		newSetting("tls.key_password_file", bindAnyText(&tls.KeyPassword.File),
			"File that contains the password of the private key."),
		newSetting("tls.verify", bindEnum(&tls.Verify, VerifyFull, VerifyChain, VerifyNone),
			"Certificate verification: `full`; `chain` skips host name verification; `none` accepts any certificate."),
		newSetting("sasl.mechanism", bindMechanism(&sasl.Mechanism),
			"SASL mechanism: `PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`."),
		newSetting("sasl.username", bindSecret(&sasl.Username.Text), "User name for PLAIN and SCRAM."),
		newSetting("sasl.username_file", bindAnyText(&sasl.Username.File), "File that contains the user name."),
		newSetting("sasl.password", bindSecret(&sasl.Password.Text), "Password for PLAIN and SCRAM."),
		newSetting("sasl.password_file", bindAnyText(&sasl.Password.File), "File that contains the password."),
		newSetting("sasl.oidc.token_url", bindTokenURL(&oidc.TokenURL), "OAuth token endpoint, for OAUTHBEARER."),
		newSetting("sasl.oidc.client_id", bindAnyText(&oidc.ClientID), "OAuth client id."),
		newSetting("sasl.oidc.client_secret", bindSecret(&oidc.ClientSecret.Text), "OAuth client secret."),
		newSetting("sasl.oidc.client_secret_file", bindAnyText(&oidc.ClientSecret.File),
			"File that contains the OAuth client secret."),
		newSetting("sasl.oidc.scopes", bindList(&oidc.Scopes, acceptAnyText), "OAuth scopes to request."),
		newSetting("sasl.oidc.audience", bindAnyText(&oidc.Audience), "OAuth audience to request."),
		newSetting("sasl.oidc.ca_file", bindAnyText(&oidc.CAFile),
			"PEM file of the trusted CA certificates for the token endpoint.").withDefaultText("the system CAs"),
		newSetting("sasl.oidc.extensions", bindList(&oidc.Extensions, validateSASLExtension),
			"SASL extensions for the broker, such as `logicalCluster=lkc-1, identityPoolId=pool-2`."),
		newSetting("sasl.aws.region", bindAnyText(&sasl.AWS.Region), "AWS region of the cluster, for AWS_MSK_IAM."),
		newSetting("sasl.aws.role_arn", bindAnyText(&sasl.AWS.RoleARN), "IAM role to assume, for AWS_MSK_IAM."),
	)
	for i := range settings {
		settings[i].needsRestart = true
		if c.Side != SideSource {
			settings[i].help = ""
		}
	}
	return settings
}
