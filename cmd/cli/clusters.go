package cli

import (
	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry/restclient"
)

func (a *app) newRegistries(cfg *config.Config) *schemaregistry.Registries {
	log := newLogger(cfg.Log, a.stderr)
	return schemaregistry.NewRegistries(cfg, func(settings config.Registry) schemaregistry.Client {
		return restclient.New(settings, log)
	})
}

// loadClusterConfig loads the settings for a command that runs no step, and so needs none of the steps' secrets.
func (a *app) loadClusterConfig(needsDestination func(*config.Config) bool) (config.Config, error) {
	cfg, validationErrors := config.Load(a.configFile)
	factory.ValidateSettings(&cfg, &validationErrors)
	validationErrors = validationErrors.FilterForClusters(needsDestination(&cfg))
	if len(validationErrors) > 0 {
		return cfg, validationErrors
	}
	return cfg, nil
}
