package tail

import (
	"os"
	"testing"
)

func TestFixedFilesKeepReportingAFileThatOpenOmitted(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.FixedFiles = true
		f.options.Patterns = []string{f.resolve("*.gz")}
		f.appendText("app.gz", "not gzip")
		f.start()
		f.relayPastTimeouts()
		if len(f.source.ListProblems()) != 1 {
			t.Errorf("the problems are %q, expected one", f.source.ListProblems())
		}
	})
}

func TestAnUnreadableFixedFileEndsAtItsCommittedOffset(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.FixedFiles = true
		f.appendText("app.log", "one\n")
		f.start()
		f.stop()
		f.removeFile("app.log")
		f.assertNoError(os.Symlink("app.log", f.resolve("app.log"))) // a loop, since root ignores permissions
		f.start()
		f.relayPastTimeouts()
		files := f.source.ListFiles()
		if len(files) != 1 || files[0].EndOffset != 0 || len(f.source.ListProblems()) != 1 {
			t.Errorf("the files are %+v, and the problems %q", files, f.source.ListProblems())
		}
	})
}

func TestShortRunsWithFixedFilesForgetDeletedGenerations(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.FixedFiles = true
		for _, line := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
			f.appendText("app.log", line+"\n")
			f.start()
			f.relayOnce()
			f.assertDelivered(line)
			f.stop()
			f.renameFile("app.log", "app.log.1")
		}
		stored, _, err := readPositions(f.options.PositionFile)
		f.assertNoError(err)
		if len(stored.Files) > 3 {
			t.Errorf("the position file has %d entries for 2 files", len(stored.Files))
		}
	})
}
