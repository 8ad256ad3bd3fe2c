package health_test

import (
	"errors"
	"testing"
	"time"

	"github.com/kafkarelay/kafka-relay/internal/kafka"
	"github.com/kafkarelay/kafka-relay/internal/logevent"
	"github.com/kafkarelay/kafka-relay/relay/internal/relaytest"
)

func TestDestinationOutageShowsAtOnceAndDoesNotFloodTheLog(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination, func(f *relaytest.Fixture) {
		f.Start()
		for index := range int32(relaytest.PartitionCount) {
			partition := kafka.TopicPartition{Topic: relaytest.Topic, Partition: index}
			f.Destination.SetFault(partition, relaytest.Fault{Err: errors.New("injected")})
			f.Source.Append(index, "a")
		}
		f.WaitUntil("the snapshot has the wait", func() bool {
			return f.Relay.Stats().Destinations[0].MaxResponseWait >= 3*time.Second
		})
		if len(f.Relay.Health().StuckReasons) > 0 {
			f.Error("the snapshot has the wait no earlier than health")
		}
		time.Sleep(10 * time.Minute)
		for _, message := range []string{logevent.WriteRetrying, logevent.RelayStuck} {
			count := f.Logs.FilterMessage(message).Len()
			if count < 9 || count > 14 {
				f.Errorf("%d lines with %q in 10 minutes, expected about one a minute", count, message)
			}
		}
		f.Destination.SetFault(kafka.TopicPartition{Topic: relaytest.Topic}, relaytest.Fault{})
		f.Destination.SetFault(kafka.TopicPartition{Topic: relaytest.Topic, Partition: 1}, relaytest.Fault{})
		f.WaitForCommit()
		if err := f.Stop(); err != nil {
			f.Error(err)
		}
	})
}

func TestSnapshotHasTheAgeOfTheLag(t *testing.T) {
	relaytest.Run(t, relaytest.SingleDestination, func(f *relaytest.Fixture) {
		f.Source.Append(0, "a", "b")
		f.Start()
		f.WaitUntil("the partitions are assigned", func() bool { return len(f.Relay.Stats().Partitions) > 0 })
		if !f.Relay.Stats().Partitions[0].IsLagUnmeasured {
			f.Error("the lag counts as measured before any high watermark was requested")
		}
		time.Sleep(time.Minute)
		partition := f.Relay.Stats().Partitions[0]
		if partition.IsLagUnmeasured || partition.WatermarkAge > 2*time.Second || partition.Offset != 2 {
			f.Errorf("partition = %+v with a source that responds", partition)
		}
		f.Source.SetError("ListHighWatermarks", errors.New("injected"))
		time.Sleep(time.Minute)
		partition = f.Relay.Stats().Partitions[0]
		if partition.WatermarkAge < time.Minute {
			f.Errorf("partition = %+v after an outage of one minute", partition)
		}
	})
}
