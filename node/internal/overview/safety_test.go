package overview

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func TestWarningsNameTheLossThatWouldHurt(t *testing.T) {
	const (
		released = `{"failover_ready":true,"witness":"w","lags":{"r":0}}`
		ready    = `{"failover_ready":true,"witness":"w","lags":{"r":0},"fatal_loss":""}`
	)
	for name, c := range map[string]struct {
		places    string // host/zone of the master, its replica, the witness's node and a spare
		report    string // the master's
		saveError string // the replica's
		safe      bool
		warning   string
	}{
		"three hosts":             {places: "1/ 2/ 3/ 3/", report: ready, safe: true},
		"one host":                {places: "1/ 1/ 1/ 1/", report: released, safe: true},
		"the master names a loss": {places: "1/ 1/ 2/ 3/", report: `{"lags":{"r":0},"fatal_loss":"host 1"}`, warning: "the loss of host 1"},
		"no replica in sync":      {places: "1/ 2/ 3/ 3/", report: `{"fatal_loss":""}`, warning: "no replica is in sync"},
		"a full disk":             {places: "1/ 2/ 3/ 3/", report: ready, saveError: "no space", warning: "node r cannot write its disk"},
		"one host of two":         {places: "1/ 1/ 2/ 2/", report: ready, safe: true, warning: "host 1, which has all its data"},
		"one zone of two":         {places: "1/a 2/a 3/b 4/b", report: ready, safe: true, warning: "zone a, which has all its data"},
		"released, apart":         {places: "1/a 2/b 3/c 3/c", report: released, safe: true},
		"released, one host":      {places: "1/ 2/ 2/ 3/", report: released, warning: "the loss of host 2"},
		"released, one zone":      {places: "1/a 2/b 3/a 4/c", report: released, warning: "the loss of zone a"},
		"released, two hosts":     {places: "1/ 2/ 2/ 1/", report: released, safe: true},
	} {
		t.Run(name, func(t *testing.T) {
			var nodes []Node
			for i, place := range strings.Fields(c.places) {
				host, zone, _ := strings.Cut(place, "/")
				id := "mrws"[i : i+1]
				nodes = append(nodes, Node{ID: id, Addr: id, Host: host, Zone: zone, Role: "master"})
			}
			nodes[1].Role, nodes[1].SaveError = "replica", c.saveError
			var master report
			require.NoError(t, json.Unmarshal([]byte(c.report), &master))
			o := Overview{Shards: []Shard{
				{SlotCount: slots.Count, Served: true, FailoverReady: master.FailoverReady, Nodes: nodes[:2]},
				{Nodes: nodes[2:3]}, {Nodes: nodes[3:]},
			}}
			o.judge(map[string]report{"m": master}, 1)
			assert.Equal(t, c.safe, o.Safe)
			if c.warning == "" {
				assert.Empty(t, o.Warnings)
			} else if assert.Len(t, o.Warnings, 1) {
				assert.Contains(t, o.Warnings[0], c.warning)
			}
		})
	}
}
