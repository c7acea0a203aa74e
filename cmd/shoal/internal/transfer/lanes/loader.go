package lanes

import "encoding/binary"

const (
	// stagedBytes is how much a Loader collects before it hands that over.
	stagedBytes = 64 << 10
	// firstSizes is how many sizes the first batches of the lanes have.
	firstSizes = 16
)

// Loader adds writes that are in no hurry: each may wait for others in its lane until the next Sync. It hands them
// to the Writer many at a time, so that the cache misses of their lanes overlap. One goroutine at a time may use it.
type Loader struct {
	w      *Writer
	data   []byte
	staged []staged
}

type staged struct {
	lane  Lane
	size  int
	words int // 0 for a key of a pack
}

// NewLoader returns a Loader, which must be flushed.
func (w *Writer) NewLoader() *Loader { return &Loader{w: w} }

// Add copies a command.
func (l *Loader) Add(lane Lane, args ...[]byte) error {
	return l.stage(lane, appendCommand(l.data, args), 1+len(args))
}

// Restore copies a whole key, which replaces any of its name. A deadline of 0 is none.
func (l *Loader) Restore(lane Lane, key []byte, deadline int64, payload []byte) error {
	data := append(binary.AppendUvarint(l.data, uint64(len(key))), key...)
	data = binary.AppendUvarint(data, uint64(deadline))
	return l.stage(lane, append(binary.AppendUvarint(data, uint64(len(payload))), payload...), 0)
}

// stage takes l.data with one more write.
func (l *Loader) stage(lane Lane, data []byte, words int) error {
	l.staged, l.data = append(l.staged, staged{lane, len(data) - len(l.data), words}), data
	if len(l.data) >= stagedBytes {
		return l.Flush()
	}
	return nil
}

// Flush gives the Writer all that was added.
func (l *Loader) Flush() error {
	w, data := l.w, l.data
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, write := range l.staged {
		s := &w.lanes[write.lane]
		if len(s.waiting.data) > 0 && len(s.waiting.data)+write.size > s.loadSize() {
			w.sendFull(s)
		}
		if !w.hasRoom(s) && w.await(func() bool { return w.hasRoom(s) }) != nil {
			break
		}
		if write.words == 0 {
			w.extend(s, append(w.buffer(s), data[:write.size]...), 0)
			s.waiting.packed += write.size
		} else {
			w.extend(s, append(w.commands(s), data[:write.size]...), write.words)
		}
		if data = data[write.size:]; cap(s.waiting.data) > bufferSize {
			w.sendFull(s)
		}
	}
	if l.data, l.staged = l.data[:0], l.staged[:0]; cap(l.data) > 2*maxBatch {
		l.data = nil
	}
	return w.err
}

// loadSize is how much a Loader gathers in the lane before it sends. The first batches are smaller, and of different sizes.
// Otherwise all lanes would fill at once, and the target and the tool would wait for each other by turns.
func (s *state) loadSize() int {
	if s.committed <= opened && !s.routed {
		return (1 + int(s.lane)%firstSizes) * bufferSize / firstSizes
	}
	return bufferSize
}

// sendFull routes a lane, and if it can, has further writes go to the next batch. It needs the lock.
func (w *Writer) sendFull(s *state) {
	if w.route(s); s.committed >= opened {
		s.cut()
	}
}
