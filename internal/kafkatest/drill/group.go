package drill

import "sync"

// Group is a consumer group, with the records that it has consumed on either cluster.
type Group struct {
	// Name is the group id, and Role is its last part.
	Name, Role string

	properties []string
	consumer   *consumer // nil while the group is stopped

	mutex       sync.Mutex
	consumed    map[RecordID]bool
	endRounds   map[TopicPartition]int // one above the highest round consumed
	rereadCount int
}

func newGroup(prefix, role string, properties ...string) *Group {
	return &Group{
		Name:       prefix + "." + role,
		Role:       role,
		properties: properties,
		consumed:   make(map[RecordID]bool),
		endRounds:  make(map[TopicPartition]int),
	}
}

func (g *Group) addRecord(id RecordID) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	if g.consumed[id] {
		g.rereadCount++
	}
	g.consumed[id] = true
	g.endRounds[id.TopicPartition] = max(g.endRounds[id.TopicPartition], id.Round+1)
}

// hasReachedRound reports whether the group has consumed round endRound-1, or a later one, in every partition.
func (g *Group) hasReachedRound(endRound int) bool {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, partitionEndRound := range g.endRounds {
		if partitionEndRound < endRound {
			return false
		}
	}
	return len(g.endRounds) == PartitionCount
}

// CountConsumed returns the number of distinct records that the group has consumed.
func (g *Group) CountConsumed() int {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return len(g.consumed)
}

// CountReread returns how many times the group has received a record that it had already consumed.
func (g *Group) CountReread() int {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.rereadCount
}

// CountMissed returns the number of records in log that the group has not consumed on either cluster.
func (g *Group) CountMissed(log Log) (count int) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	for _, record := range log {
		if !g.consumed[record.RecordID] {
			count++
		}
	}
	return count
}
