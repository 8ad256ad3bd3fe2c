package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kafkarelay/kafka-relay/config"
	"github.com/kafkarelay/kafka-relay/internal/loopfilter"
	"github.com/kafkarelay/kafka-relay/internal/opentransaction"
)

// Coverage describes what the comparison did not cover.
type Coverage struct {
	// Unverified lists the reasons, other than differences, why the copy cannot be reported as complete.
	Unverified       []string                      `json:"unverified"`
	OpenTransactions []opentransaction.Transaction `json:"open_transactions"`
	// OtherDestinations also receive records under these settings.
	OtherDestinations []string `json:"other_destinations"`
	// DeletedOffsets is the sum of the source's log start offsets.
	DeletedOffsets int64 `json:"deleted_at_source"`
	// ReplacedKeys counts the keys for which a compacted destination has only records of another source.
	ReplacedKeys int64 `json:"keys_not_judged"`
	// StartsAtFailover means that the clusters may differ in what was written before a failover.
	StartsAtFailover bool `json:"starts_at_failover"`
	// IgnoresContent means that keys or values were not compared.
	IgnoresContent bool `json:"content_not_compared"`
}

func (c *Coverage) addUnverified(format string, values ...any) {
	c.Unverified = slices.Compact(append(c.Unverified, fmt.Sprintf(format, values...)))
}

// findUnrelayedDeletions reports each source partition whose log start offset is above the relay's committed offset.
func (v *verifier) findUnrelayedDeletions(ctx context.Context) error {
	if !v.Config.Source.Until.IsZero() {
		return nil // the deleted records may be after the range
	}
	commits, err := v.Source.FetchCommittedOffsets(ctx, v.Partitions)
	for _, partition := range v.Partitions {
		logStart := v.sourceRange.LogStart[partition]
		if commit, found := commits[partition]; found && commit.Offset < logStart {
			v.report.addUnverified("The source deleted %d offsets of %s "+
				"before the relay committed them, from offset %d.",
				logStart-commit.Offset, partition, commit.Offset)
		}
	}
	return err
}

// completeCoverage must be called after compareRows. open lists the transactions that hide source records.
func (v *verifier) completeCoverage(open []opentransaction.Transaction) {
	report := &v.report
	report.OpenTransactions = open
	report.StartsAtFailover = v.Failback != nil
	report.IgnoresContent = v.targets.nondeterminism.all.Key || v.targets.nondeterminism.all.Value
	if len(open) > 0 {
		report.addUnverified("There is %s. End it, or add --wait.", opentransaction.Describe(open))
	}
	for _, topic := range slices.Sorted(maps.Keys(v.TopicPlans)) {
		plan := v.TopicPlans[topic]
		if plan.Create != nil && v.targets.byName[plan.Topic].PartitionCount == 0 {
			report.addUnverified("Topic %s does not exist on the %s.", plan.Topic, v.To.Side)
		}
		badCount := report.badCounts[topic]
		if badCount > 0 && badCount >= report.inputCounts[topic] {
			report.addUnverified("All %d records of %s are bad records; check the steps and the registries.",
				report.inputCounts[topic], topic)
		}
	}
	if report.ReplacedKeys > 0 && report.Matched == 0 && !v.To.Shared {
		report.addUnverified("The destination has only records with another source's origin header; "+
			"check source.name, or set %s.", v.To.SettingKey("shared"))
	}
	for _, route := range v.Plan.Routes() {
		if route.To != "" && route.To != v.To.Name && !slices.Contains(report.OtherDestinations, route.To) {
			report.OtherDestinations = append(report.OtherDestinations, route.To)
		}
	}
	for _, logStart := range v.sourceRange.LogStart {
		report.DeletedOffsets += logStart
	}
}

// listNotes returns the sorted remarks on how the settings and the topics limited the comparison.
func (v *verifier) listNotes() (notes []string) {
	addIf := func(applies bool, format string, values ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, values...))
		}
	}
	source := v.Config.Source
	until := "the end"
	if !source.Until.IsZero() {
		until = source.Until.Format(time.RFC3339)
	}
	addIf(!source.Start.Time.IsZero() || !source.Until.IsZero(), "The range was from %s until %s. "+
		"Replace a relative time, such as -24h or now, with the time that the relay logged.", source.Start, until)
	addIf(v.Failback != nil, "Only the records that were written after the failover were compared.")
	for _, name := range v.targets.nondeterminism.all.Headers {
		addIf(true, "The header %s was not compared, because it differs between runs.", name)
	}
	report := &v.report
	addIf(report.Looped > 0, "%d records are not relayed, "+
		"because their relay.origin header names their destination; %s.", report.Looped, loopfilter.RestoreAdvice)
	addIf(report.ReplacedKeys > 0, "%d keys were not compared, "+
		"because compaction may have replaced their records with another source's.", report.ReplacedKeys)
	addIf(report.Differences[Altered] > 0 && v.targets.nondeterminism.all.UsesLatestSchema,
		"If encode uses a subject's latest version, records relayed before that version was registered "+
			"count as altered; set version to the one that they were encoded with.")
	mayBeShared := false // without origin headers
	for _, plan := range v.TopicPlans {
		mayBeShared = mayBeShared || (v.To.Shared || plan.MayShare) && !plan.Nondeterminism.StampsOrigin
	}
	addIf(report.Differences[Unexpected] > 0 && mayBeShared,
		"Without origin headers, the records of other regions count as unexpected.")
	addIf(v.Config.Ordering == config.OrderNone, "Order was not checked, because ordering is none.")
	const nondeterministic = "%s were not compared in %s, because a step puts the time, the host name, a random ID " +
		"or columns of a lookup file in them."
	for name, target := range v.targets.byName {
		addIf(target.nondeterminism.Key, nondeterministic, "Keys", name)
		addIf(target.nondeterminism.Value, nondeterministic, "Values", name)
		addIf(target.IsCompacted, "%s is compacted, so the last record of each key was compared.", name)
		addIf(target.UsesLogAppendTime, "%s uses LogAppendTime, so timestamps were not compared.", name)
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}
