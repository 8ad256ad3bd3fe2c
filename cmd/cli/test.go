package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newTestCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "test FILE...",
		Short:             "Test the steps with YAML test cases, without a broker",
		Example:           formatExamples("test cases.yaml"),
		ValidArgsFunction: completeFiles,
		Args:              cobra.MinimumNArgs(1),
		RunE:              func(cmd *cobra.Command, paths []string) error { return a.runTests(cmd.Context(), paths) },
	}
}

func (a *app) runTests(ctx context.Context, paths []string) error {
	files := make([]testrunner.File, len(paths))
	loadConfig := func() (config.Config, config.ValidationErrors) { return config.Load(a.configFile) }
	fileErrors := make([]error, len(paths))
	for i, path := range paths {
		files[i], fileErrors[i] = testrunner.ReadFile(path, loadConfig, a.plugins.Steps...)
	}
	if err := errors.Join(fileErrors...); err != nil {
		return usageError{err}
	}
	var passedCount, failedCount int
	for i, file := range files {
		runner, err := testrunner.NewRunner(file.Pipeline)
		if err != nil {
			return err
		}
		for _, testCase := range file.Cases {
			report := testCase.Check(ctx, runner)
			if report == "" {
				passedCount++
				continue
			}
			failedCount++
			a.printf("FAIL %s:%d: %s\n  %s\n\n", paths[i], testCase.Line,
				testrunner.QuoteIfUnprintable(testCase.Name), strings.ReplaceAll(report, "\n", "\n  "))
		}
		if err := runner.Close(); err != nil {
			return err
		}
	}
	a.printf("%d passed, %d failed\n", passedCount, failedCount)
	if failedCount > 0 {
		return reportedError{fmt.Errorf("%d cases failed", failedCount)}
	}
	return nil
}
