package usage

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// usedAgo returns the Usage of a key that had so many uses, so many ticks before c.
func usedAgo(c Clock, uses int, ticks uint16) Usage {
	c.Tick -= ticks
	u := New(c)
	for range uses - 1 {
		u = u.Touch(c, 1<<15)
	}
	return u
}

func TestFormerFavoritesGoFirstOnlyIfTheyAreNoLongerRead(t *testing.T) {
	for _, stillRead := range []bool{true, false} {
		var cal Calibration
		var favoriteRank, newcomerRank int64
		for c := (Clock{Tick: 100}); c.Tick < 108; c.Tick++ {
			favorite, newcomer := usedAgo(c, 8, 30), usedAgo(c, 1, 5)
			cal.Renew(c, 1000)
			for range 200 {
				favoriteRank, newcomerRank = favorite.worth(c, 100, &cal), newcomer.worth(c, 100, &cal)
				if cal.Hit(newcomer, c, 0); stillRead {
					cal.Hit(favorite, c, 0)
					cal.Hit(favorite, c, 0)
				}
			}
		}
		assert.Equal(t, stillRead, favoriteRank > newcomerRank)
	}
}

func TestWithoutHitsNothingIsCorrected(t *testing.T) {
	var cal Calibration
	for c := (Clock{}); c.Tick < 5*TicksPerTurnover; c.Tick++ {
		cal.Renew(c, 1000)
		for _, u := range []Usage{usedAgo(c, 1, 3), usedAgo(c, 100, 60_000)} {
			assert.Equal(t, u.worth(c, 100, new(Calibration)), u.worth(c, 100, &cal))
		}
	}
}
