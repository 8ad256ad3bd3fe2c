package builtin

import (
	"slices"

	"github.com/kafkarelay/kafka-relay/internal/expression"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/origin"
	"github.com/kafkarelay/kafka-relay/internal/step"
)

// canSkipTombstones reports whether a tombstone can skip the step without leaking a key or losing a delete.
func (s *builtinStep) canSkipTombstones() bool {
	return s.onlyAddsMetadata || s.part == lazyrecord.Value && !s.selectsRecords
}

func (s *builtinStep) traits() step.Traits {
	traits := step.Traits{
		KeepsKeys:      s.part != lazyrecord.Key,
		OneToOne:       !s.emitsRecords,
		SetsTopic:      s.setsTopic && s.when == nil,
		TopicsFromData: s.setsTopic && (len(s.fields) > 0 || slices.Contains(s.usesWholePart[:], true)),
		DecodesValues:  s.name == "decode" && s.part == lazyrecord.Value,
	}
	if s.readsValue && !s.canSkipTombstones() && s.tombstones == "" && !s.testsTombstone {
		traits.TombstoneFailingStep = s.label
	}
	return traits
}

func (s *builtinStep) nondeterminism() step.Nondeterminism {
	isOrigin := func(header string) bool { return header == origin.HeaderKey }
	appliesToWholeTopics := s.when == nil || s.when.DependsOnlyOn("topic")
	result := step.Nondeterminism{
		UsesLatestSchema: s.mayUseLatestSchema,
		SetsTimestamp:    s.name == "timestamp",
		StampsOrigin:     appliesToWholeTopics && slices.Contains(s.stampHeaders, origin.HeaderKey),
		MaySetTopic:      s.setsTopic,
		Headers:          slices.DeleteFunc(slices.Clone(s.stampHeaders), isOrigin),
		ReadsValue:       s.readsValue && (s.part != lazyrecord.Value || s.selectsRecords || s.name == "timestamp"),
		ReadsKey:         (s.part != lazyrecord.Key || s.selectsRecords) && s.readsKey(),
	}
	switch {
	case !s.isNondeterministic:
	case s.name != "set" && s.name != "jq" && s.name != "lookup", s.selectsRecords:
		result.SelectionStep = s.label // its condition varies, so the difference is not confined to one part
	case s.part == lazyrecord.Headers:
		result.Headers = []string{s.fields[0].text}
	default:
		result.Key = s.part == lazyrecord.Key
		result.Value = s.part == lazyrecord.Value
	}
	return result
}

func (s *builtinStep) readsKey() bool {
	return s.usesWholePart[lazyrecord.Key] ||
		slices.ContainsFunc(s.fields, func(f *field) bool { return f.part == lazyrecord.Key }) ||
		slices.ContainsFunc(s.expressions, func(e *expression.Expression) bool { return e.Reads("key") })
}
