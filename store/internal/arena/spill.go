package arena

// When the system refuses more address space, a block that the caller cannot do
// without is spilled onto the Go heap, for which mapAligned has left room. So a change
// that has begun can finish. The caller asks Exhausted before it begins another.
const maxSpilled = 1 << 20

// spill makes a block that the system has refused, if it may.
func (a *Arena) spill(n int, owner uint16, may bool) (Ref, []byte) {
	if !may {
		return 0, nil
	}
	block, l := make([]byte, n), &a.large
	a.used.Add(int64(Footprint(n)))
	a.spilled.Add(int64(Footprint(n)))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spilled == nil {
		l.spilled = map[Ref]uint16{}
	}
	ref := l.add(largeBlock{bytes: block})
	l.spilled[ref] = owner
	return ref, block
}

// Exhausted reports whether so much is spilled that no more data should be taken in.
func (a *Arena) Exhausted() bool { return a.spilled.Load() > maxSpilled }

// Unspill takes one bounded step to move spilled blocks to where they belong, and
// reports whether it moved any. The caller holds no owner's lock.
func (a *Arena) Unspill(owners Owners) (moved bool) {
	if a.spilled.Load() == 0 {
		return false
	}
	for ref, owner := range a.large.someSpilled() {
		if owners.Lock(owner) {
			moved = a.unspill(ref, owner, owners) || moved
			owners.Unlock(owner)
		}
	}
	return moved
}

func (a *Arena) unspill(from Ref, owner uint16, owners Owners) bool {
	if !a.large.isSpilled(from, owner) {
		return false // it was freed while we waited for the lock
	}
	old := a.Bytes(from)
	to, block := a.TryAlloc(len(old), owner)
	if to == 0 {
		return false
	}
	copy(block, old)
	owners.Moved(owner, from, to)
	a.Free(from)
	return true
}

// someSpilled picks other blocks each time, so that those without room hold up no others.
func (l *largeBlocks) someSpilled() map[Ref]uint16 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	some := map[Ref]uint16{}
	for ref, owner := range l.spilled {
		if some[ref] = owner; len(some) == compactBlocks {
			break
		}
	}
	return some
}

func (l *largeBlocks) isSpilled(ref Ref, owner uint16) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	present, spilled := l.spilled[ref]
	return spilled && present == owner
}
