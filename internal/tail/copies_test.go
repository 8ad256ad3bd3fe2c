package tail

import (
	"slices"
	"testing"
	"time"
)

func TestIdenticalGenerationsAreEachRelayed(t *testing.T) {
	for _, extension := range []string{"", gzipExtension} {
		runWithFixture(t, func(f *fixture) {
			f.appendText("job.log", "done\n")
			f.start()
			f.relayOnce()
			f.stop()
			for _, name := range []string{"job.log-20270107", "job.log-20270108", "job.log-20270109"} {
				f.renameFile("job.log", name)
				if extension != "" && name != "job.log-20270107" {
					f.compressFile(name, func() {})
				}
				f.appendText("job.log", "done\n")
			}
			f.truncateFile("job.log") // its real birth time precedes each virtual modification time
			f.start()
			f.relayPastTimeouts()
			f.assertDelivered("done", "done", "done")
		})
	}
}

func TestANewFileDoesNotContinueADeletedOneWithTheSameContent(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		lines, text := generateLines("row", 20)
		f.appendText("export.monday.log", text)
		f.start()
		f.relayOnce()
		f.stop()
		f.appendText("export.tuesday.log", text)
		f.removeFile("export.monday.log")
		f.start()
		f.relayPastTimeouts()
		f.assertDelivered(slices.Concat(lines, lines)...)
	})
}

func TestARolloverThatIsCompressedBetweenTwoScansIsRelayedOnce(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		lines, text := generateLines("line", 20)
		f.appendText("app.log", text)
		f.start()
		f.relayOnce()
		f.renameFile("app.log", "app-1.log")
		f.compressFile("app-1.log", func() {})
		f.appendText("app.log", "next\n")
		f.relayPastTimeouts()
		f.assertDelivered(append(lines, "next")...)
	})
}

func TestUnseenGenerationsWithADateBeforeTheExtensionAreRelayed(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.Patterns = []string{f.resolve("app.log")}
		f.start()
		f.stop()
		f.appendText("app-2027-01-08-1.log.gz", f.compressText("log4j\n"))
		f.appendText("app.2027-01-09.0.log", "logback\n")
		f.appendText("app-2.log", "another process\n")
		f.appendText("app.log", "current\n")
		f.start()
		f.relayPastTimeouts()
		f.assertDelivered("log4j", "logback", "current")
	})
}

func TestASelectedFileWithADateBeforeTheExtensionKeepsItsOwnPath(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log", "banner\n")
		f.start()
		f.appendText("app-20270109.log", "banner\n")
		f.relayOnce()
		if len(f.delivered) != 2 || f.delivered[1].name != "app-20270109.log" {
			t.Errorf("delivered %+v, expected a record of each path", f.delivered)
		}
	})
}

func TestAGzipFileIsNoProblemWhileItIsWritten(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.start()
		for part := range slices.Chunk([]byte(f.compressText("one\n")), 10) {
			f.appendText("app.log.1.gz", string(part))
			f.relayOnce()
			if len(f.source.ListProblems()) > 0 {
				t.Fatalf("the problems are %q, expected none", f.source.ListProblems())
			}
		}
		f.relayFor(time.Second)
		f.assertDelivered("one")
	})
}
