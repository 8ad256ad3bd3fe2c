package offsetmap_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kafkarelay/kafka-relay/internal/offsetmap"
)

const foreign = -1

// history is a source partition and its copy.
type history struct {
	segment   offsetmap.Segment
	sourceEnd int64
	copies    []int64 // the source offset of each destination offset, or foreign
}

// relayRandomly relays inputCount offsets, with gaps on both sides, several outputs and duplicates from crashes.
func (h *history) relayRandomly(random *rand.Rand, inputCount int) {
	for range inputCount {
		switch random.IntN(8) {
		case 0: // a filtered record or a transaction marker
			h.sourceEnd++
		case 1:
			h.copies = append(h.copies, foreign)
		default:
			first := int64(len(h.copies))
			h.copies = append(h.copies, slices.Repeat([]int64{h.sourceEnd}, 1+random.IntN(9)/8*2)...)
			h.segment.AddInput(h.sourceEnd, first, int64(len(h.copies))-1)
			h.sourceEnd++
		}
	}
	h.segment.End = h.sourceEnd
}

// findFirstUnread returns the lowest destination offset with a copy of a record at or above source.
func (h *history) findFirstUnread(source int64) int64 {
	index := slices.IndexFunc(h.copies, func(offset int64) bool { return offset >= source })
	if index < 0 {
		return int64(len(h.copies))
	}
	return int64(index)
}

func (h *history) countRereads(source, destination int64) (count int) {
	for _, offset := range h.copies[destination:] {
		if offset != foreign && offset < source {
			count++
		}
	}
	return count
}

func TestTranslationIsExactBeforeThinningAndNeverSkipsAfterIt(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		var h history
		h.relayRandomly(random, 600)
		pinned := []int64{random.Int64N(h.sourceEnd), random.Int64N(h.sourceEnd)}
		maxRunCount := offsetmap.ComputeMaxRunCount(1 << 20)
		runs := h.segment.Runs
		thinned := runs.Thin(maxRunCount, pinned)
		if len(thinned) > maxRunCount+2*len(pinned) || len(thinned) == len(runs) {
			t.Fatalf("seed %d: %d of %d runs are left", seed, len(thinned), len(runs))
		}
		for source := range h.sourceEnd + 2 {
			exact := runs.Translate(source)
			coarse := thinned.Translate(source)
			if exact > h.findFirstUnread(source) || h.countRereads(source, exact) > 0 {
				t.Fatalf("seed %d: %d is translated to %d, expected %d", seed, source, exact, h.findFirstUnread(source))
			}
			if coarse > exact || slices.Contains(pinned, source) && coarse != exact {
				t.Fatalf("seed %d: thinning moves %d from %d to %d", seed, source, exact, coarse)
			}
			next := runs.TranslateToNextCopy(source)
			coarseNext := thinned.TranslateToNextCopy(source)
			if next != min(h.findFirstUnread(source), runs.DestinationEnd()) || coarseNext > next ||
				slices.Contains(pinned, source) && coarseNext != next {
				t.Fatalf("seed %d: the next copy for %d is %d, and %d after thinning, expected %d",
					seed, source, next, coarseNext, h.findFirstUnread(source))
			}
		}
		for destination := range int64(len(h.copies)) {
			expected := h.sourceEnd
			index := slices.IndexFunc(h.copies[destination:], func(offset int64) bool { return offset != foreign })
			if index >= 0 {
				expected = h.copies[destination:][index]
			}
			exact, _ := h.segment.TranslateBack(destination)
			coarse, _ := (&offsetmap.Segment{End: h.sourceEnd, Runs: thinned}).TranslateBack(destination)
			if exact != expected || coarse > exact {
				t.Fatalf("seed %d: %d is translated back to %d, and to %d after thinning, expected %d",
					seed, destination, exact, coarse, expected)
			}
		}
	}
}

func TestRepeatedThinningBoundsTheErrorOfAGroupFarBehind(t *testing.T) {
	const transactionCount, recordCount = 20_000, 10
	maxRunCount := offsetmap.ComputeMaxRunCount(1024)
	var runs offsetmap.Map
	for index := range int64(transactionCount) {
		runs = runs.Append(offsetmap.Run{
			Source: index * recordCount, Destination: index * (recordCount + 1), Count: recordCount,
		})
		if index%50 == 49 {
			runs = runs.Thin(maxRunCount, []int64{5})
		}
	}
	if len(runs) > maxRunCount+2 {
		t.Fatalf("%d runs exceed the limit of %d", len(runs), maxRunCount)
	}
	for source := range int64(transactionCount * recordCount) {
		destination := runs.Translate(source)
		rereadCount := source + source/recordCount - destination
		if rereadCount < 0 || rereadCount > 4*transactionCount*recordCount/int64(maxRunCount) {
			t.Fatalf("a group at %d rereads %d offsets", source, rereadCount)
		}
	}
}

func newRun(source, destination, count int64) offsetmap.Run {
	return offsetmap.Run{Source: source, Destination: destination, Count: count}
}

func newContiguousRun(source, destination, count int64) offsetmap.Run {
	return offsetmap.Run{Source: source, Destination: destination, Count: count, IsContiguous: true}
}

