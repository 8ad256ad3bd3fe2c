package builtin

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform/schema"
)

type encodeOptions struct {
	Format  string `enum:"registry,connect" help:"Schema Registry's wire format, or Kafka Connect's wrapper."`
	Subject string `help:"The subject whose schema to encode with."`
	Version string `help:"The version of the subject."`
	Message string `help:"The name of the Protobuf message."`
}

// encoder is one worker's encode step.
type encoder struct {
	Schemas
	step    *builtinStep
	part    lazyrecord.Part
	version schema.Version
	message string
	framed  []byte // the output buffer

	wrappers    *wrapperEncoder // nil if the options select a registry's schema
	registryErr error           // why the step cannot encode with a registry's schema, or nil

	// The last result of selectType, and the inputs for which it is valid.
	selected    step.PartMetadata
	selectedFor typeSelectionKey
}

type typeSelectionKey struct {
	decoded            *schema.Type
	topic, sourceTopic string
	batchCount         int
}

func (c codecFactory) newEncodeEdit(options encodeOptions, s *builtinStep) (_ edit, err error) {
	s.schemaEdit = nil
	namesSchema := options.Subject != "" || options.Version != "" || options.Message != ""
	if options.Format != "" && s.chooseOption("format", options.Format) == "connect" {
		if namesSchema {
			return nil, errors.New("takes no subject, version or message with format: connect")
		}
		return newWrapperEncoder(s.part).encode, nil
	}
	e := &encoder{Schemas: c.Schemas, step: s, part: s.part, message: strings.TrimSpace(options.Message)}
	e.version.Subject = strings.TrimSpace(options.Subject)
	text := strings.TrimSpace(options.Version)
	if text != "" && !strings.EqualFold(text, "latest") {
		e.version.Number, err = strconv.Atoi(text)
		if err != nil || e.version.Number < 1 {
			return nil, fmt.Errorf("version is %q; use latest or a number from 1", text)
		}
	}
	if strings.ContainsAny(strings.ReplaceAll(e.version.Subject, "{topic}", ""), "{}") {
		return nil, errors.New("subject has braces, and its only placeholder is {topic}")
	}
	if options.Version != "" && e.version.Subject == "" {
		e.version.Subject = "{topic}-" + s.part.String()
	}
	e.registryErr = errNoRegistry
	if c.Schemas != nil {
		e.registryErr = c.ValidateEncode(e.version, e.message)
	}
	s.mayUseLatestSchema = e.version.Number == 0 && e.registryErr == nil
	s.supportsProjection = e.version.Subject == "" && e.message == ""
	if namesSchema || options.Format != "" {
		return e.edit, e.registryErr
	}
	e.wrappers = newWrapperEncoder(s.part)
	return e.edit, nil
}

func (e *encoder) edit(w *workspace) error {
	before := w.readMetadata(e.part)
	switch {
	case w.isAbsent(e.part):
		return nil
	case e.wrappers != nil && before.Connect != nil && (before.RestoresWrapper || e.registryErr != nil):
		return e.wrappers.encode(w)
	case e.registryErr != nil:
		return fmt.Errorf("the %s had no Kafka Connect wrapper; to give it one, add format: connect. "+
			"Otherwise encode %w", e.part, e.registryErr)
	}
	inputs := typeSelectionKey{before.Type, w.Record.Topic, w.Record.Source().Topic, w.batchCount}
	if inputs != e.selectedFor || e.selected.Type == nil {
		var err error
		if e.selected, err = e.selectType(w, before.Type); err != nil {
			return err
		}
		e.selectedFor = inputs
	}
	var err error
	projection := w.projections[e.part]
	if projection != nil {
		e.framed, err = projection.Encode(e.selected.Type.AppendFraming(resetBuffer(e.framed)), &w.Document)
	} else {
		var root jsondoc.Node
		if root, err = w.parseRoot(e.part, e.selected.Type.IsText); err != nil {
			return err
		}
		e.framed, err = e.selected.Type.AppendFramed(resetBuffer(e.framed), &w.Document, root)
	}
	if err != nil {
		return e.wrapEncodeError(err, before.Type)
	}
	w.SetBytes(e.part, e.framed)
	w.projections[e.part] = nil
	w.setMetadata(e.part, e.selected)
	return nil
}

// selectType returns the type to encode with. It is from the schema of decoded, unless decoded is nil or the step
// has a subject.
func (e *encoder) selectType(w *workspace, decoded *schema.Type) (metadata step.PartMetadata, err error) {
	var chosen *schema.Schema
	if decoded != nil && e.version.Subject == "" {
		chosen = decoded.Schema
	} else if chosen, metadata.Subject, err = e.SubjectSchema(w.ctx, w.Record, e.part, e.version); err != nil {
		return step.PartMetadata{}, err
	}
	metadata.Encoded = true
	if e.message == "" && decoded != nil && decoded.Schema.Format == schema.Protobuf {
		metadata.Type, _ = chosen.FindType(decoded.Name)
		if metadata.Type != nil {
			return metadata, nil
		}
	}
	if metadata.Type, err = chosen.FindType(e.message); err != nil {
		err = fmt.Errorf("%s: %w", describeSchema(metadata.Subject, chosen), err)
	}
	return metadata, err
}

func describeSchema(subject string, chosen *schema.Schema) string {
	if subject != "" {
		return "subject " + subject
	}
	return chosen.String()
}

// wrapEncodeError adds the schema to err. The message includes the name of a member that the schema lacks only if
// that name occurs in an earlier step's path or in the schema of decoded. Any other name is record data.
func (e *encoder) wrapEncodeError(err error, decoded *schema.Type) error {
	description := describeSchema(e.selected.Subject, e.selected.Type.Schema)
	err = fmt.Errorf("the %s does not fit %s: %w", e.part, description, err)
	mismatch, found := errors.AsType[*schema.MismatchError](err)
	if !found || mismatch.DataExcerpt == "" {
		return err
	}
	name := mismatch.DataExcerpt
	if slices.Contains(e.step.earlierPathNames, name) || decoded != nil && decoded.Schema.ContainsText(name) {
		return fmt.Errorf("%w: %s", err, name)
	}
	return record.WithDetail(err, name)
}
