package syncstate

import (
	"testing"
)

// These records are format 1. A member that is renamed or removed does not survive their round trip.
func TestStoredRecordsOpenWhole(t *testing.T) {
	const aclKey = "acl/TOPIC/orders/User:a%2Fb/%2A/WRITE/deny"
	stored := map[string]string{
		"partition/orders/3": `{"topic":"orders","partition":3,"source_cluster":"a","topic_id":"b",` +
			`"destination_cluster":"c","destination_topic":"copy","destination_topic_id":"d","epoch":1,` +
			`"committed":20,"delivered":21,"last_record_time":"2027-01-02T03:04:05Z","runs":"CgUL",` +
			`"unmapped_tail":true,"recopy":{"source_end":30,"max_destination":9},"transactional":true,` +
			`"groups":{"billing":{"source":12,"destination":7}}}`,
		"fence": `{"epoch":2,"time":"2027-01-02T03:04:06Z","topic_ids":{"copy":"d"},"initial_offsets":{"copy":[1]},` +
			`"end_offsets":{"copy":[2]},"lifted":true}`,
		"start": `{"epoch":1,"fence_time":"2027-01-01T00:00:00Z","topic_ids":{"orders":"b"},` +
			`"source_offsets":{"orders":[4]},"destination_offsets":{"copy":[5]},` +
			`"unreplicated":[{"topic":"copy","partition":0,"first_offset":3,"end_offset":5}]}`,
		aclKey: `{"binding":{"resource_type":"TOPIC","name":"orders","principal":"User:a/b","host":"*",` +
			`"operation":"WRITE","deny":true},"source_cluster":"a","source_name":"orders","withheld":true,"owned":true}`,
	}
	wrapState := func(state string) string { return `{"version":1,"state":` + state + "}" }
	opened := view{partitions: make(map[string]*Partition)}
	for key, state := range stored {
		if err := opened.apply(key, []byte(wrapState(state))); err != nil {
			t.Fatalf("%s: %v", key, err)
		}
	}
	acl := *opened.acls[aclKey]
	for _, change := range []Change{
		PutPartition(*opened.partitions["partition/orders/3"]), PutFence(*opened.fence), PutStart(*opened.start),
		newPut(formatACLKey(acl.Binding), acl),
	} {
		expected := wrapState(stored[string(change.record.Key)])
		if string(change.record.Value) != expected {
			t.Errorf("%s is written as %s, expected %s", change.record.Key, change.record.Value, expected)
		}
	}
	name := FormatTopicName("relay")
	if name != "_kafka-relay-state-682fbae20f3428bc" {
		t.Errorf("the topic of group relay is %s", name)
	}
}

func TestOnlyALaterVersionIsRejected(t *testing.T) {
	var opened view
	if err := opened.apply("fence", []byte(`{"version":2,"state":{}}`)); err == nil {
		t.Error("version 2 is accepted")
	}
	for _, key := range []string{"fence", "unknown"} {
		if err := opened.apply(key, []byte(`{"version":1,"state":{"unknown":1}}`)); err != nil {
			t.Errorf("%s: %v", key, err)
		}
	}
}