func TestAppend(t *testing.T) {
	first := newRun(10, 100, 10)
	for name, test := range map[string]struct {
		added    offsetmap.Run
		expected offsetmap.Map
	}{
		"adjacent":              {newContiguousRun(20, 110, 5), offsetmap.Map{newRun(10, 100, 15)}},
		"after duplicates":      {newContiguousRun(20, 115, 5), offsetmap.Map{first, newContiguousRun(20, 115, 5)}},
		"source rewound":        {newContiguousRun(14, 110, 5), offsetmap.Map{newRun(10, 100, 4), newRun(14, 110, 5)}},
		"destination truncated": {newContiguousRun(20, 103, 5), offsetmap.Map{newRun(10, 100, 3), newRun(20, 103, 5)}},
		"before the start":      {newContiguousRun(0, 110, 5), offsetmap.Map{newRun(0, 110, 5)}},
	} {
		actual := offsetmap.Map{first}.Append(test.added)
		if !slices.Equal(actual, test.expected) {
			t.Errorf("%s: got %v, expected %v", name, actual, test.expected)
		}
	}
}

func TestCutAtKeepsTheAnchorsUpToTheCut(t *testing.T) {
	runs := offsetmap.Map{newRun(0, 0, 10), newRun(10, 50, 10)}
	for end, expected := range map[int64]offsetmap.Map{
		4: {newRun(0, 0, 4)}, 10: {runs[0], newRun(10, 50, 0)}, 20: runs,
	} {
		segment := offsetmap.Segment{End: 20, Runs: runs}
		segment.CutAt(end)
		if !slices.Equal(segment.Runs, expected) || !segment.HasUnmappedTail {
			t.Errorf("at %d: got %+v, expected the runs %v", end, segment, expected)
		}
	}
}

func TestUnknownOffsetsAreNeverPassedAsAGap(t *testing.T) {
	var segment offsetmap.Segment
	segment.AddRecords(0, 0, 10)
	segment.AddRecords(10, -1, 10)
	segment.AddInput(20, -1, 22)
	segment.AddRecords(21, 30, 5)
	segment.AddInput(26, 35, -1)
	segment.End = 27
	for source, expected := range map[int64]int64{10: 10, 20: 10, 21: 30, 27: 35} {
		actual := segment.Runs.TranslateToNextCopy(source)
		if actual != expected {
			t.Errorf("%d is translated to %d, expected %d", source, actual, expected)
		}
	}
	for destination, expected := range map[int64]int64{15: 10, 22: 10, 23: 21, 40: 26} {
		actual, _ := segment.TranslateBack(destination)
		if actual != expected {
			t.Errorf("%d is translated back to %d, expected %d", destination, actual, expected)
		}
	}
}

func TestRecorderWithholdsRunsUntilALaterCommitSucceeds(t *testing.T) {
	recorder := offsetmap.NewRecorder(0, offsetmap.ComputeMaxRunCount(1))
	deliver := func(source, destination int64) {
		var batch offsetmap.Segment
		batch.AddRecords(source, destination, 10)
		recorder.AddDelivered(batch, source+10)
	}
	var committed offsetmap.Segment
	deliver(0, 0)
	recorder.BeginCommit()
	deliver(10, 50) // after the request, so possibly as a zombie
	recorder.TakeCommitted(&committed)
	if committed.End != 0 || committed.HasRecords() {
		t.Errorf("before the response, the committed segment is %+v", committed)
	}
	recorder.CompleteCommit()
	recorder.TakeCommitted(&committed)
	if committed.End != 10 || !slices.Equal(committed.Runs, offsetmap.Map{newContiguousRun(0, 0, 10)}) {
		t.Errorf("after the response, the committed segment is %+v", committed)
	}
}

func TestRecorderBoundsItsRuns(t *testing.T) {
	const batchCount = 5000
	maxRunCount := offsetmap.ComputeMaxRunCount(1 << 20)
	recorder := offsetmap.NewRecorder(0, maxRunCount)
	for index := range int64(batchCount) {
		var batch offsetmap.Segment
		batch.AddRecords(2*index, index, 1)
		recorder.AddDelivered(batch, 2*index+2)
	}
	recorder.BeginCommit()
	recorder.CompleteCommit()
	var committed offsetmap.Segment
	recorder.TakeCommitted(&committed)
	if len(committed.Runs) > 2*maxRunCount || committed.Runs.Translate(committed.End) != batchCount {
		t.Errorf("%d runs end at %d", len(committed.Runs), committed.Runs.Translate(committed.End))
	}
}

func TestTextFormat(t *testing.T) {
	const stored = "Cqh9CgEABQ=="
	expected := offsetmap.Map{newRun(10, 16040, 5), newContiguousRun(16, 16045, 2)}
	var decoded offsetmap.Map
	err := decoded.UnmarshalText([]byte(stored))
	encoded, _ := expected.MarshalText()
	if err != nil || !slices.Equal(decoded, expected) || string(encoded) != stored {
		t.Errorf("decoded %v with error %v, and encoded %s", decoded, err, encoded)
	}
	for _, invalid := range []string{"!", "Cqh9", "////////////AQAA"} {
		if err := decoded.UnmarshalText([]byte(invalid)); err == nil {
			t.Errorf("%q is accepted", invalid)
		}
	}
}
