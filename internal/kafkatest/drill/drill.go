// Package drill runs applications through a failover between two real Kafka clusters, and counts the records that
// their consumer groups miss or reread. The caller runs the program that replicates the primary.
package drill

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"regexp"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/kafkarelay/kafka-relay/internal/kafkatest"
	"github.com/kafkarelay/kafka-relay/internal/kafkatest/polling"
)

// The size of a drill.
const (
	TopicCount     = 30
	PartitionCount = TopicCount * partitionsPerTopic
)

const (
	partitionsPerTopic = 2
	// deletedRounds are deleted from the primary before the copy starts, so that the clusters' offsets differ.
	deletedRounds = 20
	// minTailRounds reach the primary after the replication link fails. They update every key.
	minTailRounds = keyCount
)

// Drill has a primary cluster of its own, with 30 topics, a producer and 5 groups. Its methods must not be called
// concurrently.
type Drill struct {
	Primary, Standby *kafkatest.Cluster
	// Link is the proxy through which the replicating program must connect to the primary.
	Link *kafkatest.FaultProxy
	// Groups has three groups that consume until the primary crashes, then Idle and Behind.
	Groups []*Group
	// Idle keeps up with the traffic, and is stopped before the crash.
	Idle *Group
	// Behind consumes only a part of the backlog on each cluster, and stays a member with paused partitions.
	Behind *Group
	// TopicPattern and GroupPattern are regular expressions that match whole names.
	TopicPattern, GroupPattern string

	directory      string
	topics         []string
	partitions     []TopicPartition
	server         *consumerServer
	producer       *producer // nil while there is no traffic
	nextRound      atomic.Int64
	backlogRounds  int
	behindEndRound int
}

// Start starts the primary and creates its topics. name is the prefix of the topics and groups, and must be unique on
// standby. The caller must call Close.
func Start(ctx context.Context, name string, standby *kafkatest.Cluster) (_ *Drill, err error) {
	d := newDrill(name, standby)
	defer func() {
		if err != nil {
			d.Close()
		}
	}()
	if d.directory, err = os.MkdirTemp("", "kafka-relay-drill-"); err != nil {
		return nil, err
	}
	if d.server, err = startConsumerServer(ctx, d.directory); err != nil {
		return nil, err
	}
	primary, err := kafkatest.StartCluster(ctx, kafkatest.Options{
		ProxyProtocols: kafkatest.PlaintextProxies(1),
		JavaFlags:      []string{kafkatest.FastStartupJavaFlag},
		Settings: map[string]string{ // for sync.acls
			"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"allow.everyone.if.no.acl.found": "true",
		},
	})
	if err != nil {
		return nil, err
	}
	d.Primary = primary
	d.Link = <-primary.Proxies
	if err := d.createTopics(ctx); err != nil {
		return nil, err
	}
	err = d.waitUntil(ctx, "the consumers' JVM listens", func() bool { return d.server.findAddress() != "" })
	return d, err
}

func newDrill(name string, standby *kafkatest.Cluster) *Drill {
	// With a short session, the members that were on the primary when it crashed expire soon after its restart.
	classic := []string{"session.timeout.ms=6000", "heartbeat.interval.ms=500"}
	groupPrefix := name + ".app"
	d := &Drill{
		Standby:        standby,
		Idle:           newGroup(groupPrefix, "idle", classic...),
		Behind:         newGroup(groupPrefix, "behind", classic...),
		TopicPattern:   regexp.QuoteMeta(name) + `\.[0-9]+`,
		GroupPattern:   regexp.QuoteMeta(groupPrefix) + `\..*`,
		behindEndRound: deletedRounds,
	}
	d.Groups = []*Group{
		newGroup(groupPrefix, "classic", classic...),
		newGroup(groupPrefix, "read-committed", append(classic, "isolation.level=read_committed")...),
		newGroup(groupPrefix, "kip-848", "group.protocol=consumer"),
		d.Idle,
		d.Behind,
	}
	for index := range TopicCount {
		topic := fmt.Sprint(name, ".", index)
		d.topics = append(d.topics, topic)
		for partition := range int32(partitionsPerTopic) {
			d.partitions = append(d.partitions, TopicPartition{topic, partition})
		}
	}
	return d
}

