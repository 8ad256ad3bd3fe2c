package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// FilesTopic is the name of the only source topic of source.files. Each file is one of its partitions.
const FilesTopic = "files"

const filePathsKey = "source.files.paths"

// SourceFiles holds the settings of a source that tails local files.
type SourceFiles struct {
	Paths, ExcludePaths []string // glob patterns
	PositionFile        string
	MultilineStart      *regexp.Regexp // nil if each line is a record
	MultilineTimeout    time.Duration
	MaxRecordSize       int
	MaxOpen             int
	PollInterval        time.Duration
	RotateWait          time.Duration
}

func newSourceFiles() SourceFiles {
	return SourceFiles{
		MultilineTimeout: time.Second,
		MaxRecordSize:    1 << 20,
		MaxOpen:          1024,
		PollInterval:     250 * time.Millisecond,
		RotateWait:       5 * time.Second,
	}
}

// ReadsFiles reports whether the source is local files, and not a Kafka cluster.
func (s Source) ReadsFiles() bool { return len(s.Files.Paths) > 0 }

// Location returns, for display, the source's brokers or its glob patterns.
func (s Source) Location() []string {
	if s.ReadsFiles() {
		return s.Files.Paths
	}
	return s.Brokers
}

// settings returns settings that all need a restart, because the open files outlive a reload.
func (f *SourceFiles) settings() []setting {
	return []setting{
		newRestartSetting(filePathsKey, bindGlobs(&f.Paths),
			"Glob patterns of [log files to tail](files.md), used instead of `source.brokers` and `source.topics`."),
		newRestartSetting("source.files.exclude_paths", bindGlobs(&f.ExcludePaths),
			"Glob patterns of files to omit from `source.files.paths`."),
		newRestartSetting("source.files.position_file", bindAnyText(&f.PositionFile),
			"File that stores the acknowledged position in each tailed file. `source.files.paths` requires it."),
		newRestartSetting("source.files.multiline_start", bindRegexp(&f.MultilineStart),
			"Regular expression that matches the first line of a record. Other lines are joined to the previous one."),
		newRestartSetting("source.files.multiline_timeout",
			bindDuration(&f.MultilineTimeout, 10*time.Millisecond, time.Hour),
			"Time without a new line after which a file's last multiline record is complete."),
		newRestartSetting("source.files.max_record_size", bindSize(&f.MaxRecordSize, 1<<10, 16<<20),
			"Maximum size of a record. A longer line is a bad record, and a longer multiline record is split."),
		newRestartSetting("source.files.max_open", bindCount(&f.MaxOpen, 100_000),
			"Maximum number of tailed files that are open at a time."),
		newRestartSetting("source.files.poll_interval", bindDuration(&f.PollInterval, 10*time.Millisecond, time.Minute),
			"Interval between checks for new files and new lines."),
		newRestartSetting("source.files.rotate_wait", bindDuration(&f.RotateWait, 0, time.Hour),
			"Time without a write after which a rotated or deleted file is finished."),
	}
}

// bindRegexp binds one unanchored regular expression. Its trailing spaces are significant.
func bindRegexp(field **regexp.Regexp) binding {
	return binding{
		format: func() string {
			if *field == nil {
				return ""
			}
			return (*field).String()
		},
		set: func(node *yaml.Node) error {
			if node.Kind != yaml.ScalarNode {
				return errors.New("must be one regular expression; quote it if it begins with { or [")
			}
			compiled, err := regexp.Compile(strings.TrimRight(strings.TrimLeft(node.Value, " "), "\r\n"))
			if err != nil {
				return fmt.Errorf("is not a regular expression (%w)", err)
			}
			*field = compiled
			return nil
		},
	}
}

