package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/client"
	"github.com/kafkarelay/kafka-relay/internal/client/factory"
	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/deadletter"
	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// addFilterFlags adds the flags with which replay and dead-letters select dead letters.
func (a *app) addFilterFlags(cmd *cobra.Command, filter *deadletter.Filter) {
	cmd.Flags().StringSliceVar(&filter.Topics, "topic", nil, "only the dead letters from these source `topics`")
	cmd.Flags().StringVar(&filter.Reason, "reason", "",
		"only those whose step and reason contain this `text`; * matches anything")
	a.completeFlag(cmd, "topic", func(cfg config.Config) []string { return cfg.Source.Topics })
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// An empty value, as from an unset shell variable, must not select everything.
		if cmd.Flags().Changed("topic") && len(filter.Topics) == 0 {
			return usageError{errors.New("--topic is empty")}
		}
		if cmd.Flags().Changed("reason") && (filter.Reason == "" || !utf8.ValidString(filter.Reason)) {
			return usageError{errors.New("--reason is empty, or is not valid UTF-8")}
		}
		for _, topic := range filter.Topics {
			if err := kafka.CheckTopicName(topic); err != nil {
				return usageError{fmt.Errorf("--topic is %q, which is not a topic name: %w", topic, err)}
			}
		}
		slices.Sort(filter.Topics)
		return nil
	}
}

// requireDeadLetterTopic fails if cfg has none.
func requireDeadLetterTopic(cfg *config.Config) error {
	if cfg.DeadLetter.Topic != "" {
		return nil
	}
	var validationErrors config.ValidationErrors
	validationErrors.Add(
		cfg,
		"dead_letter.topic",
		"is not set; use the settings of the relay that wrote the dead letters",
	)
	return validationErrors
}

// deadLetterFlags are the flags that list and show share.
type deadLetterFlags struct {
	query  deadletters.Query
	count  uint16
	asJSON bool
}

func (a *app) addDeadLetterFlags(cmd *cobra.Command, flags *deadLetterFlags, defaultCount uint16) {
	a.addFilterFlags(cmd, &flags.query.Filter)
	cmd.Flags().BoolVar(&flags.query.OnlyPending, "pending", false, "only those that replay would send")
	cmd.Flags().Uint16VarP(&flags.count, "count", "n", defaultCount, "number of the newest dead letters to print")
	cmd.Flags().BoolVar(&flags.asJSON, "json", false, "print the result as JSON")
}

func (a *app) newDeadLettersCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dead-letters", Short: "List and show the records in the dead-letter topic",
		Example: formatExamples("dead-letters list", "dead-letters show orders/0/635"),
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return usageError{errors.New("dead-letters needs a subcommand: list or show")}
		},
	}
	cmd.AddCommand(a.newListDeadLettersCommand(), a.newShowDeadLettersCommand())
	return cmd
}

func (a *app) newListDeadLettersCommand() *cobra.Command {
	var flags deadLetterFlags
	var showAll bool
	const short = "Count the dead letters by topic and reason, and list the newest"
	cmd := newCommand("list", short, func(ctx context.Context) error {
		_, listing, err := a.listDeadLetters(ctx, flags)
		switch {
		case err != nil:
			return err
		case flags.asJSON:
			printJSON(a, newListingJSON(listing))
		default:
			a.printListing(listing, showAll)
		}
		return nil
	})
	cmd.Example = formatExamples("dead-letters list", "dead-letters list --topic orders --pending")
	a.addDeadLetterFlags(cmd, &flags, 10)
	cmd.Flags().BoolVar(&showAll, "all", false, "print every reason, not only the most frequent ones")
	return cmd
}

func (a *app) newShowDeadLettersCommand() *cobra.Command {
	var flags deadLetterFlags
	cmd := &cobra.Command{
		Use: "show [TOPIC/PARTITION/OFFSET]", Short: "Print the newest dead letters, or those of one source record",
		Example: formatExamples("dead-letters show orders/0/635", "dead-letters show --reason 'is missing' --count 1"),
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				location, err := parseLocation(args[0])
				if err != nil {
					return err
				}
				flags.query.Location = &location
			}
			return a.showDeadLetters(cmd.Context(), flags)
		},
	}
	a.addDeadLetterFlags(cmd, &flags, 5)
	return cmd
}

func (a *app) showDeadLetters(ctx context.Context, flags deadLetterFlags) error {
	cfg, listing, err := a.listDeadLetters(ctx, flags)
	switch {
	case err != nil:
		return err
	case listing.Total.Sum() == 0:
		return errors.New(strings.Join(append([]string{"no dead letter matches"}, listCaveats(listing)...), ". "))
	case flags.asJSON:
		printJSON(a, newEntriesJSON(listing.Newest, true))
		return nil
	}
	return a.printDeadLetters(ctx, cfg, listing)
}

func (a *app) listDeadLetters(ctx context.Context, flags deadLetterFlags) (
	cfg config.Config, listing deadletters.Listing, err error,
) {
	cfg, err = a.loadClusterConfig(func(cfg *config.Config) bool {
		return cfg.DeadLetter.Cluster != string(config.SideSource)
	})
	if err = cmp.Or(err, requireDeadLetterTopic(&cfg)); err != nil {
		return cfg, listing, err
	}
	configureGoRuntime(client.ComputeMemoryLimits(cfg))
	log := a.newQuietLogger(cfg)
	reader := deadletters.NewReaderConfig(cfg).Source
	admin, err := factory.NewAdmin(reader.Connection, reader.Group, log)
	if err != nil {
		return cfg, listing, err
	}
	defer admin.Close()
	topic, err := deadletters.DescribeTopic(ctx, cfg, admin, factory.Scan, log)
	if err != nil {
		return cfg, listing, err
	}
	flags.query.MaxEntries = int(flags.count)
	listing, err = topic.List(ctx, flags.query)
	return cfg, listing, err
}
