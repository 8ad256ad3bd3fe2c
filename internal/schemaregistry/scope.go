package schemaregistry

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// Scope is the view of the registries for one list of steps. It implements builtin.Schemas.
type Scope struct {
	*Registries
	destination *CachingClient         // nil unless all Kafka destinations of the steps use the same registry
	topics      []config.TopicTemplate // the distinct topic templates of those destinations
	isCommon    bool                   // the steps run before routing, for all destinations
}

// NewScope returns the scope of the route to the destination or destination group name. If name is empty, it returns
// the scope of the steps that run before routing.
func (r *Registries) NewScope(name string) Scope {
	target := r.config.FindDestination(name)
	destinations := slices.DeleteFunc(slices.Clone(r.config.AllDestinations()), func(d *config.Destination) bool {
		isSelected := target == nil || d == target || slices.Contains(target.GroupDestinations(), d.Name)
		return !isSelected || d.Kind() != config.KindKafka
	})
	s := Scope{Registries: r, isCommon: name == ""}
	for _, destination := range destinations {
		if !slices.Contains(s.topics, destination.Topic) {
			s.topics = append(s.topics, destination.Topic)
		}
	}
	// An ID from one destination's registry would identify a different schema in another.
	hasOtherRegistry := func(d *config.Destination) bool {
		return d.Registry.Address() != destinations[0].Registry.Address()
	}
	if len(destinations) > 0 && !slices.ContainsFunc(destinations, hasOtherRegistry) {
		s.destination = r.destinations[destinations[0].Name]
	}
	return s
}

// findEntry returns the entry of topics that applies to record, or the zero TopicEntry.
func (s Scope) findEntry(record *transform.Record) config.TopicEntry {
	index := s.findEntryIndex(record.Source().Topic)
	if index < 0 {
		return config.TopicEntry{}
	}
	return s.config.Topics[index]
}

// listTemplates returns the distinct topic templates for the records of entry.
func (s Scope) listTemplates(entry config.TopicEntry) []config.TopicTemplate {
	if entry.To != "" && len(s.topics) > 0 {
		return []config.TopicTemplate{entry.To}
	}
	return s.topics
}

func getDestinationTopic(record *transform.Record, template config.TopicTemplate) string {
	if record.Topic != "" {
		return record.Topic
	}
	return template.Expand(record.Source().Topic, record.Source().Cluster)
}

// ValidateDecode returns an error if no source registry is configured.
func (s Scope) ValidateDecode() error {
	if s.source == nil {
		return errors.New("needs the source's Schema Registry; set " + config.EnvVariable("source.registry.url"))
	}
	return nil
}

// ValidateEncode returns an error if the scope has no registry. It records a literal subject for
// [Registries.CheckSubjects].
func (s Scope) ValidateEncode(version schema.Version, message string) error {
	if s.source == nil && s.destination == nil {
		return fmt.Errorf("needs a Schema Registry; set %s, or put the step in a route to a destination that has one",
			config.EnvVariable("destination.registry.url"))
	}
	isSame := func(other subjectUse) bool {
		return other.scope.destination == s.destination && other.version == version && other.message == message
	}
	if version.Subject != "" && !strings.Contains(version.Subject, "{") && !slices.ContainsFunc(s.subjectUses, isSame) {
		s.subjectUses = append(s.subjectUses, subjectUse{s, version, message})
	}
	return nil
}

// WriterSchema returns the schema with id in the keys or values of the source topic.
func (s Scope) WriterSchema(
	ctx context.Context, topic string, part lazyrecord.Part, id uint32,
) (*schema.Schema, error) {
	framing := s.getFraming(part)
	if framing == config.FramedNever {
		framing = config.FramedAlways
	}
	decision, err := s.source.resolveID(ctx, idUsage{topic, part, id}, framing)
	if err == nil && decision.schema == nil {
		err = newUnknownIDError(id, s.source.Side)
	}
	return decision.schema, err
}

// SubjectSchema returns the schema of version and its expanded subject, from the destination registry or else from the
// source registry. An empty subject means that of the record's destination topic. A missing subject is not caused by
// the record, so its error is marked as unavailable.
func (s Scope) SubjectSchema(
	ctx context.Context, record *transform.Record, part lazyrecord.Part, version schema.Version,
) (found *schema.Schema, subject string, err error) {
	if version.Subject == "" {
		version.Subject = formatTopicSubject("{topic}", part)
	}
	if strings.Contains(version.Subject, "{") {
		template := config.TopicTemplate("{topic}")
		templates := s.listTemplates(s.findEntry(record))
		if len(templates) > 1 && s.isCommon && record.Topic == "" {
			return nil, "", transform.Unavailable(errors.New(
				"the destinations have different topic names, so the subject is ambiguous; put encode in each route"))
		}
		if len(templates) > 0 {
			template = templates[0]
		}
		version.Subject = strings.ReplaceAll(version.Subject, "{topic}", getDestinationTopic(record, template))
	}
	var searchedSides []string
	for _, registry := range []*CachingClient{s.destination, s.source} {
		if registry == nil {
			continue
		}
		found, err = registry.LoadVersion(ctx, version)
		if found != nil && hasEncryptionRule(found.RuleSet) {
			return nil, "", transform.Unavailable(fmt.Errorf(
				"%s has an encryption rule, and encode would write plaintext; encode with another subject", version))
		}
		if found != nil || err != nil {
			return found, version.Subject, err
		}
		searchedSides = append(searchedSides, registry.Side)
	}
	return nil, "", transform.Unavailable(fmt.Errorf(
		"%s is not in the %s registry; register it, or encode with another subject",
		version, strings.Join(searchedSides, " or the ")))
}
