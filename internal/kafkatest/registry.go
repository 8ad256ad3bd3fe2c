package kafkatest

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

//go:embed registry.xml
var registryPOM string

// Registry is an in-memory Apicurio server with Confluent's API at URL. Its methods share no code with the relay's
// client.
type Registry struct {
	URL       string
	process   *Process
	directory string
}

// FetchRegistryArchive returns the directory with the registry's release archive.
func FetchRegistryArchive(ctx context.Context) (string, error) { return FetchJars(ctx, registryPOM) }

// StartRegistry starts a registry and waits until it accepts requests.
func StartRegistry(ctx context.Context) (_ *Registry, err error) {
	const name = "apicurio-registry-app-2.3.1.Final"
	fetched, err := FetchRegistryArchive(ctx)
	if err != nil {
		return nil, err
	}
	address, err := FindFreeAddress(ctx)
	r := &Registry{URL: "http://" + address + "/apis/ccompat/v6"}
	if err == nil {
		r.directory, err = os.MkdirTemp("", "kafka-relay-registry-")
	}
	if err == nil {
		err = exec.CommandContext(ctx, "tar", "-xzf", filepath.Join(fetched, name+"-all.tar.gz"), "-C", r.directory).
			Run()
	}
	_, port, _ := strings.Cut(address, ":")
	if err == nil {
		r.process, err = StartProcess(
			nil,
			"java",
			FastStartupJavaFlag,
			"-XX:+UseSerialGC",
			"-Xmx256m",
			"-Dquarkus.http.host=127.0.0.1",
			"-Dquarkus.http.port="+port,
			"-jar",
			filepath.Join(r.directory, name+"-runner.jar"),
		)
	}
	if err == nil {
		err = r.waitUntilReady(ctx)
	}
	if err != nil {
		r.Close()
	}
	return r, err
}

func (r *Registry) waitUntilReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startupTimeout)
	defer cancel()
	err := polling.Poll(ctx, func() bool {
		return r.process.Exited() || r.DoRequest(ctx, http.MethodGet, "/subjects", nil, new([]string)) == nil
	})
	if err != nil || r.process.Exited() {
		return errors.New("the registry did not start:\n" + r.process.Output())
	}
	return nil
}

// Close kills the registry and deletes its files.
func (r *Registry) Close() {
	if r.process != nil {
		r.process.Kill()
	}
	_ = os.RemoveAll(r.directory)
}

// DoRequest sends body as JSON to path, and decodes the response into result.
func (r *Registry) DoRequest(ctx context.Context, method, path string, body, result any) error {
	text, _ := json.Marshal(body)
	request, err := http.NewRequestWithContext(ctx, method, r.URL+path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if text, err = io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
		return errors.Join(err, fmt.Errorf("%s %s: %s %s", method, path, response.Status, text))
	}
	return json.Unmarshal(text, result)
}

// Schema is the API's representation of a schema.
type Schema struct {
	ID         uint32      `json:"id,omitempty"`
	Type       string      `json:"schemaType,omitempty"`
	Text       string      `json:"schema"`
	References []Reference `json:"references,omitempty"`
}

// Reference maps a name that a schema imports to a subject version.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// isWriteConflict reports whether err is one of Apicurio's responses to concurrent writes, even to different subjects:
// HTTP 500, or HTTP 409 for a version that the request did not name.
func isWriteConflict(err error) bool {
	return strings.Contains(err.Error(), "500 Internal") || strings.Contains(err.Error(), "artifact version 'null'")
}

// Register adds schema to subject and returns its id. It retries write conflicts.
func (r *Registry) Register(ctx context.Context, subject string, schema Schema) (uint32, error) {
	for failures := 1; ; failures++ {
		err := r.DoRequest(ctx, http.MethodPost, "/subjects/"+subject+"/versions", schema, &schema)
		if err == nil || !isWriteConflict(err) || !retry.Sleep(ctx, rand.N(retry.Backoff(failures))) {
			return schema.ID, err
		}
	}
}
