package drill

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/retry"
)

// roundInterval is the delay between two rounds of live traffic.
const roundInterval = 100 * time.Millisecond

// producer writes rounds to one cluster.
type producer struct {
	client   *kgo.Client
	stopLoop context.CancelFunc
	done     chan error // receives the result of the loop
}

func newProducerClient(cluster *kafkatest.Cluster) (*kgo.Client, error) {
	return kgo.NewClient(
		kgo.SeedBrokers(cluster.Address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
}

// produceRounds produces the next roundCount rounds, and waits until they are acknowledged.
func (d *Drill) produceRounds(ctx context.Context, client *kgo.Client, roundCount int) error {
	var records []*kgo.Record
	for range roundCount {
		round := int(d.nextRound.Add(1)) - 1
		for _, partition := range d.partitions {
			records = append(records, RecordID{partition, round}.newRecord())
		}
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// produceUpTo produces the rounds below endRound to the primary, as fast as it can in requests of ten rounds.
func (d *Drill) produceUpTo(ctx context.Context, endRound int) error {
	client, err := newProducerClient(d.Primary)
	if err != nil {
		return err
	}
	defer client.Close()
	for err == nil && d.countRounds() < endRound {
		err = d.produceRounds(ctx, client, min(endRound-d.countRounds(), 10))
	}
	return err
}

// countRounds includes a round that is still in flight.
func (d *Drill) countRounds() int { return int(d.nextRound.Load()) }

// startTraffic produces a round to cluster every roundInterval.
func (d *Drill) startTraffic(ctx context.Context, cluster *kafkatest.Cluster) error {
	client, err := newProducerClient(cluster)
	if err != nil {
		return err
	}
	loopCtx, stopLoop := context.WithCancel(ctx)
	done := make(chan error, 1)
	d.producer = &producer{client: client, stopLoop: stopLoop, done: done}
	go func() {
		var err error
		for err == nil && retry.Sleep(loopCtx, roundInterval) {
			err = d.produceRounds(ctx, client, 1)
		}
		done <- err
	}()
	return nil
}

// stopTraffic waits until the round in flight is acknowledged.
func (d *Drill) stopTraffic(ctx context.Context) error {
	d.producer.stopLoop()
	stopTimeout := context.AfterFunc(ctx, d.producer.client.Close)
	err := <-d.producer.done
	if stopTimeout() {
		d.producer.client.Close()
	}
	d.producer = nil
	return errors.Join(err, ctx.Err())
}

// abortTraffic discards the round in flight, so that it is not retried when a killed cluster returns.
func (d *Drill) abortTraffic() {
	if d.producer != nil {
		d.producer.stopLoop()
		d.producer.client.Close()
		<-d.producer.done //nolint:errcheck // the round in flight fails
		d.producer = nil
	}
}
