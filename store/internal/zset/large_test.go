package zset

import (
	"strconv"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

// A member that the tree kept in an old chunk would hold all of that chunk in memory, uncounted.
func TestTheTreeSharesItsMembersWithTheTable(t *testing.T) {
	const members = 20_000
	z := newLarge()
	for i := range members {
		z.put([]byte(strconv.Itoa(i)), float64(i%97))
	}
	z.cut(100, members/2)
	for i := 0; i < members; i += 2 {
		z.remove([]byte(strconv.Itoa(i)))
	}
	requireShared := func(e Entry) {
		inTable := z.at(z.scores.Index([]byte(e.Member)))
		require.Same(t, unsafe.StringData(inTable.Member), unsafe.StringData(e.Member))
	}
	for nodes := []*node{&z.order.root}; len(nodes) > 0; nodes = nodes[1:] {
		for _, e := range nodes[0].entries {
			requireShared(e)
		}
		for _, c := range nodes[0].children {
			requireShared(c.first)
			nodes = append(nodes, c.node)
		}
	}
}
