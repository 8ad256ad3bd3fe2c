package config

import "fmt"

// MaxReaders is the largest value of source.readers.
const MaxReaders = 64

// rejectSetting adds an error for key, unless key already has one.
func (l *loader) rejectSetting(key, format string, arguments ...any) {
	l.errs.Add(&l.Config, key, fmt.Sprintf(format, arguments...))
}

// validateConfig reports missing settings and conflicts between settings. It also applies the defaults that depend on
// other settings.
func (l *loader) validateConfig() {
	l.validateSource()
	l.validateDestinations()
	l.validateTopicEntries()
	l.validateRegistries()
	l.validateGuarantee()
	l.validateDeadLetterTopic()
	l.validateTimeRange()
	l.validateSync()
	if l.StopAtEnd && l.Source.InstanceID != "" {
		l.rejectSetting("source.instance_id", "cannot be used with stop_at_end or source.until, "+
			"because a static member would keep its partitions after it exits; remove one of them")
	}
	if !l.Source.ReadsFiles() {
		l.validateSecurity(l.Source.Connection)
		l.validateProperties(l.Source.Connection)
	}
}

func (l *loader) validateSubscription() {
	source := l.Source
	if len(source.Brokers) == 0 {
		l.rejectSetting("source.brokers", "is not set; list at least one host:port")
	}
	if len(source.Topics) == 0 && source.TopicPattern == nil && !l.errs.hasKey("source.topic_pattern") {
		l.rejectSetting("source.topics", "is not set; list topics, or set RELAY_SOURCE_TOPIC_PATTERN")
	}
	for _, topic := range source.Topics {
		if !source.SelectsTopic(topic) {
			l.rejectSetting("source.exclude_pattern", "excludes %s, which source.topics lists; change one of them",
				topic)
		}
	}
	if source.Group == "" {
		l.rejectSetting("source.group", "is not set; name the consumer group that stores this relay's offsets")
	}
}

func (l *loader) validateDeadLetterTopic() {
	topic := l.DeadLetter.Topic
	if topic == "" && l.OnError == OnErrorDeadLetter {
		l.rejectSetting("dead_letter.topic", "is not set, but on_error is dead_letter; name the topic for bad records")
	}
	if topic != "" && l.DeadLetter.Cluster == string(SideSource) && l.Source.SelectsTopic(topic) {
		l.rejectSetting("dead_letter.topic", "is one of the source topics, "+
			"so the relay would read its own dead letters; rename it, or exclude it with RELAY_SOURCE_EXCLUDE_PATTERN")
	}
}

// validateTimeRange also sets StopAtEnd if source.until is set.
func (l *loader) validateTimeRange() {
	source := l.Source
	switch {
	case source.Until.IsZero():
	case source.Start.Latest || !source.Start.Time.Before(source.Until):
		l.rejectSetting("source.until", "is not after source.start (%s), so nothing would be relayed; "+
			"a date without a time means 00:00 on that day", source.Start)
	case l.IsSet("stop_at_end") && !l.StopAtEnd:
		l.rejectSetting("stop_at_end", "is false, but source.until implies true; remove one of them")
	default:
		l.StopAtEnd = true
	}
}

// validateGuarantee rejects settings that conflict with transactions. Under exactly_once it also sets source.readers
// to the producer count, because each transactional producer has its own reader.
func (l *loader) validateGuarantee() {
	if l.Guarantee != ExactlyOnce {
		if l.IsSet("transaction_timeout") {
			l.rejectSetting("transaction_timeout", "has no effect without RELAY_GUARANTEE=exactly_once")
		}
		return
	}
	group := findFirst(l.Destinations, func(d *Destination) bool { return len(d.GroupDestinations()) > 0 })
	sink := findFirst(l.Destinations, func(d *Destination) bool { return d.Kind() != KindKafka })
	switch {
	case group != nil:
		l.rejectSetting("guarantee", "is exactly_once, but %s is a %s group, "+
			"and a transaction cannot move between clusters", group.Side, group.Kind())
	case sink != nil:
		l.rejectSetting("guarantee", "is exactly_once, but %s is not Kafka, so its writes cannot be aborted", sink.Side)
	case len(l.Destinations) > 1:
		l.rejectSetting("guarantee", "is exactly_once, but there are %d destinations, and a transaction covers one "+
			"cluster; run a relay for each, or select topics with a topic step", len(l.Destinations))
	}
	destination := l.AllDestinations()[0]
	switch {
	case l.IsSet("source.readers"):
		l.rejectSetting("source.readers", "has no effect under exactly_once, where each producer has its own reader; "+
			"set %s", destination.EnvVariable("producers"))
	case destination.Producers > MaxReaders:
		l.rejectSetting(destination.SettingKey("producers"), "exceeds %d, the maximum under exactly_once", MaxReaders)
	case l.Ordering == OrderNone:
		l.rejectSetting("ordering", "has no effect under exactly_once, where a partition uses one producer; remove it")
	case l.Source.CommitInterval > l.TransactionTimeout/4:
		l.rejectSetting("source.commit_interval", "exceeds a quarter of transaction_timeout; change one of them")
	default:
		l.Source.Readers = destination.InitialProducers()
	}
}
