package journal

import (
	"slices"
	"sync"

	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// Withhold keeps the records that are appended from now on out of every Cut, until release is called.
func (j *Journal) Withhold() (release func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	first := j.mu.last + 1
	j.mu.withheld = append(j.mu.withheld, first)
	j.withholding.Store(true)
	return sync.OnceFunc(func() {
		j.mu.Lock()
		after, _ := slices.BinarySearch(j.mu.withheld, first+1)
		j.mu.withheld = slices.Delete(j.mu.withheld, after-1, after)
		j.withholding.Store(len(j.mu.withheld) > 0)
		j.mu.Unlock()
		wait.Signal(j.ready)
	})
}

// Withholding reports whether any call of Withhold has yet to be released.
func (j *Journal) Withholding() bool { return j.withholding.Load() }

// lastFree returns the newest record that is not withheld.
func (j *Journal) lastFree() uint64 {
	if len(j.mu.withheld) > 0 {
		return j.mu.withheld[0] - 1
	}
	return j.mu.last
}