// createTopics leaves one round in the primary's topics, after deletedRounds.
func (d *Drill) createTopics(ctx context.Context) error {
	var creating errgroup.Group
	for _, topic := range d.topics {
		creating.Go(func() error { return d.Primary.CreateTopic(ctx, topic, partitionsPerTopic, nil) })
	}
	if err := creating.Wait(); err != nil {
		return err
	}
	if err := d.produceUpTo(ctx, deletedRounds+1); err != nil {
		return err
	}
	var startOffsets kadm.Offsets
	for _, partition := range d.partitions {
		startOffsets.AddOffset(partition.Topic, partition.Partition, deletedRounds, -1)
	}
	deleted, err := d.Primary.Admin.DeleteRecords(ctx, startOffsets)
	return errors.Join(err, deleted.Error())
}

// Close kills the primary and the consumers.
func (d *Drill) Close() {
	d.abortTraffic()
	if d.server != nil {
		d.server.Kill()
	}
	if d.Primary != nil {
		d.Primary.Close()
	}
	_ = os.RemoveAll(d.directory)
}

// waitUntil fails after [polling.Timeout], or if the consumers' JVM has exited.
func (d *Drill) waitUntil(ctx context.Context, description string, condition func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, polling.Timeout)
	defer cancel()
	err := polling.Poll(ctx, func() bool { return d.server.Exited() || condition() })
	if d.server.Exited() {
		err = errors.New("the consumers' JVM has exited")
	}
	if err != nil {
		output := d.server.Output()
		return fmt.Errorf("wait until %s: %w; the consumers' output ends with:\n%s",
			description, err, output[max(len(output)-2000, 0):])
	}
	return nil
}

