package tail

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
)

// generateLines returns count lines of 100 bytes, and their text.
func generateLines(label string, count int) (lines []string, text string) {
	for index := range count {
		lines = append(lines, fmt.Sprintf("%-99s", fmt.Sprint(label, index)))
	}
	return lines, strings.Join(lines, "\n") + "\n"
}

func TestRotationsAreFollowedWhileRunningAndWhileStopped(t *testing.T) {
	copyAndTruncate := func(f *fixture, name string) {
		f.copyFile("app.log", name)
		f.truncateFile("app.log")
	}
	for name, rotate := range map[string]func(*fixture){
		"rename":            func(f *fixture) { f.renameFile("app.log", "app.log.1") },
		"rename to any":     func(f *fixture) { f.renameFile("app.log", "previous") },
		"copy and truncate": func(f *fixture) { copyAndTruncate(f, "app.log.1") },
		"rename and compress": func(f *fixture) {
			f.renameFile("app.log", "app.log-20270109")
			f.compressFile("app.log-20270109", func() {})
		},
		"copy and compress": func(f *fixture) {
			copyAndTruncate(f, "app.log.1")
			f.compressFile("app.log.1", func() {})
		},
	} {
		for _, isStopped := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", stopped=", isStopped), func(t *testing.T) {
				runWithFixture(t, func(f *fixture) {
					f.appendText("app.log", "one\n")
					f.start()
					f.relayOnce()
					if isStopped {
						f.stop()
					}
					f.appendText("app.log", "two\nunterminated")
					rotate(f)
					f.appendText("app.log", "a line that is longer than the previous file\n")
					if isStopped {
						f.start()
					}
					f.relayPastTimeouts()
					f.stop()
					f.start()
					f.relayPastTimeouts()
					f.assertDelivered("one", "two", "unterminated", "a line that is longer than the previous file")
					f.assertLostByteCount(0)
					f.assertFileCount(1)
				})
			})
		}
	}
}

func TestUnseenGenerationsAreRelayedInOrderButOlderOnesAreNot(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log.20", "before the first start\n")
		f.start()
		f.stop()
		for _, name := range []string{"app.log.10", "app.log.9", "app.log.1", "app.log"} {
			f.appendText(name, name+"\n")
		}
		for _, name := range []string{"app.log.10", "app.log.9", "app.log.1"} {
			f.setModTime(name, time.Now()) // as within one tick of the file system's clock
		}
		f.compressFile("app.log.9", func() {})
		f.appendText("app.log-2", "not a generation\n")
		time.Sleep(24 * time.Hour)
		f.start()
		f.relayPastTimeouts()
		f.assertDelivered("app.log.10", "app.log.9", "app.log.1", "app.log")
	})
}

func TestAGenerationThatOneListingMissesIsFoundLater(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.start()
		f.stop()
		f.appendText("hidden", "one\n")
		time.Sleep(24 * time.Hour)
		f.start()
		f.renameFile("hidden", "app.log.1")
		f.relayOnce()
		f.assertDelivered("one")
	})
}

func TestOldArchivesAreForgottenAndNotRelayedAgain(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.PollInterval = time.Minute
		f.appendText("app.log", "one\n")
		f.start()
		f.renameFile("app.log", "app.log.1")
		f.relayFor(3 * modTimeMargin)
		f.appendText("app.log.1.gz", f.compressText("one\n")) // with a new modification time
		f.removeFile("app.log.1")
		f.relayFor(3 * modTimeMargin)
		f.assertDelivered("one")
		if len(f.source.files) > 0 {
			t.Errorf("%s is still tracked", f.source.files[0].location)
		}
	})
}

func TestARetiredFileThatGrowsIsAssignedAgain(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("app.log", "one\n")
		f.start()
		f.renameFile("app.log", "app.log.1")
		f.relayPastTimeouts()
		f.assertFileCount(0)
		f.appendText("app.log.1", "late\n")
		f.relayOnce()
		f.assertDelivered("one", "late")
	})
}

func TestASuccessorWaitsUntilItsPredecessorIsDeliveredOrPaused(t *testing.T) {
	for _, isPaused := range []bool{false, true} {
		runWithFixture(t, func(f *fixture) {
			f.appendText("app.log", "one\n")
			f.start()
			f.renameFile("app.log", "app.log.1")
			f.appendText("app.log", "two\n")
			f.scanWithoutFetching()
			f.poll()
			time.Sleep(time.Minute)
			if f.poll() {
				t.Fatal("the successor was fetched while its predecessor was in flight")
			}
			f.fetcher.Unassign([]kafka.TopicPartition{newPartition(0)})
			time.Sleep(time.Minute)
			if f.poll() {
				t.Fatal("the successor was fetched while its predecessor was held")
			}
			if isPaused {
				f.progress[newPartition(0)] = kafka.DeliveryProgress{}
			} else {
				f.acknowledge(1)
			}
			if !f.poll() {
				t.Errorf("the successor was not fetched; isPaused = %t", isPaused)
			}
		})
	}
}

func TestADeletedFileStaysOpenDespiteTheLimit(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.MaxOpenFiles = 1
		f.appendText("a.log", "a\n")
		f.start()
		f.appendText("a.log", "unseen")
		f.removeFile("a.log")
		f.appendText("b.log", "b\n")
		f.scanWithoutFetching()
		f.relayPastTimeouts()
		f.assertDelivered("a", "b", "unseen")
		f.assertFileCount(1)
	})
}

