package step

import (
	"cmp"
	"slices"
)

// Traits are the properties of a step, or of a sequence of steps, that the relay may rely on.
type Traits struct {
	// KeepsKeys is set if no key changes, so that partitioning: auto can preserve partition numbers.
	KeepsKeys bool
	// OneToOne is set if each input has at most one output. With KeepsKeys, it lets a new topic inherit compaction.
	OneToOne bool
	// SetsTopic is set if a step chooses the output topic, so that destination.topic may be unused.
	SetsTopic bool
	// TopicsFromData is set if a step may put record data into a topic name, which messages must then omit.
	TopicsFromData bool
	// FiltersByTopic is set if routes may exclude entire source topics. Only chain.Plan.TraitsFor sets it.
	FiltersByTopic bool
	// DecodesValues is set if a step expects values with a schema id.
	DecodesValues bool
	// TombstoneFailingStep is the label of a step that fails tombstones because it needs the value, or empty.
	TombstoneFailingStep string
}

// Nondeterminism is what verify and offsets must know about steps to compare their outputs with those of another run.
// The zero value means that the outputs are reproducible, which is assumed of custom steps.
type Nondeterminism struct {
	// Key, Value and Headers are the parts of a record that may differ between runs.
	Key, Value bool
	Headers    []string
	// SelectionStep is the label of a step that may filter or route records differently between runs, or empty.
	SelectionStep string

	// ReadsKey and ReadsValue are set if a step makes something else depend on that part.
	ReadsKey, ReadsValue bool
	// StampsOrigin is set if every output gets an origin header, in the topics that [Stage.SkipsTopic] does not skip.
	StampsOrigin bool
	// MaySetTopic is set if a step chooses the topic of at least some records.
	MaySetTopic bool
	// SetsTimestamp is set if a step may change timestamps.
	SetsTimestamp bool
	// UsesLatestSchema is set if a step may encode with the latest version of a subject, which can change.
	UsesLatestSchema bool
}

// Merge returns n with the differences that other allows. It keeps the StampsOrigin, ReadsKey and ReadsValue of n.
func (n Nondeterminism) Merge(other Nondeterminism) Nondeterminism {
	n.SelectionStep = cmp.Or(n.SelectionStep, other.SelectionStep)
	n.Key = n.Key || other.Key
	n.Value = n.Value || other.Value
	for _, header := range other.Headers {
		if !slices.Contains(n.Headers, header) {
			n.Headers = append(slices.Clip(n.Headers), header)
		}
	}
	n.SetsTimestamp = n.SetsTimestamp || other.SetsTimestamp
	n.MaySetTopic = n.MaySetTopic || other.MaySetTopic
	n.UsesLatestSchema = n.UsesLatestSchema || other.UsesLatestSchema
	return n
}
