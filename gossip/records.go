package gossip

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/shoal-cache/shoal/slots"
)

// Node is what a node says of itself.
type Node struct {
	ID string `json:"id"`
	// Life, Boot and Revision order a node's records. Life rises when it is met
	// again after it was forgotten, Boot when it starts.
	Life     uint64 `json:"life"`
	Boot     uint64 `json:"boot"`
	Revision uint64 `json:"revision"`

	IP string `json:"ip"` // empty until a peer has shown the node its own address
	// Provisional says that IP is loopback only because the node has not heard from another
	// host yet. It listens on all addresses of its host.
	Provisional bool `json:"provisional,omitempty"`
	// IPName is the host name that IP was given as, which clients get in its place. The first release ignores it.
	IPName   string `json:"ip_name,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	Port     int    `json:"port"`
	BusPort  int    `json:"bus_port"`
	Zone     string `json:"zone,omitempty"`
	// Features is missing from a record that an older node has passed on. Ask Topology.Understands.
	Features []string `json:"features,omitempty"`
	// ProxyPort and ProxyTLSPort are 0 if it has none, and in a record that an older node has passed on.
	ProxyPort    int `json:"proxy_port,omitempty"`
	ProxyTLSPort int `json:"proxy_tls_port,omitempty"`
	// Entries is a digest of the cluster-wide entries that the node has. An older node drops it.
	Entries string `json:"entries,omitempty"`

	// Shard is the shard whose data the node holds, or is about to.
	Shard string `json:"shard"`
	// Loading says that it has no usable copy of it yet.
	Loading bool `json:"loading,omitempty"`
	// Electing says that it has lost touch with that shard's master.
	Electing bool `json:"electing,omitempty"`
	// Leaving says that it is shutting down.
	Leaving bool `json:"leaving,omitempty"`

	// Backs is the node that this one lets form a cluster.
	Backs string `json:"backs,omitempty"`
	// Plan is the cluster that this node has formed: for each shard its nodes, the master first.
	Plan [][]string `json:"plan,omitempty"`
	// Spare says that it joined its shard as a spare, and leaves again when it is surplus.
	// Trust only a node's own word for it: an older build drops it when it passes the record on.
	Spare bool `json:"spare,omitempty"`

	// Joins says that it has seeds, and so takes a role by itself while it is blank. An older node drops it, and those below.
	Joins bool `json:"joins,omitempty"`
	// Founding says that it is about to found a further shard.
	Founding bool `json:"founding,omitempty"`
	// KeepsRole says that it takes no part in the spreading of masters.
	KeepsRole bool `json:"keeps_role,omitempty"`
	// PassedOver are the replicas to which it, as their master, could not hand over. The latest is last.
	PassedOver []string `json:"passed_over,omitempty"`
}

// HasProxyPort reports whether the node is known to have one of either kind.
func (n Node) HasProxyPort() bool { return n.ProxyPort != 0 || n.ProxyTLSPort != 0 }

// Addr is where clients reach the node, as Redis writes it: an IPv6 address has no brackets.
func (n Node) Addr() string { return n.IP + ":" + strconv.Itoa(n.Port) }

// ClientIP is what clients are given as the node's IP address. It may be a name.
func (n Node) ClientIP() string { return cmp.Or(n.IPName, n.IP) }

func (n Node) busAddr() (netip.AddrPort, error) {
	ip, err := netip.ParseAddr(n.IP)
	return netip.AddrPortFrom(ip, uint16(n.BusPort)), err
}

func (n Node) compare(other Node) int { return wordOf(n).compare(wordOf(other)) }

// Shard is what a shard's master says of it.
type Shard struct {
	ID string `json:"id"`
	// Generation, Term and Revision order a shard's records.
	Generation uint64 `json:"generation"`
	Term       uint64 `json:"term"`
	Revision   uint64 `json:"revision"`

	Master string        `json:"master"`
	Epoch  uint64        `json:"epoch"`
	Claims []slots.Claim `json:"claims,omitempty"`
	// Heir is the shard that it last gave slots. That shard's record travels with
	// this one, so that nobody sees the slots without an owner.
	Heir string `json:"heir,omitempty"`
	// Growing says that it was founded to grow the cluster, and lacks its share of the slots. An older node drops it.
	Growing bool `json:"growing,omitempty"`
}

func (s Shard) compare(other Shard) int {
	return cmp.Or(cmp.Compare(s.Generation, other.Generation), cmp.Compare(s.Term, other.Term), cmp.Compare(s.Revision, other.Revision))
}

// NewID returns a random id for a node or a shard: 40 hex digits.
func NewID() string {
	var id [20]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	return hex.EncodeToString(id[:])
}

func validID(id string) bool {
	b, err := hex.DecodeString(id)
	return err == nil && len(b) == 20
}

// records is what nodes exchange and save. Merging is commutative and
// idempotent, so records may arrive late, twice or out of order.
type records struct {
	Nodes  map[string]Node  `json:"nodes"`
	Shards map[string]Shard `json:"shards"`
	// Forgotten gives the last Life in which each forgotten node is not to be known.
	Forgotten map[string]uint64 `json:"forgotten,omitempty"`
	// Retired gives the same Life for those that no operator has sent away, and that may come back by themselves.
	// An older node drops it, so it is not in the digest.
	Retired map[string]uint64 `json:"retired,omitempty"`
	// PastEpoch is the highest epoch of a claim in the shards that were dropped with their last node. An older node drops it too.
	PastEpoch uint64 `json:"past_epoch,omitempty"`
}

func newRecords() records {
	return records{Nodes: map[string]Node{}, Shards: map[string]Shard{}, Forgotten: map[string]uint64{}, Retired: map[string]uint64{}}
}

var hostname = regexp.MustCompile(`^[A-Za-z0-9._-]{0,255}$`)

// validate guards what goes into replies, file names and the slot table.
func (r records) validate() error {
	for id, n := range r.Nodes {
		if id != n.ID || !n.wellFormed() {
			return fmt.Errorf("the record of node %q is malformed", id)
		}
	}
	for id, s := range r.Shards {
		if id != s.ID || !validID(id) || slices.ContainsFunc(s.Claims, func(c slots.Claim) bool { return !c.Valid() }) {
			return fmt.Errorf("the record of shard %q is malformed", id)
		}
	}
	return nil
}

// wellFormed allows for a node that does not know its shard or its address yet.
func (n Node) wellFormed() bool {
	_, addrErr := n.busAddr()
	goodShard := n.Shard == "" || validID(n.Shard)
	goodAddr := n.IP == "" || addrErr == nil
	return validID(n.ID) && goodShard && goodAddr && hostname.MatchString(n.Hostname) && hostname.MatchString(n.IPName)
}

// merged returns r with all that is newer in other. Nobody overrules self about itself.
func (r records) merged(other records, self string) records {
	m := newRecords()
	m.Nodes, m.Shards = make(map[string]Node, len(r.Nodes)), make(map[string]Shard, len(r.Shards))
	m.PastEpoch = max(r.PastEpoch, other.PastEpoch)
	for _, from := range []records{r, other} {
		for id, life := range from.Forgotten {
			m.Forgotten[id] = max(m.Forgotten[id], life)
		}
		for id, life := range from.Retired {
			m.Retired[id] = max(m.Retired[id], life)
		}
		for id, n := range from.Nodes {
			if old, ok := m.Nodes[id]; !ok || id != self && n.replaces(old) {
				m.Nodes[id] = n
			}
		}
		for id, s := range from.Shards {
			if old, ok := m.Shards[id]; !ok || s.compare(old) > 0 {
				m.Shards[id] = s
			}
		}
	}
	maps.DeleteFunc(m.Nodes, func(id string, n Node) bool { return id != self && m.forgets(n) })
	held := make(map[string]bool, len(m.Shards))
	for _, n := range m.Nodes {
		held[n.Shard] = true
	}
	for id, s := range m.Shards {
		if held[id] {
			continue
		}
		for _, c := range s.Claims {
			m.PastEpoch = max(m.PastEpoch, c.Epoch)
		}
		delete(m.Shards, id)
	}
	return m
}

// covers reports whether merging other would change nothing. It takes time only for the records of other.
func (r records) covers(other records) bool {
	for id, n := range other.Nodes {
		if old, known := r.Nodes[id]; !known || n.replaces(old) {
			return false
		}
	}
	for id, s := range other.Shards {
		if old, known := r.Shards[id]; !known || s.compare(old) > 0 {
			return false
		}
	}
	return other.PastEpoch <= r.PastEpoch && coversLives(r.Forgotten, other.Forgotten) && coversLives(r.Retired, other.Retired)
}

func coversLives(own, other map[string]uint64) bool {
	for id, life := range other {
		if old, known := own[id]; !known || life > old {
			return false
		}
	}
	return true
}

func (r records) forgets(n Node) bool {
	life, ok := r.Forgotten[n.ID]
	return ok && n.Life <= life
}

// isRetired reports whether a node was last forgotten by Retire.
func (r records) isRetired(id string) bool {
	life, ok := r.Retired[id]
	return ok && life == r.Forgotten[id]
}

// bars reports whether a node is forgotten, and needs an operator to come back. theirs are its own records.
//
// A retired node does too if its shard has been given up since. It would bring back that shard's claims,
// and with them old data for any slot that has no new owner yet.
func (r records) bars(id string, theirs records) bool {
	n := theirs.Nodes[id]
	if !r.forgets(n) {
		return false
	}
	hasClaims := len(theirs.Shards[n.Shard].Claims) > 0
	return !r.isRetired(id) || hasClaims && !r.knowsMateOf(n)
}

// knowsMateOf reports whether r has another node of n's shard.
func (r records) knowsMateOf(n Node) bool {
	for id, other := range r.Nodes {
		if id != n.ID && other.Shard == n.Shard {
			return true
		}
	}
	return false
}

// lacksNodeOf reports whether other has a node that r neither knows nor has forgotten.
func (r records) lacksNodeOf(other records) bool {
	for id, n := range other.Nodes {
		if _, known := r.Nodes[id]; !known && !r.forgets(n) {
			return true
		}
	}
	return false
}

// changesOfRole returns the part of other that makes sense without the nodes that r lacks:
// known nodes that stay in their shards, and shards that they lead with the same slots.
func (r records) changesOfRole(other records) records {
	part := newRecords()
	for id, n := range other.Nodes {
		if old, known := r.Nodes[id]; known && old.Shard == n.Shard {
			part.Nodes[id] = n
		}
	}
	for id, s := range other.Shards {
		if r.Nodes[s.Master].Shard == id && slices.Equal(s.Claims, r.Shards[id].Claims) {
			part.Shards[id] = s
		}
	}
	return part
}

// formed reports whether the records are those of a cluster, rather than of blank nodes.
func (r records) formed() bool {
	for _, s := range r.Shards {
		if len(s.Claims) > 0 {
			return true
		}
	}
	for _, n := range r.Nodes {
		if n.Plan != nil {
			return true
		}
	}
	return false
}

// digest is equal on two nodes when they have the same records.
func (r records) digest() []byte {
	var sum uint64
	var text []byte
	add := func(id string, numbers ...uint64) {
		text = append(text[:0], id...)
		for _, n := range numbers {
			text = strconv.AppendUint(append(text, ' '), n, 10)
		}
		sum += xxhash.Sum64(text)
	}
	for id, n := range r.Nodes {
		add(id, n.Life, n.Boot, n.Revision)
	}
	for id, s := range r.Shards {
		add(id, s.Generation, s.Term, s.Revision)
	}
	for id, life := range r.Forgotten {
		add(id, life, 0, 0)
	}
	return binary.BigEndian.AppendUint64(nil, sum)
}