func TestManyFilesShareFewDescriptors(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.MaxOpenFiles = 2
		var expected []string
		for index := range 20 {
			f.appendText(fmt.Sprintf("%02d.log", index), "same\n")
			expected = append(expected, "same")
		}
		f.start()
		f.relayOnce()
		f.assertDelivered(expected...)
		if f.source.openFiles.files.Len() != 2 {
			t.Errorf("%d files are open, expected 2", f.source.openFiles.files.Len())
		}
	})
}

func TestUnreadBytesOfAVanishedFileAreReportedAsLost(t *testing.T) {
	for name, destroy := range map[string]func(*fixture){
		"truncated": func(f *fixture) { f.truncateFile("app.log") },
		"deleted while stopped": func(f *fixture) {
			f.stop()
			f.removeFile("app.log")
			f.start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, func(f *fixture) {
				f.appendText("app.log", "one\n")
				f.start()
				f.relayOnce()
				f.appendText("app.log", "lost\n")
				f.scanWithoutFetching()
				destroy(f)
				f.appendText("app.log", "one\nnext\ngeneration\n")
				f.poll() // before the next scan
				f.relayPastTimeouts()
				f.assertDelivered("one", "one", "next", "generation")
				f.assertLostByteCount(len("lost\n"))
				f.assertFileCount(1)
			})
		})
	}
}

func TestACopyThatLacksTheLastWritesDuplicatesFewLines(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		lines, text := generateLines("line", 50)
		f.appendText("app.log", text)
		f.start()
		f.appendText("app.log", "copied\n")
		f.copyFile("app.log", "app.log.1")
		f.appendText("app.log", "read\n")
		f.relayOnce()
		f.appendText("app.log", "lost\n")
		f.scanWithoutFetching()
		f.truncateFile("app.log")
		f.relayPastTimeouts()
		f.assertDelivered(append(lines, "copied", "read", "copied")...)
		f.assertLostByteCount(len("lost\n"))
	})
}

func TestIdentityAfterARestart(t *testing.T) {
	for name, test := range map[string]struct {
		change   func(*storedFile)
		expected []string
	}{
		"another device": {change: func(stored *storedFile) { stored.Device++ }, expected: []string{"two"}},
		"another inode":  {change: func(stored *storedFile) { stored.Inode = 1 }, expected: []string{"one", "two"}},
		"a reused inode": {change: func(stored *storedFile) { stored.BirthTime-- }, expected: []string{"one", "two"}},
	} {
		t.Run(name, func(t *testing.T) {
			runWithFixture(t, func(f *fixture) {
				f.appendText("app.log", "one\n")
				f.start()
				f.relayOnce()
				f.assertDelivered("one")
				stored := f.source.snapshot(nil)
				if stored.Files[0].BirthTime == 0 && name == "a reused inode" {
					t.Skip("the file system has no birth times")
				}
				test.change(&stored.Files[0])
				f.assertNoError(f.source.positions.write(stored))
				f.crash()
				f.appendText("app.log", "two\n")
				f.start()
				f.relayPastTimeouts()
				f.assertDelivered(test.expected...)
			})
		})
	}
}

func TestTheTargetOfASymbolicLinkIsFollowedThroughRotations(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.appendText("pod/0.log", "one\n")
		f.assertNoError(os.Symlink("pod/0.log", f.resolve("app.log")))
		f.assertNoError(os.Symlink("pod/0.log", f.resolve("same.log")))
		f.start()
		f.stop()
		f.renameFile("pod/0.log", "pod/0.log.20270109-100000")
		f.compressFile("pod/0.log.20270109-100000", func() {})
		f.appendText("pod/0.log.20270109-110000", "two\n")
		f.appendText("pod/0.log", "three\n")
		f.start()
		f.relayPastTimeouts()
		for _, delivered := range f.delivered {
			if delivered.name != "app.log" {
				t.Errorf("%+v does not name the link", delivered)
			}
		}
		f.assertDelivered("one", "two", "three")
	})
}

func TestALargeFileIsRecognizedInItsArchive(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.StartAtEnd = true
		f.appendText("app.log", "first\n")
		f.assertNoError(os.Truncate(f.resolve("app.log"), minTrustedArchiveSize))
		f.appendText("app.log", "\n")
		f.start()
		f.appendText("app.log", "last\n")
		f.renameFile("app.log", "app.log.1")
		f.scanWithoutFetching()
		f.compressFile("app.log.1", func() {})
		f.scanWithoutFetching()
		f.crash()
		f.start()
		f.relayPastTimeouts()
		f.assertDelivered("last")
	})
}

func TestCompressedFilesAreReadInManyBatches(t *testing.T) {
	runWithFixture(t, func(f *fixture) {
		f.options.Patterns = []string{f.resolve("*.gz")}
		f.options.MaxOpenFiles = 1
		linesA, textA := generateLines("a", 3000)
		linesB, textB := generateLines("b", 3000)
		f.appendText("a.gz", f.compressText(textA))
		f.appendText("b.gz", f.compressText(textB))
		f.start()
		f.relayPastTimeouts()
		f.assertDelivered(append(linesA, linesB...)...)
		f.assertFileCount(0)
	})
}
