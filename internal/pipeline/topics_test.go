package pipeline_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/pipeline/pipelinetest"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

// runRecord returns each output as "destination value", or the label of the step that failed the record.
func runRecord(t *testing.T, validated pipeline.Pipeline, topic, value string) (results []string) {
	t.Helper()
	runner, err := testrunner.NewRunner(validated)
	kafkatest.RequireNoError(t, err)
	input := testrunner.Record{Value: []byte(value)}
	input.Topic = topic
	outcome, err := runner.Run(t.Context(), input)
	kafkatest.RequireNoError(t, errors.Join(err, runner.Close()))
	if outcome.Failure != nil {
		return []string{outcome.Failure.Step}
	}
	for _, output := range outcome.Outputs {
		results = append(results, strings.TrimSpace(output.To+" "+string(output.Value)))
	}
	return results
}

func TestEntryStepsRunBetweenTheTopLevelStepsAndTheRoutes(t *testing.T) {
	_, validated := pipelinetest.MustLoad(t, `
destinations: {main: {brokers: 'a:1'}, copy: {brokers: 'b:1'}}
routes: [{to: main}, {to: copy, transforms: [{wrap: route}]}]
transforms: [{wrap: top}]
topics:
  - {match: orders, transforms: [{wrap: first}]}
  - {match: orders-plain, transforms: []}
  - {match: 'orders.*', transforms: [{wrap: third}]}
`)
	for topic, expected := range map[string]string{
		"orders":       `{"first":{"top":1}}`,
		"orders-eu":    `{"third":{"top":1}}`,
		"orders-plain": `{"top":1}`,
		"clicks":       `{"top":1}`,
	} {
		actual := runRecord(t, validated, topic, "1")
		if !slices.Equal(actual, []string{"main " + expected, `copy {"route":` + expected + "}"}) {
			t.Errorf("outputs of %s = %q, expected %s", topic, actual, expected)
		}
	}
	var counters []string
	for _, snapshot := range validated.Plan.Snapshots() {
		counters = append(counters, fmt.Sprintf("%s %s=%d", snapshot.Position, snapshot.TopicMatch, snapshot.Seen))
	}
	expected := []string{"1 =4", "topics 1.1 orders=1", "topics 3.1 orders.*=1", "2 =4", "route 2.1 =4"}
	if !slices.Equal(counters, expected) {
		t.Errorf("counters = %q, expected %q", counters, expected)
	}
}

func TestOnlyTopicsWithoutApplicableStepsAreRoutedWhole(t *testing.T) {
	_, validated := pipelinetest.MustLoad(t, `
transforms:
  - {remove: id, in: key, when: 'topic startsWith "keyed"'}
topics:
  - {match: masked, transforms: [{mask: email}]}
  - {match: renamed, to: other}
  - {match: conditional, transforms: [{mask: email, when: 'topic == "other" && value.a == 1'}]}
`)
	plan := validated.Plan
	for topic, hasSteps := range map[string]bool{
		"keyed": true, "masked": true, "conditional": true, "renamed": false, "untouched": false,
	} {
		_, err := plan.RouteTopic(topic)
		keepsKeys := plan.ForTopic(topic).Traits().KeepsKeys
		if errors.Is(err, chain.ErrStepsApply) != hasSteps || keepsKeys != (topic != "keyed") {
			t.Errorf("%s: error %v, KeepsKeys %v", topic, err, keepsKeys)
		}
	}
	routes, _ := plan.RouteTopic("untouched")
	routes.Count(7)
	snapshots := plan.Snapshots()
	if snapshots[0].Seen != 7 || !snapshots[0].WhenNeverTrue || snapshots[1].Seen != 0 {
		t.Errorf("after 7 forwarded records: %+v", snapshots)
	}
}

func TestRouteStepWithATopicConditionLeavesOtherTopicsWhole(t *testing.T) {
	_, validated := pipelinetest.MustLoad(t, `
destinations: {main: {brokers: 'a:1'}}
routes: [{to: main, transforms: [{split: items, when: 'topic == "orders"'}]}]
`)
	for topic, isWhole := range map[string]bool{"orders": false, "clicks": true} {
		_, err := validated.Plan.RouteTopic(topic)
		traits := validated.Plan.ForTopic(topic).TraitsFor("main")
		if (err == nil) != isWhole || traits.OneToOne != isWhole {
			t.Errorf("%s: error %v, traits %+v", topic, err, traits)
		}
	}
}

func TestEntryStepsAreValidatedAfterTheTopLevelOnes(t *testing.T) {
	const second = "topics entry 2 (b), step 1 "
	for text, expected := range map[string]string{
		"topics: [{match: a}, {match: b, transforms: [maks]}]": second + "(maks)",
		"transforms: [flatten]\n" +
			"topics: [{match: a, transforms: [{wrap: x}]}, {match: b, transforms: [mask: x.y]}]": second + "(mask)",
		"topics: [{match: a, transforms: [flatten]}, {match: b, transforms: [{mask: x.y}, {mask: x.z}]}]": "",
	} {
		_, _, errs := pipelinetest.Load(t, text)
		isExpected := len(errs) == 1 && errs[0].Key == "topics" && strings.HasPrefix(errs[0].Message, expected)
		if expected == "" && len(errs) > 0 || expected != "" && !isExpected {
			t.Errorf("%s: errors %v, expected %q", text, errs, expected)
		}
	}
}

func TestAnotherEntryDoesNotCoverTheOtherRowOfAChangeEvent(t *testing.T) {
	_, validated := pipelinetest.MustLoad(t, `
topics:
  - {match: both, transforms: [{mask: after.email}, {remove: before}]}
  - {match: after, transforms: [{mask: after.email}]}
`)
	const event = `{"before":{"email":"a@b"},"after":{"email":"c@d"},"op":"u","source":{"connector":"mysql"}}`
	results := runRecord(t, validated, "after", event)
	if results[0] != "topics entry 2 (after), step 1 (mask)" {
		t.Errorf("with before unmasked: %q", results)
	}
	results = runRecord(t, validated, "both", event)
	if !strings.HasPrefix(results[0], `{"after":`) {
		t.Errorf("with before removed: %q", results)
	}
}
