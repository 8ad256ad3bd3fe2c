package config_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
)

func loadFileDestination(t *testing.T, keys string) (*config.Destination, config.ValidationErrors) {
	t.Helper()
	cfg, errs := loadConfig(t, fmt.Sprintf("destinations: {a: {file: {%s}}}", keys), newSourceVariables())
	return cfg.FindDestination("a"), errs
}

func TestFileRootSelectsTheStore(t *testing.T) {
	for text, expected := range map[string]config.FileRoot{
		"logs/a:b%#":          {Scheme: config.SchemeLocal, Path: "logs/a:b%#"},
		"file:///var/a%20b":   {Scheme: config.SchemeLocal, Path: "/var/a b"},
		"hdfs://nn:8020/logs": {Scheme: config.SchemeHDFS, Host: "nn:8020", Path: "/logs"},
		"hdfs:///logs":        {Scheme: config.SchemeHDFS, Path: "/logs"},
		"S3://bucket/a/b/":    {Scheme: config.SchemeS3, Host: "bucket", Path: "a/b"},
		"s3://bucket":         {Scheme: config.SchemeS3, Host: "bucket"},
	} {
		destination, errs := loadFileDestination(t, fmt.Sprintf("root: %q", text))
		if len(errs) > 0 || destination.File.ParseRoot() != expected {
			t.Errorf("%s: actual %+v, expected %+v (%v)", text, destination.File.ParseRoot(), expected, errs)
		}
	}
}

func TestRollDefaultsApplyOnlyToRolledFiles(t *testing.T) {
	type limits struct {
		rollSize                  int
		rollInterval, idleTimeout time.Duration
	}
	for keys, expected := range map[string]limits{
		"root: /a":                              {0, 0, time.Minute},
		"root: /a, compression: none":           {0, 0, time.Minute},
		"root: /a, compression: gzip":           {128 << 20, 10 * time.Minute, 10 * time.Minute},
		"root: /a, roll_size: 1MiB":             {1 << 20, 10 * time.Minute, 10 * time.Minute},
		"root: /a, roll_interval: 1h":           {128 << 20, time.Hour, time.Hour},
		"root: 'hdfs:///a'":                     {128 << 20, 10 * time.Minute, 10 * time.Minute},
		"root: 's3://bucket', idle_timeout: 5s": {128 << 20, 10 * time.Minute, 5 * time.Second},
	} {
		destination, errs := loadFileDestination(t, keys)
		actual := limits{destination.File.RollSize, destination.File.RollInterval, destination.File.IdleTimeout}
		if len(errs) > 0 || actual != expected {
			t.Errorf("%s: actual %+v, expected %+v (%v)", keys, actual, expected, errs)
		}
	}
}

func TestFileErrorsNameTheSettingAndOmitCredentials(t *testing.T) {
	for keys, key := range map[string]string{
		"root: 'gs://bucket/a'":                          "root",
		"root: 's3a://bucket/a'":                         "root",
		"root: 's3:/bucket'":                             "root",
		"root: 's3://server:9000/bucket'":                "root",
		"root: 's3://user:canary@bucket'":                "root",
		"root: 'hdfs://nn:8020'":                         "root",
		"root: 'file://relative/a'":                      "root",
		"root: /a, endpoint: 'https://s3.example'":       "endpoint",
		"root: 's3://b', endpoint: s3.example":           "endpoint",
		"root: 's3://b', endpoint: 'http://u:canary@s3'": "endpoint",
		"root: /a, compression: lz4":                     "compression",
		"root: /a, roll_size: 0":                         "roll_size",
	} {
		_, errs := loadFileDestination(t, keys)
		if !hasError(errs, "destinations.a.file."+key, "") || strings.Contains(fmt.Sprint(errs), "canary") {
			t.Errorf("%s: actual %v, expected an error in file.%s", keys, errs, key)
		}
	}
}
