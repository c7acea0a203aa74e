package forecast

import (
	"math"
	"time"
)

const (
	// longestWindow bounds how far back a Forecast looks.
	longestWindow = time.Hour
	// The totals are marked each markPause, and whenever the reads have grown by one part in markShare.
	markPause = time.Minute
	markShare = 32
)

// totals are the counts at one time, since they were last reset.
type totals struct {
	at          int64 // in Unix milliseconds
	reads, hits int64 // of the keyspace
	sample      estimates
}

// estimates are counts in the sample, scaled up to all keys.
type estimates struct {
	hits, misses float64 // of the keyspace
	// gains are how many more hits there would have been at the size of each miniature.
	gains [len(factors)]float64
}

// hitRatio returns what it would have been with an estimated gain in hits.
//
// A gain is a part of the sample's misses, or a loss a part of its hits. Where it is nearly all of
// them, as when a loop of keys comes to fit, it is off by as much as they are. That is known, and made
// up for. But if they are off by more than chance explains, a hot key is the cause, and has no bearing.
func (t totals) hitRatio(gain float64) float64 {
	const chance = 0.2
	estimated, counted := t.sample.misses, float64(t.reads-t.hits)
	if gain < 0 {
		estimated, counted = t.sample.hits, float64(t.hits)
	}
	if off := counted - estimated; math.Abs(off) < chance*estimated {
		part := gain / estimated
		gain += part * math.Abs(part) * off
	}
	return min(max(float64(t.hits)+gain, 0)/float64(max(t.reads, 1)), 1)
}

// window picks the reads that a Forecast rests on: those of the last hour, but no more than
// the later half of all. So the time in which the caches were still filling is soon left out.
type window struct {
	marks []totals // oldest first; the window begins at the first
	last  totals
}

func (w *window) advance(now totals) {
	if len(w.marks) == 0 {
		w.marks = append(w.marks, now)
	}
	if newest := w.marks[len(w.marks)-1]; now.reads > newest.reads+newest.reads/markShare || now.at-newest.at >= markPause.Milliseconds() {
		w.marks = append(w.marks, now)
	}
	w.last = now
	for len(w.marks) > 1 {
		second := w.marks[1]
		inFirstHalf := now.reads > 0 && second.reads <= now.reads/2
		if !inFirstHalf && now.at-second.at < longestWindow.Milliseconds() {
			break
		}
		w.marks = w.marks[1:]
	}
}

// counted returns what the totals have gained within the window. Its at is the window's length.
func (w *window) counted() (d totals) {
	if len(w.marks) == 0 {
		return d
	}
	first := w.marks[0]
	d = totals{at: w.last.at - first.at, reads: w.last.reads - first.reads, hits: w.last.hits - first.hits}
	d.sample.hits, d.sample.misses = w.last.sample.hits-first.sample.hits, w.last.sample.misses-first.sample.misses
	for i := range factors {
		d.sample.gains[i] = w.last.sample.gains[i] - first.sample.gains[i]
	}
	return d
}
