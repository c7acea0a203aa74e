package conn

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/config"
)

const mb = 1 << 20

func TestClientLimitsFollowTheSetting(t *testing.T) {
	for setting, want := range map[[2]string]clientLimits{
		{"auto", "0"}:    {},
		{"auto", "1gb"}:  {total: 1024 * mb, stuck: 256 * mb, sparesReply: true},
		{"auto", "10mb"}: {total: 128 * mb, stuck: 32 * mb, sparesReply: true},
		{"0", "1gb"}:     {},
		{"10%", "0"}:     {},
		{"10%", "100mb"}: {total: 10 * mb, stuck: 10 * mb},
		{"5mb", "0"}:     {total: 5 * mb, stuck: 5 * mb},
		{"1", "0"}:       {total: 128 << 10, stuck: 128 << 10},
	} {
		cfg, err := config.Load("", map[string]string{"maxmemory-clients": setting[0], "maxmemory": setting[1]})
		require.NoError(t, err)
		got, limited := limitsOf(cfg)
		if assert.Equal(t, want != clientLimits{}, limited, setting); limited {
			assert.Equal(t, want, got, setting)
		}
	}
}

func TestChoiceOfClientsToEvict(t *testing.T) {
	for name, c := range map[string]struct {
		clients []holding
		gone    []int64 // their totals
		room    int64
	}{
		"all fit":                  {[]holding{{total: 60}, {total: 30, stuck: 5}}, nil, 10},
		"the largest go first":     {[]holding{{total: 30}, {total: 70}, {total: 50}, {total: 60}}, []int64{70, 60}, 20},
		"the stuck go, if smaller": {[]holding{{total: 50}, {total: 20, stuck: 20}, {total: 10, stuck: 10}}, []int64{20}, 15},
		"one reply is spared":      {[]holding{{total: 200, leaving: 200}, {total: 300, leaving: 290}, {total: 80}}, []int64{200}, 10},
	} {
		for i := range c.clients {
			c.clients[i].conn = new(Conn)
		}
		victims, room := clientLimits{total: 100, stuck: 25, sparesReply: true}.choose(c.clients)
		var gone []int64
		for _, h := range victims {
			gone = append(gone, h.total)
		}
		assert.Equal(t, c.gone, gone, name)
		assert.Equal(t, c.room, room, name)
	}
}