// bindGlobs binds a list of glob patterns. Unlike in other lists, a space does not separate two items.
func bindGlobs(field *[]string) binding {
	list := bindList(field, acceptAnyText)
	list.set = func(node *yaml.Node) error {
		var errs []error
		for _, child := range node.Content {
			if child.Kind != yaml.ScalarNode {
				return errors.New("must be a list of glob patterns, such as ['/var/log/app/*.log']")
			}
			if regexp.MustCompile(`\{.*,.*\}`).MatchString(child.Value) {
				return fmt.Errorf("has the pattern %q, but braces are not expanded; list each alternative", child.Value)
			}
			for text := range strings.SplitSeq(child.Value, ",") {
				pattern := strings.TrimSpace(text)
				if pattern != "" && !slices.Contains(*field, pattern) {
					errs = append(errs, validateGlob(pattern))
					*field = append(*field, pattern)
				}
			}
		}
		return errors.Join(errs...)
	}
	return list
}

func validateGlob(pattern string) error {
	for component := range strings.SplitSeq(pattern, "/") {
		if _, err := filepath.Match(component, ""); err != nil {
			return fmt.Errorf("has the invalid glob pattern %q; close each [, or escape it with a backslash", pattern)
		}
	}
	switch {
	case strings.Contains(pattern, "**"):
		return fmt.Errorf("has the pattern %q, but ** is not recursive; list a pattern for each depth", pattern)
	case strings.HasSuffix(pattern, "/"):
		return fmt.Errorf("has the pattern %q, which names a directory; append * to select its files", pattern)
	}
	return nil
}

// selectsPath reports whether path matches one of Paths and none of ExcludePaths. It does not follow symbolic links.
func (f *SourceFiles) selectsPath(path string) bool {
	path, _ = filepath.Abs(path)
	matchesPath := func(pattern string) bool {
		pattern, _ = filepath.Abs(pattern)
		isMatch, _ := filepath.Match(pattern, path)
		return isMatch
	}
	return slices.ContainsFunc(f.Paths, matchesPath) && !slices.ContainsFunc(f.ExcludePaths, matchesPath)
}

// validateSource validates the settings of either kind of source.
func (l *loader) validateSource() {
	if l.Source.ReadsFiles() || l.errs.hasKey(filePathsKey) {
		l.validateSourceFiles()
		return
	}
	setKeys := l.listSetKeys(l.Source.Files.settings())
	if len(setKeys) > 0 && len(l.Source.Brokers) == 0 {
		l.rejectSetting(filePathsKey, "lists no pattern; name the files to tail, such as /var/log/app/*.log")
		return
	}
	for _, key := range setKeys {
		if key != filePathsKey { // an empty list, with which an environment variable can override the file
			l.rejectSetting(key, "has no effect without %s", EnvVariable(filePathsKey))
		}
	}
	l.validateSubscription()
}

// validateSourceFiles also sets source.topics, and the defaults of source.group and dead_letter.cluster.
func (l *loader) validateSourceFiles() {
	source := &l.Source
	switch {
	case source.Files.PositionFile == "":
		l.rejectSetting("source.files.position_file", "is not set; name a file on persistent storage, "+
			"such as /var/lib/kafka-relay/positions.json")
	case source.Files.selectsPath(source.Files.PositionFile):
		l.rejectSetting("source.files.position_file", "matches source.files.paths, "+
			"so the relay would tail it; move it to another directory")
	}
	if l.IsSet("source.files.multiline_timeout") && !l.IsSet("source.files.multiline_start") {
		l.rejectSetting("source.files.multiline_timeout", "has no effect without RELAY_SOURCE_FILES_MULTILINE_START")
	}
	l.rejectKafkaSourceSettings()
	for _, destination := range l.AllDestinations() {
		l.validateDestinationOfFiles(destination)
	}
	if l.DeadLetter.Topic != "" {
		l.validateDeadLettersOfFiles()
	}
	source.Group = cmp.Or(source.Group, FilesTopic)
	if len(source.Topics) == 0 {
		source.Topics = []string{FilesTopic}
	}
}

