package check_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/commandtest"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
)

func TestConfigDriftIsAWarning(t *testing.T) {
	f := commandtest.New(t, "[]")
	topic := kafka.Topic{Name: commandtest.Topic, PartitionCount: 1}
	f.Source.PutTopic(topic, map[string]string{"segment.ms": "1000"})
	f.Destination.PutTopic(topic, map[string]string{"segment.ms": "2000"})
	report, err := runCheck(t, f)
	kafkatest.RequireNoError(t, err)
	warnings := report.plans[0].Warnings
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], logevent.ConfigDrift+": segment.ms") {
		t.Errorf("warnings = %q, expected one for segment.ms", warnings)
	}
}

func TestSyncIsPlanned(t *testing.T) {
	f := commandtest.New(t, "[]")
	f.Config.Sync = config.Sync{Groups: []string{"bill.*", "absent"}, ACLs: true}
	f.Source.Commit("billing", 0)
	f.Source.SetError("DescribeACLs", kafka.ErrNoAuthorizer)
	report, err := runCheck(t, f)
	kafkatest.RequireNoError(t, err)
	// One warning is for the pattern, and one for the authorizer.
	if report.sync.ToCreate == nil || !slices.Equal(report.sync.Groups, []string{"billing"}) ||
		len(report.warnings) != 2 {
		t.Errorf("sync = %+v, warnings = %q", report.sync, report.warnings)
	}
}

func TestOnlySyncNeedsFurtherACLs(t *testing.T) {
	errDenied := errors.New("access is denied")
	for _, sync := range []config.Sync{{}, {Groups: []string{"billing"}}, {TopicConfigs: true}, {ACLs: true}} {
		f := commandtest.New(t, "[]")
		f.Config.Sync = sync
		f.Destination.SetError("CheckAuthorized", errDenied)
		f.Destination.SetError("CheckACLsAlterable", errDenied)
		_, err := runCheck(t, f)
		if errors.Is(err, errDenied) != (sync.UsesStateTopic() || sync.TopicConfigs) {
			t.Errorf("%+v: error = %v", sync, err)
		}
	}
}
