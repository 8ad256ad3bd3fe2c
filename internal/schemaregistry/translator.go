package schemaregistry

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

// TranslatorLabel is the name of the step that translates schema IDs.
const TranslatorLabel = "schemas"

// AppendIDTranslation appends a step to steps that replaces the schema IDs of framed keys and values by those of the
// destination registry. It returns steps unchanged unless both sides have a registry.
func (s Scope) AppendIDTranslation(steps chain.Plan) chain.Plan {
	if s.source == nil || s.destination == nil {
		return steps
	}
	return steps.WithStep(TranslatorLabel, step.Stage{
		Traits: step.Traits{KeepsKeys: true, OneToOne: true},
		Build: func() (step.Instance, error) {
			return &schemaIDTranslator{
				schemaCopier:   schemaCopier{s},
				sharesRegistry: s.source.Address() == s.destination.Address(),
				translations:   make(map[translationKey]*translation),
			}, nil
		},
	})
}

// schemaIDTranslator is the step that translates schema IDs. Each worker has its own instance.
type schemaIDTranslator struct {
	schemaCopier
	patchesInPlace bool // no other step runs, so each output is an input whose ID can be overwritten
	sharesRegistry bool // the source and the destination use the same registry
	checker        payloadChecker
	prefetchSum    byte // keeps the compiler from eliminating the prefetch loop in Apply

	// Caches for the current batch.
	translations     map[translationKey]*translation
	lastTranslations [2]*translation // by part
}

// translationKey holds everything that determines a destination ID within one batch.
type translationKey struct {
	part        lazyrecord.Part
	id          uint32
	topic       string         // the destination topic, if a step set one
	encodedWith *schema.Schema // nil unless an encode step wrote the data
	subject     string         // the subject that the encode step chose, if any
}

// translation is the cached result for one translationKey.
type translation struct {
	translationKey
	decision framingDecision
	err      error
	newID    uint32 // 0 until the first framed record
}

// NewStandalone returns a translator that patches IDs in place. It shares the cache of t, which Apply clears.
func (t *schemaIDTranslator) NewStandalone() step.Instance {
	standalone := *t
	standalone.patchesInPlace = true
	return &standalone
}

func (t *schemaIDTranslator) Apply(ctx context.Context, batch *record.Batch) error {
	clear(t.translations)
	t.lastTranslations = [2]*translation{}
	t.checker.reset(batch)
	// Prefetch the first byte of each value. The cache misses overlap in this loop, but would be serial in the next.
	for _, output := range batch.Outputs() {
		if len(output.Value) > 0 {
			t.prefetchSum += output.Value[0]
		}
	}
	for output := range batch.All() {
		part := lazyrecord.Key
		err := t.translatePart(ctx, batch, output, part, &output.Key)
		if err == nil {
			part = lazyrecord.Value
			err = t.translatePart(ctx, batch, output, part, &output.Value)
		}
		if err == nil {
			continue
		}
		if record.IsUnavailable(err) {
			return err
		}
		output.Fail(&record.StepError{Step: TranslatorLabel, Err: fmt.Errorf("the %s %w", part, err)})
	}
	return nil
}

