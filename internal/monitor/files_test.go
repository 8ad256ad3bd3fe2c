package monitor

import (
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/relay/status"
)

const tailedPath = "/var/log/app.log"

// newFileRelay returns a relay that tails one file.
func newFileRelay() *simulatedRelay {
	r := newSimulatedRelay(1, config.FilesTopic)
	r.config.Source.Files.Paths = []string{"/var/log/*.log"}
	r.stats.Partitions[0].File = tailedPath
	return r
}

func TestTheLagOfFilesIsReportedInBytes(t *testing.T) {
	r := newFileRelay()
	r.config.HTTP.Address = "127.0.0.1:0"
	r.stats.Partitions[0].Lag = 4096
	monitor, err := Start(r.config, fakeSource(func() status.Snapshot { return r.stats }), new(ErrorLog), zap.NewNop())
	kafkatest.RequireNoError(t, err)
	t.Cleanup(monitor.Close)
	for path, expected := range map[string]string{
		"/metrics": `kafka_relay_lag_bytes{partition="0",topic="files"} 4096`,
		"/stats":   `"file":"` + tailedPath + `","lag_bytes":4096`,
	} {
		body := requestPath(t, monitor, path).Body.String()
		if !strings.Contains(body, expected) || !strings.Contains(body, tailedPath) ||
			strings.Contains(body, "lag_records") {
			t.Errorf("%s lacks %s or the path, or has lag_records:\n%s", path, expected, body)
		}
	}
}

func TestTheLagOfFilesIsComparedWithTheByteRate(t *testing.T) {
	source := &newFileRelay().config.Source
	for lag, expected := range map[int64]bool{5_000: false, 20_000: true} {
		samples := window{{}, {time: time.Time{}.Add(time.Second), readCount: 100, readBytes: 10_000, lag: lag}}
		if samples.isLagging(source) != expected {
			t.Errorf("isLagging is not %t for a lag of %d bytes at 10,000 bytes a second", expected, lag)
		}
	}
}
