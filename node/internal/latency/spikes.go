package latency

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxSamples is how many seconds with a spike are kept for each event.
const maxSamples = 160

// Sample is the worst spike of one second.
type Sample struct{ Unix, Millis int64 }

// History is the spikes of one kind of event.
type History struct {
	Event   string
	Samples []Sample // oldest first; never empty
	Worst   int64    // of all time, in milliseconds
}

// Spikes holds the histories of a few events. The zero Spikes is empty.
type Spikes struct {
	mu     sync.Mutex
	events map[string]History
}

// Add records a spike.
func (s *Spikes) Add(event string, at time.Time, took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events == nil {
		s.events = map[string]History{}
	}
	h, sample := s.events[event], Sample{at.Unix(), took.Milliseconds()}
	kept := h.Samples
	if last := len(kept) - 1; last >= 0 && kept[last].Unix == sample.Unix {
		sample.Millis, kept = max(sample.Millis, kept[last].Millis), kept[:last]
	}
	kept = kept[max(len(kept)-maxSamples+1, 0):]
	s.events[event] = History{event, append(slices.Clone(kept), sample), max(h.Worst, sample.Millis)}
}

// Of returns an event's history, if it has one.
func (s *Spikes) Of(event string) (History, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, found := s.events[event]
	return h, found
}

// All returns every history, by event.
func (s *Spikes) All() []History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.events), func(a, b History) int { return strings.Compare(a.Event, b.Event) })
}

// Clear forgets the events named, or all if none is, and returns how many it knew.
func (s *Spikes) Clear(events []string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.events)
	maps.DeleteFunc(s.events, func(event string, _ History) bool { return len(events) == 0 || slices.Contains(events, event) })
	return before - len(s.events)
}

// Summary describes the history in a line.
func (h History) Summary(now time.Time) string {
	last := h.Samples[len(h.Samples)-1]
	return fmt.Sprintf("%s: %d spikes; the latest %d ms, %d s ago; the worst %d ms\n",
		h.Event, len(h.Samples), last.Millis, now.Unix()-last.Unix, h.Worst)
}

// Graph draws a bar for each sample.
func (h History) Graph(now time.Time) string {
	const width = 50
	var text strings.Builder
	text.WriteString(h.Summary(now))
	for _, s := range h.Samples {
		fmt.Fprintf(&text, "%6d s ago %6d ms %s\n", now.Unix()-s.Unix, s.Millis, strings.Repeat("#", 1+int(s.Millis*width/max(h.Worst, 1))))
	}
	return text.String()
}
