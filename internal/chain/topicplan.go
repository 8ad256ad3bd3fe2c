package chain

import (
	"fmt"
	"slices"
)

// TopicEntry has the steps of one entry of the topics setting.
type TopicEntry struct {
	Match string
	Plan  Plan
}

// WithTopicSteps returns p followed by the steps of each entry of the topics setting. findEntry returns the index in
// entries for a source topic, or -1. It must be safe for concurrent use.
func (p Plan) WithTopicSteps(entries []TopicEntry, findEntry func(topic string) int) Plan {
	p.steps = slices.Clip(p.steps)
	for index, entry := range entries {
		for _, planned := range entry.Plan.steps {
			planned.entryNumber = index + 1
			planned.topicMatch = entry.Match
			planned.position = fmt.Sprintf("topics %d.%s", index+1, planned.position)
			p.steps = append(p.steps, planned)
			p.entries = entrySelector{len(entries), findEntry}
		}
	}
	return p
}

// entrySelector maps source topics to entries. It is zero if no entry has steps.
type entrySelector struct {
	count     int
	findIndex func(topic string) int
}

// findNumber returns the entry that applies to topic, counted from 1, or 0 if there is none.
func (s entrySelector) findNumber(topic string) int {
	if s.count == 0 {
		return 0
	}
	return s.findIndex(topic) + 1
}

// scope restricts a step to some records. Both numbers count from 1, and 0 means no restriction.
type scope struct{ entryNumber, routeNumber int }

// includes reports whether a step with scope s receives the records of the entry and the route in other.
func (s scope) includes(other scope) bool {
	return (s.entryNumber == 0 || s.entryNumber == other.entryNumber) &&
		(s.routeNumber == 0 || s.routeNumber == other.routeNumber)
}

func (s scope) includesEntry(entryNumber int) bool {
	return s.includes(scope{entryNumber, s.routeNumber})
}

// ForTopic returns the plan of the steps that can apply to the source topic, for its traits. It omits the steps of
// other entries, and those whose when is false for the topic. It evaluates conditions, so callers cache the result.
func (p Plan) ForTopic(topic string) Plan {
	p.steps, _ = p.splitSteps(topic)
	return p
}

// splitSteps returns the steps that the records of topic reach: those that can apply, and those whose when is false.
func (p Plan) splitSteps(topic string) (applying, skipped []plannedStep) {
	entryNumber := p.entries.findNumber(topic)
	for _, planned := range p.steps {
		switch {
		case !planned.includesEntry(entryNumber):
		case planned.SkipsTopic != nil && planned.SkipsTopic(topic):
			skipped = append(skipped, planned)
		default:
			applying = append(applying, planned)
		}
	}
	return applying, skipped
}
