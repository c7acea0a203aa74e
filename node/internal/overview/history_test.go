package overview

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/events"
)

func TestALossIsRecentForAnHour(t *testing.T) {
	began := time.Now()
	log := []events.Event{{Kind: events.DataLost, Time: began.UnixMilli()}, {Kind: events.Failover, Time: began.UnixMilli()}}
	assert.Equal(t, events.Entries(log[:1]), recentLosses(log, began.Add(59*time.Minute)))
	assert.Equal(t, []events.Entry{}, recentLosses(log, began.Add(61*time.Minute)))
}
