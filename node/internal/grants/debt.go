package grants

import "time"

// A recall holds up all writes of its shard. So a key that causes many, and a
// holder that is slow to obey them, run into debt, and get no grants while it is high.
const (
	// writeCost is charged to a key for each change. That allows 20 a second, and 10 at once.
	writeCost = 50 * time.Millisecond
	// delayCost is charged to a holder for each unit of time that its recalls take.
	delayCost = 10

	highDebt = 500 * time.Millisecond
	maxDebt  = 3 * highDebt
)

// debt is an amount of time, which is paid off by waiting.
type debt struct{ paidAt time.Time }

func (d *debt) add(now time.Time, amount time.Duration) {
	d.paidAt = now.Add(min(max(d.paidAt.Sub(now), 0)+amount, maxDebt))
}

func (d *debt) high(now time.Time) bool { return d.paidAt.Sub(now) > highDebt }
