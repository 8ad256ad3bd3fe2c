package tail

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var seedCount = flag.Int("seeds", 24, "number of random histories") //nolint:gochecknoglobals // a test flag

// history applies random writes, rotations and reader steps to a fixture.
type history struct {
	*fixture
	random     *rand.Rand
	logs       []*logModel
	banner     string // the first line of each generation, unless it is empty
	hasCrashes bool
}

// logModel is one path and its rotated files.
type logModel struct {
	name        string
	lines       []string // all that were written, except banners
	unwritten   string   // the rest of the last line
	isEmpty     bool
	extensions  []string // of name.1, name.2 and so on: "" or ".gz"
	bannerCount int
}

func (l *logModel) formatRotatedName(index int) string {
	return fmt.Sprintf("%s.%d%s", l.name, index+1, l.extensions[index])
}

func TestNoLineIsLostThroughRandomRotationsAndCrashes(t *testing.T) {
	for seed := range uint64(*seedCount) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			runWithFixture(t, func(f *fixture) { runHistory(f, seed) })
		})
	}
}

func runHistory(f *fixture, seed uint64) {
	h := &history{fixture: f, random: rand.New(rand.NewPCG(seed, 0)), hasCrashes: seed%2 == 1}
	if seed/2%2 == 1 {
		f.options.Patterns = []string{f.resolve("*.log*")}
	}
	if seed/4%3 == 1 {
		h.banner = strings.Repeat("#", 2*sampleSize) + "\n"
	}
	f.options.MaxOpenFiles = []int{1, 3, 100}[h.random.IntN(3)]
	f.limits.Records = []int{3, 20, 1024}[h.random.IntN(3)]
	for _, name := range []string{"a.log", "b.log"} {
		h.logs = append(h.logs, &logModel{name: name, isEmpty: true})
		f.appendText(name, "")
	}
	f.start()
	for range 120 {
		log := h.logs[h.random.IntN(len(h.logs))]
		switch h.random.IntN(12) {
		case 0:
			h.rotateByRename(log)
		case 1:
			h.rotateByCopy(log)
		case 2:
			h.compressRotated(log)
		case 3:
			h.deleteOldest(log)
		default:
			h.writeLines(log, log.name)
		}
		h.stepReader()
	}
	for _, log := range h.logs {
		h.completeLine(log, log.name)
	}
	if f.source == nil {
		f.start()
	}
	f.relayPastTimeouts()
	f.assertLostByteCount(0)
	f.assertFileCount(len(h.logs))
	if len(f.source.ListProblems()) > 0 {
		f.t.Errorf("problems remain: %v", f.source.ListProblems())
	}
	for _, log := range h.logs {
		h.assertLogDelivered(log)
	}
}

// stepReader advances the reader by a random amount, which is often none.
func (h *history) stepReader() {
	if h.source == nil {
		if h.random.IntN(12) == 0 {
			h.start()
		}
		return
	}
	switch h.random.IntN(24) {
	case 0:
		if h.hasCrashes {
			h.crash()
		} else {
			h.stop()
		}
	case 1:
		h.relayFor(time.Duration(h.random.IntN(7000)) * time.Millisecond)
	case 2, 3, 4, 5:
		h.scanWithoutFetching()
	case 6, 7, 8, 9, 10, 11:
		for range h.random.IntN(6) {
			h.poll()
		}
	case 12, 13, 14:
		h.acknowledge(h.random.IntN(len(h.inFlight) + 1))
	case 15, 16:
		h.commit()
	}
}

// writeLines may leave the last line incomplete.
func (h *history) writeLines(log *logModel, name string) {
	text := log.unwritten
	if log.isEmpty && h.banner != "" {
		text = h.banner
		log.bannerCount++
	}
	log.isEmpty = false
	lastLineStart := 0
	for range 1 + h.random.IntN(20) {
		line := fmt.Sprintf("%d %s %s", len(log.lines), log.name, strings.Repeat("x", h.random.IntN(200)))
		log.lines = append(log.lines, line)
		lastLineStart = len(text)
		text += line + []string{"\n", "\r\n"}[h.random.IntN(2)]
	}
	end := len(text)
	if h.random.IntN(3) == 0 {
		end = lastLineStart + h.random.IntN(end-lastLineStart)
	}
	log.unwritten = text[end:]
	h.appendText(name, text[:end])
}

func (h *history) completeLine(log *logModel, name string) {
	if log.unwritten != "" {
		h.appendText(name, log.unwritten)
		log.unwritten = ""
	}
}

func (h *history) shiftRotated(log *logModel) {
	for index, extension := range slices.Backward(log.extensions) {
		h.renameFile(log.formatRotatedName(index), fmt.Sprintf("%s.%d%s", log.name, index+2, extension))
		if h.random.IntN(4) == 0 {
			h.stepReader()
		}
	}
	log.extensions = slices.Insert(log.extensions, 0, "")
}

func (h *history) rotateByRename(log *logModel) {
	h.shiftRotated(log)
	h.completeLine(log, log.name)
	h.renameFile(log.name, log.name+".1")
	h.stepReader()
	h.appendText(log.name, "")
	h.stepReader()
	if h.random.IntN(2) == 0 { // the writer has not reopened its file yet
		h.writeLines(log, log.name+".1")
		h.completeLine(log, log.name+".1")
	}
	log.isEmpty = true
}

func (h *history) rotateByCopy(log *logModel) {
	h.shiftRotated(log)
	h.completeLine(log, log.name)
	text := h.readText(log.name)
	middle := h.random.IntN(len(text) + 1)
	for _, part := range []string{text[:middle], text[middle:]} {
		h.appendText(log.name+".1", part)
		h.stepReader()
	}
	h.truncateFile(log.name)
	log.isEmpty = true
}

func (h *history) compressRotated(log *logModel) {
	for index, extension := range slices.Backward(log.extensions) {
		if extension == "" {
			h.compressFile(log.formatRotatedName(index), h.stepReader)
			log.extensions[index] = gzipExtension
			return
		}
	}
}

// deleteOldest frees an inode for reuse. It first lets the reader catch up, since nothing else could prevent a loss.
func (h *history) deleteOldest(log *logModel) {
	last := len(log.extensions) - 1
	if last < 0 || h.source == nil {
		return
	}
	h.relayOnce()
	h.removeFile(log.formatRotatedName(last))
	log.extensions = log.extensions[:last]
}

// assertLogDelivered checks the first delivery of each line.
func (h *history) assertLogDelivered(log *logModel) {
	lineIndexes := make(map[string]int)
	for index, line := range log.lines {
		lineIndexes[line] = index
	}
	var order []int
	isDelivered := make(map[int]bool)
	bannerCount := 0
	for _, delivered := range h.delivered {
		if delivered.name != log.name {
			continue
		}
		index, found := lineIndexes[delivered.value]
		switch {
		case h.banner != "" && delivered.value+"\n" == h.banner:
			bannerCount++
		case !found:
			h.t.Fatalf("%+v was never written", delivered)
		case !isDelivered[index]:
			isDelivered[index] = true
			order = append(order, index)
		case !h.hasCrashes:
			h.t.Fatalf("%+v was duplicated without a crash", delivered)
		}
	}
	if len(order) != len(log.lines) || bannerCount < log.bannerCount {
		h.t.Fatalf("%s: delivered %d of %d lines, and %d of %d banners",
			log.name, len(order), len(log.lines), bannerCount, log.bannerCount)
	}
	if !slices.IsSorted(order) {
		h.t.Fatalf("%s: the lines were delivered in the order %v", log.name, order)
	}
}
