package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/client/filesource"
	"github.com/kafkarelay/kafka-relay/internal/command/check"
	"github.com/kafkarelay/kafka-relay/internal/fingerprint"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) newCheckCommand() *cobra.Command {
	var connect, showAll bool
	const short = "Validate the configuration and print it, with secrets redacted"
	cmd := newCommand("check", short, func(ctx context.Context) error { return a.runCheck(ctx, connect, showAll) })
	cmd.Example = formatExamples("check --config relay.yaml", "check --connect")
	cmd.Flags().BoolVar(&showAll, "all", false, "also print the settings that have their default value")
	cmd.Flags().BoolVar(&connect, "connect", false,
		"also test the connections and ACLs, and list the topics that would be created and forwarded")
	return cmd
}

func (a *app) runCheck(ctx context.Context, connect, showAll bool) error {
	cfg, stages, err := a.loadConfig()
	if err != nil {
		return err
	}
	printer := checkPrinter{a, &cfg}
	printer.printSettings(showAll)
	printer.printTopicEntries()
	printer.printRoutes()
	a.printf("\n")
	printer.ReportEntryWarnings(cfg.ReviewListedTopics().Warnings)
	printer.printClientChoice()
	printer.printPoolSizes()
	fingerprintInput := fingerprint.ReadInput(&cfg)
	a.printf("Fingerprint of the steps and hash secrets: %s\n", fingerprintInput.Compute())
	a.printf("The settings are valid.\n")
	if !connect {
		return nil
	}
	log := a.newQuietLogger(cfg)
	err = withSource(&cfg, filesource.OpenReadOnly, log, func(wrapSource sourceWrapper) error {
		return check.Run(ctx, cfg, stages, wrapSource(factory.New(cfg, stages.Writers, log)), printer, log)
	})
	if err != nil {
		return err
	}
	return factory.CheckTLS(ctx, cfg, log)
}

// checkPrinter prints the output of the check command. It implements check.Reporter.
type checkPrinter struct {
	*app
	config *config.Config
}

// printSettings prints those that are set, and the defaults that decide what happens to records.
func (p checkPrinter) printSettings(showAll bool) {
	alwaysShown := []string{"source.start", "destination.topic", "guarantee", "ordering", "on_error", "memory_limit"}
	rows := table{{"SETTING", "VALUE", "FROM"}}
	settings := p.config.DescribeSettings()
	for _, setting := range settings {
		if setting.Key == "on_error" {
			setting.Value = string(p.config.ErrorPolicy())
		}
		if showAll || setting.Origin != config.DefaultOrigin || slices.Contains(alwaysShown, setting.Key) {
			value := testrunner.QuoteIfUnprintable(cmp.Or(setting.Value, setting.DefaultText, "-"))
			rows = append(rows, []string{setting.Key, value, filepath.Base(setting.Origin)})
		}
	}
	const valueColumn, originColumn = 1, 2
	width, _ := p.measureOutput()
	if rows.computeSpareWidth(valueColumn, width) < min(minWrapWidth, rows.measureColumns()[valueColumn]) {
		for _, row := range rows {
			if strings.HasPrefix(row[originColumn], config.EnvVariable(row[0])) { // the key implies the variable
				row[originColumn] = "environment"
			}
		}
	}
	p.printFittedTable(rows, valueColumn)
	if !showAll {
		p.printf("%d other settings have their defaults; --all prints them.\n", len(settings)-len(rows)+1)
	}
}

// printTopicEntries prints what each entry of the topics setting overrides.
func (p checkPrinter) printTopicEntries() {
	if len(p.config.Topics) == 0 {
		return
	}
	p.printf("\nEntries of topics, of which the first that matches applies:\n")
	var rows table
	for index, entry := range p.config.Topics {
		var parts []string
		for _, setting := range entry.DescribeSettings() {
			parts = append(parts, setting.Key+": "+setting.Value)
		}
		rows = append(rows, []string{fmt.Sprint(index + 1), testrunner.QuoteIfUnprintable(strings.Join(parts, "; "))})
	}
	p.printFittedTable(rows, 1)
}

// printClientChoice prints the library that client: auto selected.
func (p checkPrinter) printClientChoice() {
	if p.config.ClientSetting != config.ClientAuto {
		return
	}
	reason := "no raw librdkafka properties are set"
	if p.config.HasRawProperties() {
		reason = "raw librdkafka properties are set"
	}
	p.printParagraph("client: auto chose %s, because %s.", p.config.Client, reason)
}

// printPoolSizes prints the size range of each pool under producers: auto.
func (p checkPrinter) printPoolSizes() {
	for _, destination := range p.config.AllDestinations() {
		key := destination.SettingKey("producers")
		if p.config.SizesPool(destination) {
			p.printParagraph("%s: auto begins at %d, and memory_limit allows up to %d.",
				key, destination.InitialProducers(), p.config.ComputeMaxProducers(destination))
		} else if destination.Producers == config.ProducersAuto && p.config.Guarantee == config.ExactlyOnce {
			p.printParagraph("%s: auto is fixed at %d under exactly_once.", key, destination.InitialProducers())
		}
	}
}

// printRoutes prints the named destinations and their routes.
func (p checkPrinter) printRoutes() {
	if len(p.config.Destinations) == 0 {
		return
	}
	rows := table{{"DESTINATION", "KIND", "WHERE"}}
	for _, destination := range p.config.Destinations {
		rows = append(rows, []string{destination.Name, string(destination.Kind()), destination.Location()})
	}
	p.printf("\n")
	p.printFittedTable(rows, 2)
	rows = table{{"ROUTE", "TO", "WHEN"}}
	for i, route := range p.config.Routes {
		when := cmp.Or(strings.Join(strings.Fields(route.When), " "), "always")
		if route.Otherwise {
			when = "otherwise"
		}
		var steps []string
		for _, step := range route.Steps {
			steps = append(steps, step.Name)
		}
		rows = append(
			rows,
			[]string{fmt.Sprint(i + 1), cmp.Or(route.To, "(drop)"), testrunner.QuoteIfUnprintable(when)},
		)
		if len(steps) > 0 {
			rows = append(rows, []string{"", "", "steps: " + strings.Join(steps, ", ")})
		}
	}
	p.printf("\n")
	p.printFittedTable(rows, 2)
}
