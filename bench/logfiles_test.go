package main

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/bench/peers"
)

func TestLineVerifierRejectsIncorrectOutput(t *testing.T) {
	const linesPerFile = peers.FlumeMaxInFlight + 10
	files := &logFiles{directory: "/logs", fileCount: 2, linesPerFile: linesPerFile, events: [][]byte{{'a'}, {'b'}}}
	newRecords := func(lineNumbers ...int) (records []kgo.Record) {
		for _, lineNumber := range lineNumbers {
			records = append(records, kgo.Record{
				Value:   files.appendLine(nil, lineNumber),
				Headers: []kgo.RecordHeader{{Key: "file", Value: []byte(files.formatPath(lineNumber / linesPerFile))}},
			})
		}
		return records
	}
	editSecondRecord := func(edit func(*kgo.Record)) []kgo.Record {
		records := newRecords(0, 1)
		edit(&records[1])
		return records
	}
	for name, test := range map[string]struct {
		records                          []kgo.Record
		isValidForRelay, isValidForFlume bool
	}{
		"interleaved files": {newRecords(0, linesPerFile, 1, linesPerFile+1), true, true},
		"no output":         {nil, false, false},
		"duplicate":         {newRecords(0, 1, 1), false, false},
		"reordered":         {newRecords(1, 0), false, true},
		"gap in flight":     {newRecords(0, peers.FlumeMaxInFlight+1), false, true},
		"larger gap":        {newRecords(0, peers.FlumeMaxInFlight+2), false, false},
		"unknown line":      {newRecords(0, 2*linesPerFile), false, false},
		"changed line":      {editSecondRecord(func(r *kgo.Record) { r.Value = []byte("1 a") }), false, false},
		"no header":         {editSecondRecord(func(r *kgo.Record) { r.Headers = nil }), false, true},
		"two partitions":    {editSecondRecord(func(r *kgo.Record) { r.Partition = 1 }), false, true},
	} {
		for isFlume, expected := range map[bool]bool{false: test.isValidForRelay, true: test.isValidForFlume} {
			verifier := newLineVerifier(files, isFlume)
			for _, record := range test.records {
				verifier.observeRecord(&record)
			}
			err := verifier.checkResult()
			if (err == nil) != expected {
				t.Errorf("%s, isFlume = %t: error = %v, expected valid = %t", name, isFlume, err, expected)
			}
		}
	}
}
