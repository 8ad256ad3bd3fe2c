// Package pipelinetest loads settings and their pipeline from YAML text, for unit tests.
package pipelinetest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
)

// Load returns the settings in text, with the errors that affect the steps. text needs no brokers and no group.
func Load(t *testing.T, text string) (config.Config, pipeline.Pipeline, config.ValidationErrors) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "relay.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, errs := config.LoadFile(path)
	validated := pipeline.New(&cfg, pipeline.Plugins{}, schemaregistry.NewStandalone(&cfg, nil), &errs)
	return cfg, validated, errs.FilterForSteps()
}

// MustLoad is Load for valid settings.
func MustLoad(t *testing.T, text string) (config.Config, pipeline.Pipeline) {
	t.Helper()
	cfg, validated, errs := Load(t, text)
	if len(errs) > 0 {
		t.Fatal(errs)
	}
	return cfg, validated
}
