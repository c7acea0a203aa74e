package formation

import (
	"cmp"
	"slices"
)

// closeness rates how likely n is to fail together with one of the others.
func closeness(n Node, others []Node) (sum int) {
	for _, other := range others {
		if other.ID == n.ID {
			continue
		}
		if n.Zone == other.Zone {
			sum += 2
		}
		if n.IP == other.IP {
			sum++
		}
	}
	return sum
}

func hostOf(n Node) string { return n.IP }
func zoneOf(n Node) string { return n.Zone }

// distinct counts the hosts or zones that nodes are in.
func distinct(nodes []Node, placeOf func(Node) string) int {
	places := map[string]bool{}
	for _, n := range nodes {
		places[placeOf(n)] = true
	}
	return len(places)
}

// cramped reports whether nodes on several hosts were laid out with two masters on one
// host, or two nodes of a shard.
func cramped(nodes []Node, shards [][]Node) bool {
	shareHost := func(group []Node) bool { return distinct(group, hostOf) < len(group) }
	var masters []Node
	for _, shard := range shards {
		masters = append(masters, shard[0])
	}
	return distinct(nodes, hostOf) > 1 && (shareHost(masters) || slices.ContainsFunc(shards, shareHost))
}

// layOut returns the nodes of each shard, the master first. It spreads the masters
// over zones and hosts, and keeps each shard's nodes apart.
func layOut(nodes []Node, masters, replicas int) [][]Node {
	free := slices.SortedFunc(slices.Values(nodes), func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.IP, b.IP), cmp.Compare(a.Port, b.Port))
	})
	var taken []Node
	takeFurthest := func(from []Node) Node {
		n := slices.MinFunc(free, func(a, b Node) int {
			// Of equals the one from the emptiest place, which leaves the spares spread too.
			return cmp.Or(closeness(a, from)-closeness(b, from), closeness(a, taken)-closeness(b, taken))
		})
		free, taken = without(free, n.ID), append(taken, n)
		return n
	}
	var leaders []Node
	shards := make([][]Node, masters)
	for i := range shards {
		leaders = append(leaders, takeFurthest(leaders))
		shards[i] = []Node{leaders[i]}
	}
	for range replicas {
		for i, shard := range shards {
			shards[i] = append(shard, takeFurthest(shard))
		}
	}
	// The last shards took what was left over, so trade replicas while that helps.
	for improved := true; improved; {
		improved = false
		for i := range shards {
			for j := range i {
				improved = trade(shards[i], shards[j]) || improved
			}
		}
	}
	return shards
}

func ids(shards [][]Node) [][]string {
	plan := make([][]string, len(shards))
	for i, shard := range shards {
		for _, n := range shard {
			plan[i] = append(plan[i], n.ID)
		}
	}
	return plan
}

// trade swaps one replica of a with one of b if that sets the shards' nodes further apart.
func trade(a, b []Node) bool {
	for i := 1; i < len(a); i++ {
		for j := 1; j < len(b); j++ {
			before := closeness(a[i], a) + closeness(b[j], b)
			if a[i], b[j] = b[j], a[i]; closeness(a[i], a)+closeness(b[j], b) < before {
				return true
			}
			a[i], b[j] = b[j], a[i]
		}
	}
	return false
}