// rejectKafkaSourceSettings rejects the settings that need a source cluster. It runs before the validations of those
// settings, so that each key's only error gives this reason.
func (l *loader) rejectKafkaSourceSettings() {
	const (
		noCluster   = "there is no source cluster; run a second relay for one"
		oneTopic    = "files have the single topic " + FilesTopic + "; select them with paths and exclude_paths"
		noGroup     = "the relay joins no consumer group"
		noTimestamp = "lines have no timestamps to search"
	)
	reject := func(reason string, keys ...string) {
		for _, key := range keys {
			l.rejectSetting(key, "cannot be used with source.files, because %s", reason)
		}
	}
	rejectIf := func(isInvalid bool, key, reason string) {
		if isInvalid {
			reject(reason, key)
		}
	}
	source := &l.Source
	reject(noCluster, l.listSetKeys(source.securitySettings())...)
	for _, rule := range []struct{ key, reason string }{
		{"source.brokers", noCluster},
		{"source.rack", noCluster},
		{"source.topics", oneTopic},
		{"source.topic_pattern", oneTopic},
		{"source.exclude_pattern", oneTopic},
		{"source.group_protocol", noGroup},
		{"source.instance_id", noGroup},
		{"source.session_timeout", noGroup},
		{"source.until", noTimestamp + "; use stop_at_end"},
		{"sync.groups", noCluster},
	} {
		rejectIf(l.IsSet(rule.key), rule.key, rule.reason)
	}
	rejectIf(len(source.Properties) > 0, "source.properties", noCluster)
	rejectIf(l.Sync.ACLs, "sync.acls", noCluster)
	rejectIf(l.Sync.TopicConfigs, "sync.topic_configs", noCluster)
	rejectIf(l.TwoWay, "two_way", noCluster)
	rejectIf(source.Readers > 1, "source.readers", "one reader tails all files; raise workers for slow steps")
	rejectIf(source.Start.Failover || !source.Start.Time.IsZero(), "source.start",
		"files have neither a fence nor timestamps to search; use earliest or latest")
	rejectIf(l.Guarantee == ExactlyOnce, "guarantee",
		"the position file cannot be part of a Kafka transaction; use at_least_once")
}

// validateDestinationOfFiles also resolves partitioning: auto.
func (l *loader) validateDestinationOfFiles(d *Destination) {
	if d.Partitioning == PartitionPreserve {
		l.rejectSetting(d.SettingKey("partitioning"), "is preserve, which with source.files would add a partition "+
			"for each file; auto also keeps the order of each file")
	}
	if len(d.AllowMismatch) > 0 {
		l.rejectSetting(d.SettingKey("allow_mismatch"), "has no effect with source.files, "+
			"because there is no source topic to compare with")
	}
	if d.Partitioning == PartitionAuto { // no partition index is meaningful, and no count is common to all hosts
		d.Partitioning = PartitionKey
	}
	sampleName := regexp.MustCompile(`\{[^}]*\}`).ReplaceAllString(d.File.Name, FilesTopic)
	samplePath := filepath.Join(strings.TrimPrefix(d.File.Root, "file://"), sampleName)
	if d.Kind() == KindFile && l.Source.Files.selectsPath(samplePath) {
		l.rejectSetting(d.SettingKey("file.root"), "has files that source.files.paths matches, "+
			"so the relay would tail its own output; change one of them")
	}
}

func (l *loader) validateDeadLettersOfFiles() {
	if l.Source.Group == "" {
		l.rejectSetting("source.group", "is not set, but dead_letter.topic requires it; name this pipeline, "+
			"so that a replay selects only its dead letters")
	}
	if l.DeadLetter.Cluster != string(SideSource) {
		return
	}
	candidates := l.UngroupedKafkaDestinations()
	if len(candidates) == 1 && !l.IsSet("dead_letter.cluster") {
		l.DeadLetter.Cluster = candidates[0].Name
		return
	}
	l.rejectSetting("dead_letter.cluster", "must name a Kafka destination that is in no group, "+
		"because source.files has no source cluster")
}
