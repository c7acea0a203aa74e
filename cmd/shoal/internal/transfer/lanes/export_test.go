package lanes

// Buffered returns the memory that the Writer counts against its limit.
func (w *Writer) Buffered() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.buffered
}
