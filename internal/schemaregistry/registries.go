package schemaregistry

import (
	"context"
	"errors"
	"fmt"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// Mode selects how schema IDs are translated for a destination registry.
type Mode uint8

// The modes. Only RegisterMissing writes to a registry.
const (
	RegisterMissing Mode = iota // copies a schema that the destination registry lacks
	LookUpOnly                  // gives such a schema an ID that matches no record, for comparing the two clusters
	KeepSourceIDs               // checks IDs against the source registry and leaves them unchanged, for dry runs
)

// Registries holds the source and destination registries of one process.
type Registries struct {
	// Mode may be changed until the first batch is processed.
	Mode Mode

	config         *config.Config
	source         *CachingClient            // nil if none is configured
	destinations   map[string]*CachingClient // by destination name
	subjectUses    []subjectUse
	findEntryIndex func(sourceTopic string) int // in config.Topics
}

// subjectUse is a subject that an encode step names literally, without a {topic} placeholder.
type subjectUse struct {
	scope   Scope
	version schema.Version
	message string
}

// NewRegistries calls newClient for each registry in cfg. It sends no request.
func NewRegistries(cfg *config.Config, newClient func(config.Registry) Client) *Registries {
	r := &Registries{config: cfg, destinations: make(map[string]*CachingClient)}
	r.findEntryIndex = cfg.Topics.NewCachedFinder()
	if cfg.Source.Registry.IsConfigured() {
		r.source = NewCachingClient(newClient(cfg.Source.Registry), cfg.Source.Side.String())
	}
	for _, d := range cfg.AllDestinations() {
		if d.Registry.IsConfigured() {
			r.destinations[d.Name] = NewCachingClient(newClient(d.Registry), d.Side.String())
		}
	}
	return r
}

// NewStandalone uses client as the source registry and has no destination registry, so that no ID is translated.
func NewStandalone(cfg *config.Config, client Client) *Registries {
	source := NewCachingClient(client, "test's")
	source.trustsIDs = true
	return &Registries{config: cfg, source: source, findEntryIndex: cfg.Topics.NewCachedFinder()}
}

func (r *Registries) getFraming(part lazyrecord.Part) config.Framing {
	if part == lazyrecord.Key {
		return r.config.Source.FramedKeys
	}
	return r.config.Source.FramedValues
}

// Source returns the source registry, or nil if none is configured.
func (r *Registries) Source() *CachingClient { return r.source }

// ListClients returns the configured registries: the source's, and then those of the destinations.
func (r *Registries) ListClients() (clients []*CachingClient) {
	if r.source != nil {
		clients = append(clients, r.source)
	}
	for _, destination := range r.config.AllDestinations() {
		if client, found := r.destinations[destination.Name]; found {
			clients = append(clients, client)
		}
	}
	return clients
}

// CheckSubjects returns an error for each subject or message that an encode step names literally and that is unusable.
func (r *Registries) CheckSubjects(ctx context.Context) error {
	var failures []error
	for _, use := range r.subjectUses {
		found, _, err := use.scope.SubjectSchema(ctx, nil, lazyrecord.Value, use.version)
		if err == nil {
			if _, err = found.FindType(use.message); err != nil {
				err = fmt.Errorf("%s: %w", use.version, err)
			}
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// DetectSchema returns the source schema of data, the key or value of record, or nil if data is not framed.
// It repeats the framing decision on every call, so it is too slow for the record path.
func (r *Registries) DetectSchema(
	ctx context.Context, record *transform.Record, part lazyrecord.Part, data []byte,
) (*schema.Schema, error) {
	id, hasPrefix := schema.ParseID(data)
	framing := r.getFraming(part)
	if !hasPrefix || r.source == nil || framing == config.FramedNever {
		return nil, nil
	}
	decision, err := r.source.decideFraming(ctx, idUsage{record.Source().Topic, part, id}, framing, data)
	if err != nil {
		return nil, err
	}
	isFramed, err := decision.isFramed(data, record, new(payloadChecker))
	if !isFramed {
		return nil, err
	}
	return decision.schema, nil
}
