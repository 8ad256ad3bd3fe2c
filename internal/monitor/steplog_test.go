package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/chain"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/record"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/internal/strictyaml"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

func newPlan(t *testing.T, transforms string) chain.Plan {
	t.Helper()
	list, err := strictyaml.Parse(transforms)
	kafkatest.RequireNoError(t, err)
	specs, err := step.ParseSpecs(list)
	kafkatest.RequireNoError(t, err)
	plan, err := pipeline.NewPlan(specs, nil)
	kafkatest.RequireNoError(t, err)
	return plan
}

// applyInNewWorker runs the steps on one value, in a new chain.
func applyInNewWorker(t *testing.T, plan chain.Plan, value string) {
	t.Helper()
	chain, err := plan.Build()
	kafkatest.RequireNoError(t, err)
	var batch record.Batch
	testrunner.LoadBatch(&batch, testrunner.Record{Value: []byte(value)})
	kafkatest.RequireNoError(t, chain.Apply(t.Context(), &batch))
}

func TestLogNamesUnmatchedPathsAndUnknownFields(t *testing.T) {
	plan := newPlan(t, `
- remove: [ssn, emial, phone]
- rename: {from: agnet, to: ua}
- {remove: unreached, when: 'false'}
- keep: {fields: id, unknown: report}`)
	synctest.Test(t, func(t *testing.T) {
		monitor, logs := startStepLogger(t, plan)
		assertLog := func(expected ...string) {
			t.Helper()
			var lines []string
			for _, entry := range logs.TakeAll() {
				documented, _, _ := strings.Cut(entry.Message, ";") // the part that docs/monitoring.md quotes
				lines = append(lines, fmt.Sprint(documented, " ", entry.ContextMap()))
			}
			actual := strings.Join(lines, "\n")
			if actual != strings.Join(expected, "\n") {
				t.Errorf("log:\n%s\nexpected:\n%s", actual, strings.Join(expected, "\n"))
			}
		}
		synctest.Sleep(stepLogInterval)
		assertLog()

		applyInNewWorker(t, plan, `{"id":1,"ssn":"canary","email":"canary"}`)
		synctest.Sleep(3 * stepLogInterval)
		assertLog(
			"a path has never matched map[paths:[emial phone] records:1 step:step 1 (remove)]",
			"a path has never matched map[paths:[agnet] records:1 step:step 2 (rename)]",
			"a step's when has never been true map[records:1 step:step 3 (remove)]",
			"keep removed unknown fields map[fields:[email] step:step 4 (keep)]")

		applyInNewWorker(t, plan, `{"id":2,"phone":"canary","email":"canary","nickname":"canary"}`)
		monitor.Close()
		assertLog(
			"a path has now matched map[paths:[phone] step:step 1 (remove)]",
			"keep removed unknown fields map[fields:[nickname] step:step 4 (keep)]")

		steps := plan.Snapshots()
		if !slices.Equal(steps[0].UnmatchedPaths, []string{"emial"}) || !steps[2].WhenNeverTrue ||
			!slices.Equal(steps[3].UnknownFields, []string{"email", "nickname"}) {
			t.Errorf("steps = %+v", steps)
		}
	})
}

func TestLogReportsAFailedTableReload(t *testing.T) {
	path := filepath.Join(t.TempDir(), "ids.csv")
	kafkatest.RequireNoError(t, os.WriteFile(path, []byte("id\n7\n"), 0o600))
	synctest.Test(t, func(t *testing.T) {
		plan := newPlan(t, "[lookup: {file: '"+path+"', field: id, found: drop}]")
		chain, err := plan.Build()
		kafkatest.RequireNoError(t, err)
		defer func() { _ = chain.Close() }()
		monitor, logs := startStepLogger(t, plan)
		defer monitor.Close()

		for _, test := range []struct {
			content, documentedMessage string
			version                    int // equal to the row count
			errorPattern               string
		}{
			{"id\n7\n\"canary", "cannot reload a lookup table", 1, regexp.QuoteMeta(path) + ".* line 3"},
			{"id\n7\n8\n", "loaded a lookup table", 2, "^$"},
		} {
			synctest.Sleep(time.Minute)
			logs.TakeAll()
			kafkatest.RequireNoError(t, os.WriteFile(path, []byte(test.content), 0o600))
			synctest.Sleep(time.Minute)
			table := plan.Snapshots()[0].Table
			logged := fmt.Sprint(logs.All())
			if logs.Len() != 1 || !strings.Contains(logged, test.documentedMessage) {
				t.Errorf("%q: log = %s", test.content, logged)
			}
			hasExpectedError := regexp.MustCompile(test.errorPattern).MatchString(table.ReloadError)
			if table.Version != test.version || table.RowCount != test.version || !hasExpectedError {
				t.Errorf("%q: table = %+v", test.content, table)
			}
			if strings.Contains(logged+table.ReloadError, "canary") {
				t.Errorf("the file's content is in %s or %+v", logged, table)
			}
		}
	})
}

// startStepLogger starts a Monitor without an HTTP server, for a relay that has only the steps of plan.
func startStepLogger(t *testing.T, plan chain.Plan) (*Monitor, *observer.ObservedLogs) {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	cfg := config.Default()
	cfg.HTTP.Address = ""
	source := fakeSource(func() status.Snapshot { return status.Snapshot{Steps: plan.Snapshots()} })
	monitor, err := Start(cfg, source, new(ErrorLog), zap.New(core))
	kafkatest.RequireNoError(t, err)
	return monitor, logs
}

func TestReportHasTheFieldsOfStepsAndSeparatesFailedFromFiltered(t *testing.T) {
	plan := newPlan(t, `[{filter: 'value.a != 0'}, {cast: {fields: [a, 'b?'], to: integer}, when: 'value.c == null'}]`)
	for _, value := range []string{`{"a":0}`, `{"a":0}`, `{"a":"x"}`, `{"a":1}`} {
		applyInNewWorker(t, plan, value)
	}
	var actual []string
	for _, s := range startMonitor(t, status.Snapshot{Steps: plan.Snapshots()}).buildReport().Steps {
		actual = append(actual, fmt.Sprint(s.Dropped, s.Failed, s.Fields))
	}
	expected := []string{"2 0 [value.a]", "1 1 [a b value.c]"}
	if !slices.Equal(actual, expected) {
		t.Errorf("dropped, failed and fields = %q, expected %q", actual, expected)
	}
}

func TestReloadRestartsTheFindingsOfSteps(t *testing.T) {
	runSimulation(t, func(s *simulation) {
		s.stats.Partitions = nil
		s.stats.Steps = []step.Snapshot{{Position: "1", UnmatchedPaths: []string{"emial"}}}
		s.advanceSeconds(10)
		s.stats.Steps = []step.Snapshot{{Position: "1"}}
		s.stats.Reload.AppliedCount = 1
		s.advanceSeconds(10)
		if s.logs.Len() != 1 {
			s.Errorf("log = %v, expected only the finding from before the reload", s.logs.All())
		}
	})
}
