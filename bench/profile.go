package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

// profiler downloads a CPU profile from a running relay. With an empty path, it does nothing.
type profiler struct {
	path, address string
	download      errgroup.Group
}

func formatProfilePath(directory, rowName string, round int) string {
	return filepath.Join(directory, fmt.Sprintf("%s.%d.pprof", strings.ReplaceAll(rowName, "/", "."), round+1))
}

func newProfiler(ctx context.Context, path string) (p *profiler, err error) {
	p = &profiler{path: path}
	if path != "" {
		p.address, err = kafkatest.FindFreeAddress(ctx)
	}
	return p, err
}

// start profiles the next maxSpanDuration.
func (p *profiler) start(ctx context.Context) {
	if p.path != "" {
		p.download.Go(func() error { return p.downloadProfile(ctx) })
	}
}

// wait blocks until the profile is written.
func (p *profiler) wait() error { return p.download.Wait() }

func (p *profiler) downloadProfile(ctx context.Context) error {
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", p.address, maxSpanDuration.Seconds())
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil) // a valid URL
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	profile, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(p.path), 0o750), os.WriteFile(p.path, profile, 0o600))
}
