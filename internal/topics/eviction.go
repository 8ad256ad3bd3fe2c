package topics

import (
	"slices"
	"time"
)

const (
	// evictionDelay is longer than the drain and the rebalance that follow the deletion of a source topic.
	evictionDelay = 10 * time.Minute
	// minEvictionCount batches evictions, since each batch makes the readers rejoin their consumer group.
	minEvictionCount = 100
)

// deletedSource is a source topic that has been deleted or recreated, and awaits eviction.
type deletedSource struct {
	*Source
	deletionTime time.Time
}

// OnEvict enables the eviction of deleted source topics from the cache. A refresh calls onEvict with those that it has
// evicted. A topic that reappears after its eviction does not increment RecreationCount.
func (c *MetadataCache) OnEvict(onEvict func([]*Source)) { c.onEvict = onEvict }

// evictDeletedSources records the sources that are in previous but not in next.
// It removes from next.byName, and returns, those that were deleted at least evictionDelay ago.
func (c *MetadataCache) evictDeletedSources(previous, next *sourceSnapshot) (evicted []*Source) {
	if c.onEvict == nil {
		return nil
	}
	// The key is not the pointer, because each refresh creates a new Source for a blocked topic.
	type sourceKey struct{ name, topicID string }
	newKey := func(source *Source) sourceKey { return sourceKey{source.Name, source.Topic().ID} }
	isSelected := make(map[sourceKey]bool)
	for _, source := range next.listSelected() {
		isSelected[newKey(source)] = true
	}
	for _, source := range previous.listSelected() {
		if !isSelected[newKey(source)] {
			c.deletedSources = append(c.deletedSources, deletedSource{source, time.Now()})
		}
	}
	c.deletedSources = slices.DeleteFunc(c.deletedSources, func(deleted deletedSource) bool {
		return isSelected[newKey(deleted.Source)]
	})
	for _, deleted := range c.deletedSources {
		if time.Since(deleted.deletionTime) >= evictionDelay {
			evicted = append(evicted, deleted.Source)
		}
	}
	if len(evicted) < minEvictionCount {
		return nil
	}
	c.deletedSources = slices.Delete(c.deletedSources, 0, len(evicted))
	for _, source := range evicted {
		if next.byName[source.Name] == source {
			delete(next.byName, source.Name)
		}
	}
	return evicted
}

// releaseEvictedSources deletes the state that is keyed by source topic name, and calls onEvict.
// Each destination deletes the sources' mappings at its next refresh.
func (c *MetadataCache) releaseEvictedSources(evicted []*Source) {
	if len(evicted) == 0 {
		return
	}
	for _, destination := range c.destinations {
		for _, source := range evicted {
			destination.settingsBySource.Delete(source.Name)
		}
		for _, mapping := range destination.mappings.Load().dynamic {
			for _, source := range evicted {
				mapping.target.checkedSources.Delete(source.Name)
			}
		}
	}
	c.onEvict(evicted)
}
