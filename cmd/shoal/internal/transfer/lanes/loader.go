package lanes

// stagedBytes is how much a Loader collects before it hands that over.
const stagedBytes = 16 << 10

// Loader adds writes that are in no hurry: each may wait for others in its lane until the next Sync. It hands them
// to the Writer many at a time, so that the cache misses of their lanes overlap. One goroutine at a time may use it.
type Loader struct {
	w      *Writer
	data   []byte
	staged []staged
}

type staged struct {
	lane        Lane
	size, words int
}

// NewLoader returns a Loader, which must be flushed.
func (w *Writer) NewLoader() *Loader { return &Loader{w: w} }

// Add copies a command.
func (l *Loader) Add(lane Lane, args ...[]byte) error {
	start := len(l.data)
	l.data = appendCommand(l.data, args)
	l.staged = append(l.staged, staged{lane, len(l.data) - start, 1 + len(args)})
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
	for _, command := range l.staged {
		s := &w.lanes[command.lane]
		if !w.hasRoom(s) && w.await(func() bool { return w.hasRoom(s) }) != nil {
			break
		}
		w.extend(s, append(w.buffer(s), data[:command.size]...), command.words)
		if data = data[command.size:]; len(s.waiting.data) >= loadBatch {
			w.route(s)
		}
	}
	if l.data, l.staged = l.data[:0], l.staged[:0]; cap(l.data) > 2*maxBatch {
		l.data = nil
	}
	return w.err
}
