package inflight

// DispatchInOrder passes a transformed batch to [DeliveryHooks.Dispatch] after all earlier batches.
// If an earlier batch is pending, it buffers this one for that batch's goroutine to dispatch.
// It never waits for another batch or for a batch's Prepare, so that one partition cannot occupy the workers.
func (a *Assignment) DispatchInOrder(batch *Batch) {
	queue := batch.queue
	a.mutex.Lock()
	isNext := a.dispatchOrder.next == batch.SequenceNumber
	isDiscarded := !isNext && batch.IsDiscarded()
	if isDiscarded {
		a.dispatchOrder.buffer(batch.SequenceNumber, nil)
	} else if !isNext {
		a.dispatchOrder.buffer(batch.SequenceNumber, batch)
	}
	a.mutex.Unlock()
	if isDiscarded {
		queue.abandon(batch)
	} else if isNext {
		a.dispatchFrom(batch, false)
	}
}

// dispatchFrom dispatches batch and its buffered successors. Unless mayBlock is set,
// it continues on a new goroutine from the first batch that can wait for a destination.
func (a *Assignment) dispatchFrom(batch *Batch, mayBlock bool) {
	for ; batch != nil; batch = a.advanceSequence() {
		if !mayBlock && (batch.Prepare != nil || batch.Isolated) {
			a.startDispatcher(batch)
			return
		}
		if batch.Prepare != nil && batch.TryPin() {
			batch.queue.holds.runPrepare(batch)
		}
		a.Owner.Hooks.Dispatch(batch)
	}
}

func (a *Assignment) startDispatcher(batch *Batch) {
	batch.queue.dispatchers.Go(func() { a.dispatchFrom(batch, true) })
}

// advanceSequence returns the next batch to dispatch, or nil if that is not buffered.
func (a *Assignment) advanceSequence() *Batch {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	next, isBuffered := a.dispatchOrder.advance()
	for isBuffered && next == nil {
		next, isBuffered = a.dispatchOrder.advance()
	}
	a.notifyIfResumable()
	return next
}
