package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/internal/command/mirrormaker"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newImportCommand() *cobra.Command {
	const short = "Convert a MirrorMaker 2 properties file into relay settings"
	var flow, outputDirectory string
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: short,
		Long: short + ".\n\nIt prints one YAML document for each enabled flow, and lists on standard error\n" +
			"what it could not carry over. It never prints a secret.",
		Example: formatExamples("import mm2.properties > relay.yaml", "import mm2.properties --output-directory relays",
			"import mm2.properties --flow 'east->west'"),
		ValidArgsFunction: completeFiles,
		Args:              cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, paths []string) error {
			return a.runImport(paths[0], flow, outputDirectory)
		},
	}
	cmd.Flags().StringVar(&flow, "flow", "", "convert only this `flow`, such as 'east->west'")
	cmd.Flags().StringVar(&outputDirectory, "output-directory", "",
		"write a YAML file for each flow, and a file for each secret, into this `directory`")
	_ = cmd.MarkFlagDirname("output-directory") // it fails only if cmd lacks the flag
	return cmd
}

func (a *app) runImport(path, flow, outputDirectory string) (err error) {
	options := mirrormaker.Options{Flow: flow}
	if outputDirectory != "" {
		if options.SecretDirectory, err = filepath.Abs(outputDirectory); err != nil {
			return err
		}
	}
	content, err := readPropertiesFile(path)
	if err != nil {
		return usageError{err}
	}
	result, err := mirrormaker.Import(content, options)
	if err != nil {
		var lines []string
		for line := range strings.SplitSeq(err.Error(), "\n") {
			lines = append(lines, "\n  - "+testrunner.QuoteIfUnprintable(line))
		}
		return usageError{fmt.Errorf("%s cannot be imported:%s", path, strings.Join(slices.Compact(lines), ""))}
	}
	if outputDirectory == "" {
		var documents []string
		for _, relay := range result.Relays {
			documents = append(documents, relay.YAML)
		}
		a.printf("%s", strings.Join(documents, "---\n"))
	} else if err := result.WriteFiles(outputDirectory); err != nil {
		return usageError{err}
	}
	report := importReport{&app{stdout: &checkedWriter{Writer: a.stderr}}, result}
	report.print(outputDirectory)
	if slices.ContainsFunc(result.Relays, func(relay mirrormaker.Relay) bool { return len(relay.Blockers) > 0 }) {
		return errors.New("the import is incomplete, so the settings pause every topic of the flows named above")
	}
	return report.stdout.firstError
}

func readPropertiesFile(path string) ([]byte, error) {
	const maxBytes = 1 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(content) > maxBytes {
		return nil, fmt.Errorf("%s is larger than 1MiB", path)
	}
	return content, err
}

// importReport prints all that import has to say apart from the settings.
type importReport struct {
	*app
	mirrormaker.Result
}

func (r importReport) print(outputDirectory string) {
	r.printOmissions("Not carried over:", r.Omissions)
	if len(r.Variables) > 0 {
		r.printf("\nSet these environment variables for the relay:\n")
		var rows [][]string
		for _, variable := range r.Variables {
			rows = append(rows, []string{"  " + variable.Name, testrunner.QuoteIfUnprintable(variable.Description)})
		}
		r.printTable(rows)
	}
	var warnings []string
	for _, relay := range r.Relays {
		for _, warning := range relay.Warnings {
			if !slices.Contains(warnings, warning) {
				warnings = append(warnings, warning)
				r.printf("\n")
				r.printParagraph("Warning: %s", warning)
			}
		}
	}
	for _, relay := range r.Relays {
		r.printOmissions("Resolve these before you run "+relay.Flow+":", relay.Blockers)
	}
	r.printf("\n")
	if outputDirectory != "" {
		for _, relay := range r.Relays {
			r.printf("Wrote %s for %s.\n", filepath.Join(outputDirectory, relay.FileName), relay.Flow)
		}
		for _, file := range r.Files {
			r.printf("Wrote %s.\n", filepath.Join(outputDirectory, file.Name))
		}
	} else if len(r.Relays) > 1 {
		r.printParagraph("Each of the %d documents needs its own file and relay; --output-directory writes them, "+
			"and --flow selects one.", len(r.Relays))
	}
	r.printParagraph("Next, run kafka-relay check --connect --config FILE.")
}

// printOmissions prints the properties, grouped by their reason.
func (r importReport) printOmissions(title string, omissions []mirrormaker.Omission) {
	if len(omissions) == 0 {
		return
	}
	r.printf("\n%s\n", title)
	var reasons []string
	properties := make(map[string][]string)
	for _, omission := range omissions {
		if properties[omission.Reason] == nil {
			reasons = append(reasons, omission.Reason)
		}
		properties[omission.Reason] = append(properties[omission.Reason], omission.Property)
	}
	for _, reason := range reasons {
		for _, name := range properties[reason] {
			r.printf("  %s\n", testrunner.QuoteIfUnprintable(name))
		}
		r.printf("      %s\n", testrunner.QuoteIfUnprintable(reason))
	}
}