// WarmUp waits for replication to start, produces backlogRounds, and starts the applications on the primary. It
// returns when each group has an offset for every partition on the standby.
func (d *Drill) WarmUp(ctx context.Context, backlogRounds int) error {
	err := d.waitUntil(ctx, "the first round is on the standby", func() bool {
		recordCount, err := d.Standby.SumEndOffsets(ctx, d.topics...)
		return err == nil && recordCount >= PartitionCount
	})
	if err != nil {
		return err
	}
	d.backlogRounds = backlogRounds
	if err := d.produceUpTo(ctx, deletedRounds+backlogRounds); err != nil {
		return err
	}
	if err := d.StartApplications(ctx, d.Primary); err != nil {
		return err
	}
	for _, group := range d.Groups {
		err := d.waitUntil(ctx, group.Name+" has offsets on the standby", func() bool {
			committed, err := d.Standby.FetchGroupOffsets(ctx, group.Name)
			return err == nil && len(committed.Sorted()) == PartitionCount
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// StartApplications starts the producer and all groups on cluster. It returns when Behind has consumed another
// quarter of the backlog, and the other groups have consumed a new value of every key.
func (d *Drill) StartApplications(ctx context.Context, cluster *kafkatest.Cluster) error {
	d.behindEndRound += d.backlogRounds / 4
	return d.startApplications(ctx, cluster)
}

func (d *Drill) startApplications(ctx context.Context, cluster *kafkatest.Cluster) error {
	endRound := d.countRounds() + keyCount
	if err := d.startTraffic(ctx, cluster); err != nil {
		return err
	}
	for _, group := range d.Groups {
		var err error
		group.consumer, err = d.server.startConsumer(ctx, consumerOptions{
			topics:   d.topics,
			endRound: d.selectEndRound(group),
			properties: slices.Concat(group.properties, []string{
				"bootstrap.servers=" + cluster.Address, "group.id=" + group.Name,
				"auto.offset.reset=earliest", "enable.auto.commit=false",
			}),
			onRecord: group.addRecord,
		})
		if err != nil {
			return err
		}
	}
	return d.waitForRound(ctx, endRound)
}

func (d *Drill) selectEndRound(group *Group) int {
	if group == d.Behind {
		return d.behindEndRound
	}
	return math.MaxInt
}

// waitForRound waits until each running group has reached endRound, or the round at which it pauses.
func (d *Drill) waitForRound(ctx context.Context, endRound int) error {
	for _, group := range d.Groups {
		round := min(endRound, d.selectEndRound(group))
		err := d.waitUntil(ctx, fmt.Sprintf("%s has consumed round %d", group.Name, round-1), func() bool {
			return group.consumer == nil || group.hasReachedRound(round)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// closeGroups sends command to those of groups that are running, and waits until they have closed.
func (d *Drill) closeGroups(ctx context.Context, command string, groups ...*Group) error {
	ctx, cancel := context.WithTimeout(ctx, polling.Timeout)
	defer cancel()
	var closing errgroup.Group
	for _, group := range groups {
		if group.consumer == nil {
			continue
		}
		closing.Go(func() error {
			err := group.consumer.close(ctx, command)
			group.consumer = nil
			if err != nil {
				return fmt.Errorf("%s group %s: %w", command, group.Name, err)
			}
			return nil
		})
	}
	return closing.Wait()
}

// StopIdleGroup returns when Idle has committed and left, and the producer has continued past its offsets.
func (d *Drill) StopIdleGroup(ctx context.Context) error {
	if err := d.closeGroups(ctx, stopCommand, d.Idle); err != nil {
		return err
	}
	return d.waitForRound(ctx, d.countRounds()+1)
}

// StopApplications stops the producer, and then the groups once they have consumed its last round.
func (d *Drill) StopApplications(ctx context.Context) error {
	stopCtx, cancel := context.WithTimeout(ctx, polling.Timeout)
	defer cancel()
	if err := d.stopTraffic(stopCtx); err != nil {
		return err
	}
	if err := d.waitForRound(ctx, d.countRounds()); err != nil {
		return err
	}
	return d.closeGroups(ctx, stopCommand, d.Groups...)
}

// CrashPrimary sends SIGKILL to the primary under live traffic. Link fails slightly earlier, so that there is always
// an unreplicated tail, of which the running groups have consumed a part.
func (d *Drill) CrashPrimary(ctx context.Context) error {
	d.Link.RejectConnections()
	if err := d.waitForRound(ctx, d.countRounds()+minTailRounds); err != nil {
		return err
	}
	d.Primary.Brokers[0].Kill()
	d.abortTraffic()
	return d.closeGroups(ctx, abortCommand, d.Groups...)
}

// RestartPrimary restores Link, and returns when the primary serves all its partitions.
func (d *Drill) RestartPrimary(ctx context.Context) error {
	d.Link.ClearFaults()
	if err := d.Primary.Brokers[0].Start(); err != nil {
		return err
	}
	if err := d.Primary.WaitUntilReady(ctx); err != nil {
		return err
	}
	return d.waitUntil(ctx, "the primary's partitions have leaders", func() bool {
		_, err := d.Primary.SumEndOffsets(ctx, d.topics...)
		return err == nil
	})
}

// Finish runs the applications on cluster until every group, including Behind, is at the end of all partitions. It
// returns the records of cluster.
func (d *Drill) Finish(ctx context.Context, cluster *kafkatest.Cluster) (Log, error) {
	d.behindEndRound = math.MaxInt
	if err := d.startApplications(ctx, cluster); err != nil {
		return nil, err
	}
	if err := d.StopApplications(ctx); err != nil {
		return nil, err
	}
	return d.ReadLog(ctx, cluster)
}
