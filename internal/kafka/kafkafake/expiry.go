package kafkafake

// ExpireOffsets deletes the committed offsets of every group, as offsets.retention.minutes does.
func (a *Admin) ExpireOffsets() {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, group := range a.groups {
		clear(group.commits)
	}
}
