package archive

import (
	"context"
	"maps"
	"net/http"
	"syscall"
	"testing"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// relay is one stage of the pipeline, across restarts.
type relay struct {
	*kafkatest.Process
	t            *testing.T
	name, binary string
	variables    map[string]string
}

func startRelay(t *testing.T, binary, name string, variables, settings map[string]string) *relay {
	t.Helper()
	r := &relay{t: t, name: name, binary: binary, variables: map[string]string{
		config.EnvVariable("http.address"): "127.0.0.1:0",
		// Frequent commits expose one that precedes durability.
		config.EnvVariable("source.commit_interval"): "100ms",
	}}
	maps.Copy(r.variables, variables)
	for key, value := range settings {
		r.variables[config.EnvVariable(key)] = value
	}
	r.start()
	return r
}

func (r *relay) start() {
	r.t.Helper()
	process, err := kafkatest.StartProcess(r.variables, r.binary)
	kafkatest.RequireNoError(r.t, err)
	r.Process = process
	r.t.Cleanup(func() {
		process.Kill()
		if r.t.Failed() {
			output := process.Output()
			r.t.Logf("the %s relay with pid %d printed:\n%s", r.name, process.PID(), output[max(len(output)-6000, 0):])
		}
	})
}

func (r *relay) requireRunning() {
	r.t.Helper()
	if r.Exited() {
		r.t.Fatalf("the %s relay has exited", r.name)
	}
}

// crash sends SIGKILL.
func (r *relay) crash() {
	r.t.Helper()
	r.requireRunning()
	r.Kill()
}

func (r *relay) waitForReadiness(expectedStatus int) {
	r.t.Helper()
	polling.WaitUntil(r.t, "/readyz of the "+r.name+" relay is "+http.StatusText(expectedStatus), func() bool {
		r.requireRunning()
		address := r.FindHTTPAddress()
		if address == "" {
			return false
		}
		request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "http://"+address+"/readyz", nil)
		kafkatest.RequireNoError(r.t, err)
		response, err := http.DefaultClient.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == expectedStatus
	})
}

// stopGracefully sends SIGTERM, after which the relay must exit 0.
func (r *relay) stopGracefully() {
	r.t.Helper()
	r.Signal(syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(r.t.Context(), polling.Timeout)
	defer cancel()
	if code, err := r.Wait(ctx); code != 0 || err != nil {
		r.t.Errorf("the %s relay exited with %d, %v; expected 0", r.name, code, err)
	}
}
