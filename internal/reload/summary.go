package reload

import (
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
)

// listSummaryFields describes the settings for one log line. It has the names of the steps, since an option may be a
// secret.
func listSummaryFields(cfg *config.Config, version, fingerprint string) []zap.Field {
	var destinations []string
	for _, destination := range cfg.AllDestinations() {
		location := destination.Location()
		if len(cfg.Destinations) > 0 {
			location = destination.Name + ": " + location
		}
		destinations = append(destinations, location)
	}
	specs := slices.Clone(cfg.Transforms)
	for _, entry := range cfg.Topics {
		specs = append(specs, entry.Transforms...)
	}
	for _, route := range cfg.Routes {
		specs = append(specs, route.Steps...)
	}
	var stepNames []string
	for _, spec := range specs {
		stepNames = append(stepNames, spec.Name)
	}
	topicPattern := zap.Skip()
	if cfg.Source.TopicPattern != nil { // its matches are counted once the relay has started
		topicPattern = zap.Stringer("topic_pattern", cfg.Source.TopicPattern)
	}
	topicCount := zap.Skip()
	if len(cfg.Source.Topics) > 0 && !cfg.Source.ReadsFiles() {
		topicCount = zap.Int("topics", len(cfg.Source.Topics))
	}
	return []zap.Field{
		zap.String("version", version),
		zap.String("source", strings.Join(cfg.Source.Location(), ",")),
		zap.Strings("destinations", destinations),
		zap.String("group", cfg.Source.Group),
		topicCount,
		topicPattern,
		zap.Strings("steps", stepNames),
		zap.String("guarantee", string(cfg.Guarantee)),
		zap.String("fingerprint", fingerprint),
	}
}
