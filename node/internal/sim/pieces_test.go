package sim

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each schedule is a round that is played several times, so that the fault meets different pieces.
func TestEitherSideDiesInTheMiddleOfAPiece(t *testing.T) {
	long(t)
	const (
		twoShards = "layout masters=2 replicas=1 spares=0 hosts=4 zones=0 disk=memory latency=400us ballast=0kb piece=300b"
		twoSpares = "layout masters=1 replicas=1 spares=2 hosts=4 zones=0 disk=memory latency=400us ballast=0kb piece=300b"
		durable   = "layout masters=1 replicas=1 spares=1 hosts=3 zones=0 disk=always latency=400us ballast=0kb piece=300b"
		// Key 0 goes to the shard of key 3, and back to that of key 1.
		there, back = "0s move key:0 master:3\n", "\nround\n0s move key:0 master:1\n"
	)
	for name, c := range map[string]struct{ layout, rounds string }{
		"source of a move":     {twoShards, there + "piece kill master:0 for 600ms" + back + "piece kill master:0 for 1ms"},
		"target of a move":     {twoShards, there + "piece kill master:3 for 600ms" + back + "piece kill master:1 for 1ms"},
		"replica of a target":  {twoShards, there + "piece kill replica:3 for 1ms" + back + "piece kill replica:1 for 1ms"},
		"sender of a copy":     {twoSpares, "0s add-replica master:0\npiece kill master:0 for 600ms"},
		"receiver of a copy":   {twoSpares, "0s kill replica:0 for 1ms\npiece kill replica:0 for 1ms"},
		"writer of a snapshot": {durable, "piece power all for 1ms"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := Parse(c.layout + strings.Repeat("\nround\n"+c.rounds, 2))
			require.NoError(t, err)
			result := play(t, s, *firstSeed)
			assert.Equal(t, len(s.Rounds), strings.Count(result.Log, "FAULT "+pieceStage), "every fault found a piece")
			assert.Zero(t, result.Excused)
		})
	}
}
