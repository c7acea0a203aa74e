package gossip

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOtherHostsAreNeverGivenALoopbackAddress(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		// The seed's name stands for 127.0.1.1 on its own host, as Debian has it.
		seed, neighbour, far := r.add("10.0.0.1:7000"), r.add("10.0.0.1:7001"), r.add("10.0.0.2:7000")
		for _, n := range []*testNode{seed, neighbour} {
			n.options.IP, n.options.Seeds = "", []string{"127.0.1.1:7000"}
		}
		seed.start()
		r.wait("the seed to call itself", seed.SeedQuorum)
		assert.Empty(t, seed.Topology().Self().IP)
		r.waitAgreed(seed, neighbour.start())
		assert.True(t, netip.MustParseAddr(seed.recordOf(neighbour).IP).IsLoopback())

		far.options.IP, far.options.Seeds = "", []string{"10.0.0.1:7000"}
		far.options.OnChange = func() {
			for _, n := range far.Topology().Nodes() {
				assert.NotContains(t, n.IP, "127.")
			}
		}
		r.waitAgreed(seed, neighbour, far.start())
		assert.Equal(t, "10.0.0.1:7000", far.recordOf(seed).Addr())
		assert.Equal(t, "10.0.0.1:7001", far.recordOf(neighbour).Addr())
	})
}

func TestAnAddressThatWasGivenIsKept(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		routable, local := r.add("10.0.0.1:7000"), r.add("10.0.0.1:7001")
		local.options.IP = "127.0.0.1"
		local.start().Meet(routable.start().addr)
		r.waitAgreed(routable, local)
		assert.Equal(t, "127.0.0.1", routable.recordOf(local).IP)
	})
}

func TestAnAnnouncedAddressCanChangeAndBeLearnedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		n, opts := nodes[0], nodes[0].options
		opts.IP, opts.IPName = "10.0.0.77", "cache_1"
		n.Announce(opts)
		r.wait("the name", func() bool { return nodes[1].recordOf(n).ClientIP() == "cache_1" })
		assert.Equal(t, "10.0.0.77", nodes[1].recordOf(n).IP)

		opts.IP, opts.IPName = "", ""
		n.Announce(opts)
		r.wait("the address", func() bool { return nodes[1].recordOf(n).ClientIP() == "10.0.0.1" })
		r.waitAgreed(nodes...)
	})
}
