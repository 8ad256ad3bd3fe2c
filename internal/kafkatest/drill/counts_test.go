package drill

import "testing"

// newLog returns a log of one partition.
func newLog(rounds ...int) (log Log) {
	for offset, round := range rounds {
		id := RecordID{Round: round}
		log = append(log, Record{RecordID: id, Key: string(id.newRecord().Key), Offset: int64(offset)})
	}
	return log
}

func TestGroupCountsRereadAndMissedRecords(t *testing.T) {
	group := newGroup("drill", "app")
	for _, record := range newLog(0, 1, 2, 1, 2, 6) {
		group.addRecord(record.RecordID)
	}
	actual := [3]int{group.CountConsumed(), group.CountReread(), group.CountMissed(newLog(0, 1, 2, 3, 4, 5, 6))}
	expected := [3]int{4, 2, 3}
	if actual != expected {
		t.Errorf("consumed, reread and missed = %v, expected %v", actual, expected)
	}
}

func TestLateTailRevertsEveryKey(t *testing.T) {
	standby := newLog(0, 1, 2, 6, 7, 8)
	tail := newLog(0, 1, 2, 3, 4, 5).Subtract(standby)
	actual := [3]int{len(tail), standby.CountReverts(), append(standby, tail...).CountReverts()}
	expected := [3]int{3, 0, keyCount}
	if actual != expected {
		t.Errorf("tail length, and reverts without and with the tail = %v, expected %v", actual, expected)
	}
}
