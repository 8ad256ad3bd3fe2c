// Command fetchjars caches the jars of the test servers, and those of the Maven project files given as arguments. Tests
// fetch missing jars themselves; .ci/run calls this so that the downloads overlap with compilation.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
)

func main() {
	if err := fetchAllJars(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func fetchAllJars(ctx context.Context, pomPaths []string) error {
	for _, path := range pomPaths {
		pom, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if _, err := kafkatest.FetchJars(ctx, string(pom)); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return kafkatest.FetchServerJars(ctx)
}
