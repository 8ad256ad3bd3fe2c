package monitor

import (
	"regexp"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/relay/status"
)

// extractNumbers returns the integers in text, separated by spaces.
func extractNumbers(text string) string {
	return strings.Join(regexp.MustCompile(`\d+`).FindAllString(text, -1), " ")
}

func TestRecentBadRecordsDegradeTheBanner(t *testing.T) {
	type interval struct{ seconds, relayedPerSecond, badPerSecond int64 }
	for name, test := range map[string]struct {
		intervals []interval
		// expectedNumbers are the bad count, the total count and the step, or empty if the relay is not degraded.
		expectedNumbers string
	}{
		"all fail now":          {[]interval{{60, 1000, 0}, {5, 0, 1000}}, "5000 5000 2"},
		"all failed, then idle": {[]interval{{60, 1000, 0}, {1, 0, 1000}, {100, 0, 0}}, "1000 1000 2"},
		"a slow source":         {[]interval{{60, 1, 0}, {3, 0, 1}, {60, 0, 0}}, "3 63 2"},
		"recovered":             {[]interval{{60, 0, 1000}, {5, 1000, 0}}, ""},
		"one bad in a thousand": {[]interval{{60, 999, 1}}, ""},
		"no records":            {[]interval{{60, 0, 0}}, ""},
	} {
		origin := status.FailureOrigin{Topic: "t", Step: "step 2"}
		stats := status.Snapshot{BadRecords: map[status.FailureOrigin]int64{{Topic: "t", Step: "step 1"}: 1_000_000}}
		samples := window{newSample(stats)}
		for _, interval := range test.intervals {
			for range interval.seconds {
				stats.Relayed.Records += interval.relayedPerSecond
				stats.DeadLettered.Records += interval.badPerSecond
				stats.BadRecords[origin] += interval.badPerSecond
				samples = append(samples, newSample(stats))
			}
		}
		original := bottleneck{stageNone, "original"}
		actual := addDegradation(original, stats, samples)
		isExpected := actual.Stage == stageDegraded && extractNumbers(actual.Advice) == test.expectedNumbers
		if test.expectedNumbers == "" {
			isExpected = actual == original
		}
		if !isExpected {
			t.Errorf("%s: banner = %+v, expected the numbers %q", name, actual, test.expectedNumbers)
		}
	}
}

func TestSmallTopicThatAlwaysFailsDegradesTheBanner(t *testing.T) {
	stats := status.Snapshot{
		Topics: map[string]status.Counts{
			"large": {Relayed: status.RecordTotals{Records: 1_000_000}, Skipped: status.RecordTotals{Records: 50}},
			"small": {Skipped: status.RecordTotals{Records: 3}},
		},
		BadRecords: map[status.FailureOrigin]int64{
			{Topic: "large", Step: "step 1"}: 50,
			{Topic: "small", Step: "step 2"}: 3,
		},
	}
	actual := addDegradation(bottleneck{stageCPU, "Add CPUs."}, stats, window{{}})
	if actual.Stage != stageDegraded ||
		!regexp.MustCompile(`small .* 3 .* step 2.* Add CPUs\.$`).MatchString(actual.Advice) {
		t.Errorf("banner = %+v, expected the topic, its bad count, its step and then the original advice", actual)
	}
	stuck := bottleneck{stageStuck, "Stuck."}
	if addDegradation(stuck, stats, window{{}}) != stuck {
		t.Error("a degradation replaced the banner of a relay that is stuck")
	}
}

func TestRecordsInSkipRecordsDoNotDegradeTheBanner(t *testing.T) {
	counts := status.Counts{Skipped: status.RecordTotals{Records: 1}, SkippedBySetting: 1}
	stats := status.Snapshot{Counts: counts, Topics: map[string]status.Counts{"orders": counts}}
	actual := addDegradation(bottleneck{Stage: stageNone}, stats, window{{}, newSample(stats)})
	if actual.Stage != stageNone {
		t.Errorf("banner = %+v", actual)
	}
}
