package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/command/deadletters"
	"github.com/kafkarelay/kafka-relay/internal/pipeline"
	"github.com/kafkarelay/kafka-relay/internal/testrunner"
)

func (a *app) printListing(listing deadletters.Listing, showAll bool) {
	total := listing.Total
	a.printParagraph("%s dead letters: %s pending, %s replayed, %s duplicates", humanize.Comma(total.Sum()),
		humanize.Comma(total.Pending), humanize.Comma(total.Replayed), humanize.Comma(total.Duplicate))
	for _, caveat := range listCaveats(listing) {
		a.printParagraph("%s.", caveat)
	}
	if total.Sum() == 0 {
		return
	}
	const maxGroups = 20
	groups := listing.Groups
	if !showAll {
		groups = groups[:min(len(groups), maxGroups)]
	}
	rows := table{{"TOPIC", "PENDING", "REPLAYED", "REASON"}}
	for _, group := range groups {
		rows = append(rows, []string{
			group.Topic, humanize.Comma(group.Pending), humanize.Comma(group.Replayed),
			testrunner.QuoteIfUnprintable(group.Reason),
		})
	}
	a.printf("\n")
	a.printFittedTable(rows, 3)
	if len(groups) < len(listing.Groups) {
		a.printf("... and %d more; --all prints them\n", len(listing.Groups)-len(groups))
	}
	if len(listing.Newest) == 0 {
		return
	}
	rows = table{{"NEWEST", "FAILED AT", "STATE", "STEP"}}
	for _, entry := range listing.Newest {
		rows = append(rows, []string{
			entry.Location().String(), formatSeconds(entry.Time), string(entry.State),
			testrunner.QuoteIfUnprintable(entry.Step),
		})
	}
	a.printf("\n")
	a.printFittedTable(rows, 3)
}

// listCaveats describes what listing does not cover.
func listCaveats(listing deadletters.Listing) (caveats []string) {
	for _, caveat := range []struct {
		count int64
		text  string
	}{
		{listing.ForeignCount, "records in the topic are not dead letters of this source.group"},
		{listing.DeletedCount, "offsets of the topic were deleted before a replay had passed them"},
		{listing.UnstableCount, "offsets of the topic are not readable until an open transaction ends"},
	} {
		if caveat.count > 0 {
			caveats = append(caveats, humanize.Comma(caveat.count)+" "+caveat.text)
		}
	}
	return caveats
}

// printDeadLetters prints the entries of listing, with Schema Registry data as JSON.
func (a *app) printDeadLetters(ctx context.Context, cfg config.Config, listing deadletters.Listing) error {
	decoder, err := testrunner.NewRunner(pipeline.Pipeline{Registries: a.newRegistries(&cfg)})
	if err != nil {
		return err
	}
	var decodeErr error
	for _, entry := range listing.Newest {
		input := entry.Original()
		if decodeErr == nil { // so that a registry that is down costs one timeout
			input, decodeErr = decoder.DecodeInput(ctx, input)
		}
		lines := []string{
			"state    " + string(entry.State),
			"failed   " + testrunner.FormatTime(entry.Time),
			"reason   " + testrunner.QuoteIfUnprintable(entry.Describe()),
			fmt.Sprintf("stored   %s[%d] offset %d", cfg.DeadLetter.Topic, entry.Partition, entry.Offset),
		}
		if entry.ReplayOf != "" {
			lines[len(lines)-1] += ", after a failed replay of " + testrunner.QuoteIfUnprintable(entry.ReplayOf)
		}
		lines = append(lines, "time     "+testrunner.FormatTime(input.Timestamp))
		a.printf("%s\n  %s\n\n", entry.Location(), strings.Join(append(lines, input.FormatLines(input)...), "\n  "))
	}
	a.printf("%d of %s dead letters\n", len(listing.Newest), humanize.Comma(listing.Total.Sum()))
	if decodeErr != nil {
		return fmt.Errorf("data with a schema id is shown undecoded: %w", decodeErr)
	}
	return decoder.Close()
}

type listingJSON struct {
	deadletters.Counts
	Foreign  int64               `json:"foreign"`
	Deleted  int64               `json:"deleted"`
	Unstable int64               `json:"unstable"`
	Reasons  []deadletters.Group `json:"reasons"`
	Newest   []entryJSON         `json:"newest"`
}

func newListingJSON(listing deadletters.Listing) listingJSON {
	return listingJSON{
		Counts: listing.Total, Reasons: listing.Groups, Newest: newEntriesJSON(listing.Newest, false),
		Foreign: listing.ForeignCount, Deleted: listing.DeletedCount, Unstable: listing.UnstableCount,
	}
}

type entryJSON struct {
	Origin    string            `json:"origin"`
	State     deadletters.State `json:"state"`
	Time      time.Time         `json:"time"`
	Step      string            `json:"step"`
	Reason    string            `json:"reason"`
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	ReplayOf  string            `json:"replay_of,omitempty"`
	Record    *recordJSON       `json:"record,omitempty"`
}

// recordJSON has the exact bytes, in base64. Its timestamp is in Unix milliseconds, since it may be no valid date.
type recordJSON struct {
	Timestamp int64        `json:"timestamp"`
	Key       *[]byte      `json:"key"`
	Value     *[]byte      `json:"value"`
	Headers   []headerJSON `json:"headers"`
}

type headerJSON struct {
	Key   string  `json:"key"`
	Value *[]byte `json:"value"`
}

func newEntriesJSON(entries []deadletters.Entry, includeRecords bool) []entryJSON {
	results := make([]entryJSON, len(entries))
	for i, entry := range entries {
		results[i] = entryJSON{
			Origin: entry.Location().String(), State: entry.State, Time: entry.Time, Step: entry.Step,
			Reason: entry.Reason, Partition: entry.Partition, Offset: entry.Offset, ReplayOf: entry.ReplayOf,
		}
		if includeRecords {
			results[i].Record = newRecordJSON(entry.Original())
		}
	}
	return results
}

func newRecordJSON(input testrunner.Record) *recordJSON {
	toNullable := func(data []byte) *[]byte {
		if data == nil {
			return nil
		}
		return &data
	}
	result := &recordJSON{
		Timestamp: input.Timestamp.UnixMilli(),
		Key:       toNullable(input.Key),
		Value:     toNullable(input.Value),
	}
	for _, header := range input.Headers {
		result.Headers = append(result.Headers, headerJSON{header.Key, toNullable(header.Value)})
	}
	return result
}
