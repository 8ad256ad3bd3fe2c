package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/command"
	"github.com/kafkarelay/kafka-relay/internal/command/migration"
	"github.com/kafkarelay/kafka-relay/internal/schemaregistry"
)

func newCommandClients() command.Clients {
	return command.Clients{
		NewAdmin: factory.NewAdmin, NewFactory: factory.New, Scan: factory.Scan, ClassifyOffset: factory.ClassifyOffset,
	}
}

// migrationFlags are the flags that verify and offsets share.
type migrationFlags struct {
	migration.Options
	asJSON bool
}

func (a *app) addMigrationFlags(cmd *cobra.Command, f *migrationFlags) {
	cmd.Flags().StringVar(&f.To, "to", "", "`name` of the destination, if there are several")
	a.completeFlag(cmd, "to", func(cfg config.Config) (names []string) {
		for _, destination := range cfg.UngroupedKafkaDestinations() {
			names = append(names, destination.Name)
		}
		return names
	})
	cmd.Flags().BoolVar(&f.Wait, "wait", false, "wait without a timeout for the relay's lag and for open transactions")
	cmd.Flags().BoolVar(&f.asJSON, "json", false, "print the result as JSON")
}

// withClusterPair connects to both clusters and calls run, while stderr shows its progress and what it waits for.
func (a *app) withClusterPair(
	ctx context.Context, options migration.Options, run func(*migration.ClusterPair) error,
) error {
	cfg, stages, err := a.loadConfig()
	if err = cmp.Or(err, requireSourceCluster(&cfg, "it compares a source cluster with its copy")); err != nil {
		return err
	}
	stages.Registries.Mode = schemaregistry.LookUpOnly
	pair, err := migration.Open(ctx, newCommandClients(), cfg, stages.Plan, options, a.newQuietLogger(cfg))
	if err != nil {
		return err
	}
	defer pair.Close()
	configureGoRuntime(client.ComputeMemoryLimits(pair.NewScanConfig(cfg.Source.Connection, 1)))
	bar := newProgressBar(a.stderr, true)
	nextMessageTime := time.Now().Add(2 * time.Second)
	pair.OnWait = func(description string) {
		if time.Now().After(nextMessageTime) {
			nextMessageTime = time.Now().Add(10 * time.Second)
			_, _ = fmt.Fprintf(bar, "Waiting for %s.\n", description)
		}
	}
	return bar.track(pair.Progress, func() error { return run(pair) })
}
