package check_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/command/check"
	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/lease"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
	"github.com/kafkarelay/kafka-relay/internal/syncstate"
	"github.com/kafkarelay/kafka-relay/internal/topics"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type recordingReporter struct {
	sync       check.Sync
	endpoints  []check.Endpoint
	plans      []topics.TopicPlan
	forwarding []check.Forwarding
	warnings   []string
}

func (r *recordingReporter) ReportEndpoints(endpoints []check.Endpoint) { r.endpoints = endpoints }

func (r *recordingReporter) ReportSync(sync check.Sync) { r.sync = sync }

func (r *recordingReporter) ReportForwarding(results []check.Forwarding) { r.forwarding = results }

func (r *recordingReporter) ReportEntryWarnings(warnings []string) {
	r.warnings = append(r.warnings, warnings...)
}

func (r *recordingReporter) ReportTopics(plans []topics.TopicPlan, _ []string, _ bool) {
	r.plans = plans
}
func (*recordingReporter) ReportDeadLetterTopic(*kafka.NewTopic) {}
func (*recordingReporter) ReportFailback(*syncstate.Start)       {}
func (*recordingReporter) ReportLeases(string, []lease.Topic)    {}

func runCheck(t *testing.T, f *commandtest.Fixture) (report recordingReporter, _ error) {
	t.Helper()
	clients := client.Factory{
		SourceAdmin: func() (kafka.Admin, error) { return f.Source.Admin, nil },
		Destinations: map[string]client.DestinationFactory{
			f.Config.Destination.Name: {
				Admin:      func() (kafka.Admin, error) { return f.Destination.Admin, nil },
				GroupAdmin: func(string) (kafka.Admin, error) { return f.Destination.Admin, nil },
			},
		},
	}
	stages := pipeline.Pipeline{Plan: f.Plan, Registries: schemaregistry.NewRegistries(&f.Config, nil)}
	err := check.Run(t.Context(), f.Config, stages, clients, &report, zap.NewNop())
	return report, err
}

func TestMissingTopicIsPlannedAndNotCreated(t *testing.T) {
	f := commandtest.New(t, "[]")
	f.Destination.DeleteTopic(commandtest.Topic)
	report, err := runCheck(t, f)
	kafkatest.RequireNoError(t, err)
	if len(report.endpoints) != 2 || len(report.plans) != 1 || report.plans[0].Create == nil {
		t.Errorf("report = %+v, expected two endpoints and one topic to create", report)
	}
	names, err := f.Destination.ListTopicNames(t.Context())
	if err != nil || len(names) > 0 {
		t.Errorf("destination topics = %q, %v, expected none", names, err)
	}
}

func TestUnusedEntryIsReportedAndTheOtherTopicsStayEligible(t *testing.T) {
	f := commandtest.NewWithSettings(t, "topics: [{match: invoices, transforms: [{mask: email}]}]")
	report, err := runCheck(t, f)
	kafkatest.RequireNoError(t, err)
	if len(report.warnings) != 1 || len(report.forwarding) != 1 || report.forwarding[0].Reason != "" {
		t.Errorf("report = %+v, expected one warning and one eligible topic", report)
	}
}

func TestMissingWriteACLFailsTheCheck(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := commandtest.New(t, "[]")
		errDenied := errors.New("TOPIC_AUTHORIZATION_FAILED")
		f.Destination.SetError("CheckWritable", errDenied)
		if _, err := runCheck(t, f); !errors.Is(err, errDenied) {
			t.Errorf("error = %v, expected %v", err, errDenied)
		}
	})
}

func TestGroupMembersFailTheCheckOnlyIfStartOffsetsMustBeStored(t *testing.T) {
	f := commandtest.New(t, "[]")
	f.Source.SetMemberCount("relay", 1)
	_, err := runCheck(t, f)
	kafkatest.RequireNoError(t, err)
	f.Config.Source.Start.Latest = true
	if _, err := runCheck(t, f); err == nil {
		t.Error("the check passed, although source.start cannot be stored")
	}
}

func TestSkipRecordsEntryForAMissingPartitionIsReported(t *testing.T) {
	f := commandtest.New(t, "[]")
	f.Config.SkipRecords = []string{commandtest.Topic + "/9/5", commandtest.Topic + "/0/5"}
	report, err := runCheck(t, f)
	kafkatest.RequireNoError(t, err)
	if len(report.warnings) != 1 || !strings.Contains(report.warnings[0], f.Config.SkipRecords[0]) {
		t.Errorf("warnings = %q, expected one for %s", report.warnings, f.Config.SkipRecords[0])
	}
}
