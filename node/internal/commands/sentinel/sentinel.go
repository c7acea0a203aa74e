// Package sentinel answers the queries of Sentinel clients on a proxy port, so that they need no load balancer.
//
// Each node names its own proxy port as the master, under any name: it is alive, since it answers.
// When a node is lost, the others announce themselves as its successor.
package sentinel

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxNames and maxName bound the master names that are remembered for announcements.
	maxNames = 64
	maxName  = 256

	errOrdinaryPort protocol.Error = "ERR SENTINEL is answered only on a proxy port"
)

// Parts are what a Sentinel uses.
type Parts struct {
	Config  *config.Live
	Cluster state.Source
	// Announce sends a message to the subscribers on this node's proxy ports.
	Announce func(channel, payload string)
}

// Sentinel is a node's imitation of one.
type Sentinel struct {
	Parts

	mu    sync.Mutex
	told  map[string]address // what each name was last answered with
	peers []gossip.Node      // as Watch last found them
}

type address struct{ host, port string }

// Family returns the commands.
func (s *Sentinel) Family() command.Family {
	row := func(name string, arity int, summary string, run func(command.Call, [][]byte)) command.Row {
		return command.New("sentinel|"+name, arity, command.Anytime|store.NoScript, "connection", summary, func(c command.Call, args [][]byte) error {
			if !c.Caller().Proxied {
				return errOrdinaryPort
			}
			run(c, args)
			return nil
		})
	}
	none := func(c command.Call, _ [][]byte) { c.Out().Array(0) }
	return command.Family{Rows: []command.Row{
		row("get-master-addr-by-name", 3, "Returns the address of this proxy port, for any name.", s.masterAddress),
		row("master", 3, "Describes this proxy port as the master of any name.", func(c command.Call, args [][]byte) { s.describeMaster(c, string(args[2])) }),
		row("masters", 2, "Does the same for each of proxy-sentinel-names.", s.masters),
		row("sentinels", 3, "Lists the proxy ports of the other nodes.", s.sentinels),
		row("replicas", 3, "Lists none: a proxy port reads from masters.", none),
		row("slaves", 3, "Lists none, as REPLICAS does.", none),
		row("myid", 2, "Returns the node's id.", func(c command.Call, _ [][]byte) { c.Out().BulkString(s.Cluster.ID()) }),
	}}
}

// tell returns the address that a client is given for a name.
func (s *Sentinel) tell(c *caller.Caller, name string) address {
	now := s.Cluster.State()
	host, port, _ := net.SplitHostPort(c.LocalAddr().String())
	if s.Config.Current().ClusterEnabled {
		host = cmp.Or(now.Endpoint(now.Topology.Self()), host)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.told == nil {
		s.told = map[string]address{}
	}
	if len(s.told) < maxNames && len(name) <= maxName {
		s.told[name] = address{host, port}
	}
	return address{host, port}
}

func (s *Sentinel) masterAddress(c command.Call, args [][]byte) {
	at := s.tell(c.Caller(), string(args[2]))
	command.WriteList(c.Out(), []string{at.host, at.port})
}

func (s *Sentinel) masters(c command.Call, _ [][]byte) {
	names := s.Config.Current().SentinelNames
	c.Out().Array(len(names))
	for _, name := range names {
		s.describeMaster(c, name)
	}
}

func (s *Sentinel) describeMaster(c command.Call, name string) {
	at := s.tell(c.Caller(), name)
	writeFields(c.Out(), "name", name, "ip", at.host, "port", at.port, "runid", s.Cluster.ID(), "flags", "master",
		"role-reported", "master", "num-slaves", "0", "num-other-sentinels", strconv.Itoa(len(s.livePeers())), "quorum", "1")
}

func writeFields(out *protocol.Writer, pairs ...string) {
	out.Map(len(pairs) / 2)
	command.WriteStrings(out, pairs...)
}

func (s *Sentinel) sentinels(c command.Call, _ [][]byte) {
	_, ownPort, _ := net.SplitHostPort(c.Caller().LocalAddr().String())
	peers := slices.DeleteFunc(s.livePeers(), func(n gossip.Node) bool { return s.portLike(ownPort, n) == 0 })
	c.Out().Array(len(peers))
	for _, n := range peers {
		writeFields(c.Out(), "name", n.ID, "ip", s.Cluster.State().Endpoint(n), "port", strconv.Itoa(s.portLike(ownPort, n)), "runid", n.ID, "flags", "sentinel")
	}
}

// portLike returns the proxy port of a node that speaks TLS if this node's ownPort does, or 0.
func (s *Sentinel) portLike(ownPort string, n gossip.Node) int {
	if ownPort == strconv.Itoa(s.Config.Current().TLS.ProxyPort) {
		return n.ProxyTLSPort
	}
	return n.ProxyPort
}

// livePeers returns the other nodes that have a proxy port, and have neither failed nor begun to stop.
func (s *Sentinel) livePeers() (peers []gossip.Node) {
	t := s.Cluster.State().Topology
	for _, n := range t.Nodes() {
		alive := t.Health(n.ID) != gossip.Failed && !n.Leaving
		if n.ID != s.Cluster.ID() && n.HasProxyPort() && alive {
			peers = append(peers, n)
		}
	}
	return peers
}

// Watch announces this node as the master if another has been lost since the last call.
// Some clients, such as Jedis, ask again only then.
func (s *Sentinel) Watch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.told) == 0 {
		return
	}
	before := s.peers
	s.peers = s.livePeers()
	for _, lost := range before {
		if slices.ContainsFunc(s.peers, func(n gossip.Node) bool { return n.ID == lost.ID }) {
			continue
		}
		for name, at := range s.told {
			s.Announce("+switch-master", fmt.Sprint(name, " ", s.Cluster.State().Endpoint(lost), " ", s.portLike(at.port, lost), " ", at.host, " ", at.port))
		}
	}
}
