package config_test

import (
	"slices"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
)

const (
	tailedFiles      = "source.files: {paths: '/logs/*.log', position_file: /state/positions.json}\n"
	kafkaDestination = "destination.brokers: 'b:2'\n"
)

func TestFilesNeedOnlyPathsAPositionFileAndADestination(t *testing.T) {
	cfg, errs := loadConfig(t, "", variables{
		"RELAY_SOURCE_FILES_PATHS":           "/my logs/*.log, /b/[a-c].log",
		"RELAY_SOURCE_FILES_POSITION_FILE":   "/state/positions.json",
		"RELAY_SOURCE_FILES_MULTILINE_START": `^\d+ `,
		"RELAY_DESTINATION_BROKERS":          "b:2",
	})
	if errs != nil {
		t.Fatal(errs)
	}
	source := cfg.Source
	if !slices.Equal(source.Files.Paths, []string{"/my logs/*.log", "/b/[a-c].log"}) ||
		source.Files.MultilineStart.String() != `^\d+ ` {
		t.Errorf("source.files is %+v", source.Files)
	}
	if !source.SelectsTopic(config.FilesTopic) || source.Group == "" || len(cfg.Clusters()) != 1 {
		t.Errorf("topics = %v, group = %q, clusters = %v", source.Topics, source.Group, cfg.Clusters())
	}
}

func TestDeadLettersOfFilesDefaultToTheOnlyKafkaDestination(t *testing.T) {
	cfg, errs := loadConfig(t, tailedFiles+"source.group: g\ndead_letter.topic: files\n"+
		"destinations: {main: {brokers: 'b:2'}, disk: {file: {root: /out}}}\nroutes: [{to: disk}]")
	if errs != nil || cfg.DeadLetter.Cluster != "main" {
		t.Errorf("dead_letter.cluster is %q, expected main; errors: %v", cfg.DeadLetter.Cluster, errs)
	}
}

func TestFilesRejectSettingsThatNeedASourceCluster(t *testing.T) {
	for key, value := range map[string]string{
		"source.brokers": "'a:1'", "source.topics": "t", "source.topic_pattern": "t.*", "source.exclude_pattern": "t",
		"source.rack": "a", "source.group_protocol": "consumer", "source.instance_id": "a", "source.readers": "2",
		"source.session_timeout": "10s", "source.until": "now", "source.start": "-1h", "source.tls.enabled": "true",
		"source.properties": "{fetch.min.bytes: 9}", "sync.groups": "a", "sync.acls": "true",
		"sync.topic_configs": "true", "two_way": "true", "guarantee": "exactly_once",
		"destination.partitioning": "preserve", "destination.allow_mismatch": "retention",
	} {
		_, errs := loadConfig(t, tailedFiles+kafkaDestination+key+": "+value)
		assertSingleError(t, key, errs, key, "source.files")
	}
}

func TestInvalidFileSettingsAreRejected(t *testing.T) {
	const base = "source.files.position_file: /state/positions.json\n" + kafkaDestination
	const valid = tailedFiles + kafkaDestination
	const grouped = valid + "source.group: g\n"
	for settings, expectedKey := range map[string]string{
		base: "source.files.paths",
		base + "source.files.paths: '/logs/**/*.log'":          "source.files.paths",
		base + "source.files.paths: '/logs/{a,b}.log'":         "source.files.paths",
		base + "source.files.paths: '/logs/[a.log'":            "source.files.paths",
		base + "source.files.paths: /logs/":                    "source.files.paths",
		base + "source.files.paths: '/state/*'":                "source.files.position_file",
		base + "source: {brokers: 'a:1', topics: t, group: g}": "source.files.position_file",
		kafkaDestination + "source.files.paths: /a.log":        "source.files.position_file",
		valid + "source.files.multiline_start: '('":            "source.files.multiline_start",
		valid + "source.files.multiline_timeout: 2s":           "source.files.multiline_timeout",
		valid + "dead_letter.topic: d":                         "source.group",
		grouped + "dead_letter: {topic: d, cluster: source}":   "dead_letter.cluster",
		tailedFiles + "destinations.a.file.root: /logs":        "destinations.a.file.root",
	} {
		_, errs := loadConfig(t, settings)
		assertSingleError(t, settings, errs, expectedKey, "")
	}
}