// translatePart translates the schema ID in data, which is the key or value of output, if data is framed.
func (t *schemaIDTranslator) translatePart(
	ctx context.Context, batch *record.Batch, output *transform.Record, part lazyrecord.Part, data *[]byte,
) error {
	id, hasPrefix := schema.ParseID(*data)
	if !hasPrefix && len(output.Headers) == 0 {
		return nil
	}
	metadata := step.Metadata(output).Part(part == lazyrecord.Key)
	header := lazyrecord.FindSchemaIDHeader(output.Headers, part)
	if header != "" && *data != nil {
		return t.checkHeaderID(header, metadata, part)
	}
	key := translationKey{part: part, id: id, topic: output.Topic}
	switch {
	case metadata.Encoded && metadata.Type.Schema.ID == id:
		key.encodedWith = metadata.Type.Schema
		key.subject = metadata.Subject
	case metadata.Type != nil, t.getFraming(part) == config.FramedNever, !hasPrefix:
		return nil
	}

	cached := t.getTranslation(ctx, output, key, *data)
	if cached.err != nil {
		return cached.err
	}
	isFramed, err := cached.decision.isFramed(*data, output, &t.checker)
	if !isFramed {
		return err
	}
	if cached.newID == 0 {
		cached.newID, cached.err = t.resolveDestinationID(ctx, output, cached)
	}
	if cached.err != nil || cached.newID == id {
		return cached.err
	}
	original := *data
	if t.patchesInPlace {
		if part == lazyrecord.Key {
			original = append(output.Scratch(len(original)), original...)
		}
		var newID [4]byte
		binary.BigEndian.PutUint32(newID[:], cached.newID)
		batch.PatchInput((*[4]byte)((*data)[1:]), newID)
	} else {
		*data = append(schema.AppendID(output.Scratch(len(original)), cached.newID), original[schema.PrefixLength:]...)
	}
	if part == lazyrecord.Key {
		step.SetOriginalKey(output, original)
	}
	return nil
}

// checkHeaderID returns an error for a key or value whose schema ID is in header, unless the ID needs no translation.
func (t *schemaIDTranslator) checkHeaderID(header string, metadata step.PartMetadata, part lazyrecord.Part) error {
	if metadata.Type == nil && (t.getFraming(part) == config.FramedNever || t.sharesRegistry) {
		return nil
	}
	return fmt.Errorf("has its schema id in a header, %s, which the relay cannot translate; configure its producer "+
		"to write the id before the payload, or set %s=never to copy it unchanged", header, formatFramingVariable(part))
}

// getTranslation returns the batch's cache entry for key. It makes the framing decision for a new entry from data.
func (t *schemaIDTranslator) getTranslation(
	ctx context.Context, output *transform.Record, key translationKey, data []byte,
) *translation {
	cached := t.lastTranslations[key.part]
	if cached != nil && cached.translationKey == key {
		return cached
	}
	cached = t.translations[key]
	if cached == nil {
		cached = &translation{translationKey: key, decision: framingDecision{rule: alwaysFramed}}
		usage := idUsage{output.Source().Topic, key.part, key.id}
		if key.encodedWith == nil {
			cached.decision, cached.err = t.source.decideFraming(ctx, usage, t.getFraming(key.part), data)
		} else if key.subject == "" {
			cached.decision, cached.err = t.source.decideFraming(ctx, usage, config.FramedAlways, data)
		}
		t.translations[key] = cached
	}
	t.lastTranslations[key.part] = cached
	return cached
}

// resolveDestinationID returns the schema's ID in the destination registry, which must have it under the subject of
// every topic that output can be written to. This is the only function that depends on the [Mode].
func (t *schemaIDTranslator) resolveDestinationID(
	ctx context.Context, output *transform.Record, cached *translation,
) (id uint32, err error) {
	request := copyRequest{
		schema:        cmp.Or(cached.encodedWith, cached.decision.schema),
		origin:        cached.decision.origin,
		subject:       cached.subject,
		sourceCluster: output.Source().Cluster,
	}
	if t.Mode == KeepSourceIDs || cached.subject != "" && request.schema.RegistryAddress == t.destination.Address() {
		return cached.id, nil
	}
	resolve := t.ensureCopy
	if t.Mode == LookUpOnly {
		resolve = t.findCopy
	}
	if cached.subject != "" {
		return t.getCopyID(ctx, request, resolve)
	}
	entry := t.findEntry(output)
	for _, template := range t.listTemplates(entry) {
		request.subject = cached.decision.formatSubject(getDestinationTopic(output, template))
		request.isMerged = template.MergesTopics() && !entry.IsRename() || output.Topic != "" ||
			cached.decision.strategy == unrelatedSubject
		id, err = t.getCopyID(ctx, request, resolve)
		if err != nil || id == missingSchemaID {
			break
		}
	}
	return id, err
}
