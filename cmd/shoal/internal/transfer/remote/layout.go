package remote

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/shoal-cache/shoal/slots"
)

// Layout says which master has which slots. A standalone server has them all. It never changes.
type Layout struct {
	Masters []Master // those with slots, by their first
	// Nodes are the addresses of all nodes.
	Nodes []string
	// Moving says that the node which was asked is handing a slot over, or taking one, by redis-cli's steps.
	Moving bool
	self   string              // the address of that node
	owners [slots.Count]uint16 // a place in Masters, plus 1
}

// Master is a node that serves slots.
type Master struct {
	Addr  string
	Slots slots.Set
}

// Owner returns the address of a slot's master, or "".
func (l *Layout) Owner(slot int) string {
	if n := l.owners[slot]; n > 0 {
		return l.Masters[n-1].Addr
	}
	return ""
}

// Whole reports whether every slot has a master.
func (l *Layout) Whole() bool { return !slices.Contains(l.owners[:], 0) }

// SameShards reports whether the slots are divided alike, whichever nodes serve them.
func (l *Layout) SameShards(other *Layout) bool { return l.owners == other.owners }

func standalone(addr string) *Layout {
	l := &Layout{Masters: []Master{{Addr: addr}}, Nodes: []string{addr}}
	l.Masters[0].Slots.Add(slots.Range{First: 0, Last: slots.Count - 1})
	for slot := range slots.Count {
		l.owners[slot] = 1
	}
	return l
}

// parseNodes reads the reply to CLUSTER NODES from the node at asked. With byName it
// prefers the host names that nodes announce, since those are what certificates name.
func parseNodes(text, asked string, byName bool) (*Layout, error) {
	const addrField, flagsField, slotsField = 1, 2, 8
	l := new(Layout)
	for line := range strings.Lines(text) {
		fields := strings.Fields(line)
		if len(fields) < slotsField {
			return nil, fmt.Errorf("%w: CLUSTER NODES has the line %q", ErrProtocol, line)
		}
		flags := strings.Split(fields[flagsField], ",")
		if slices.Contains(flags, "noaddr") || slices.Contains(flags, "handshake") {
			continue
		}
		m := Master{Addr: nodeAddr(fields[addrField], asked, byName)}
		if l.Nodes = append(l.Nodes, m.Addr); slices.Contains(flags, "myself") {
			l.self = m.Addr
		}
		for _, field := range fields[slotsField:] {
			if strings.HasPrefix(field, "[") {
				l.Moving = true
			} else if !addRange(&m.Slots, field) {
				return nil, fmt.Errorf("%w: CLUSTER NODES has the slots %q", ErrProtocol, field)
			}
		}
		if m.Slots.Len() > 0 {
			l.Masters = append(l.Masters, m)
		}
	}
	slices.SortFunc(l.Masters, func(a, b Master) int { return a.Slots.Ranges()[0].First - b.Slots.Ranges()[0].First })
	for i, m := range l.Masters {
		for _, r := range m.Slots.Ranges() {
			for slot := r.First; slot <= r.Last; slot++ {
				l.owners[slot] = uint16(i + 1)
			}
		}
	}
	return l, nil
}

// nodeAddr reads IP:PORT@BUS[,HOSTNAME]. A node that has met no other may not know its IP.
func nodeAddr(field, asked string, byName bool) string {
	addr, rest, _ := strings.Cut(field, "@")
	colon := strings.LastIndexByte(addr, ':')
	host, port := strings.Trim(addr[:max(colon, 0)], "[]"), addr[colon+1:]
	if names := strings.Split(rest, ","); byName && len(names) > 1 && names[1] != "" {
		host = names[1]
	}
	if host == "" {
		host, _, _ = net.SplitHostPort(asked)
	}
	return net.JoinHostPort(host, port)
}

func addRange(set *slots.Set, field string) bool {
	from, to, isRange := strings.Cut(field, "-")
	if !isRange {
		to = from
	}
	first, err1 := strconv.Atoi(from)
	last, err2 := strconv.Atoi(to)
	r := slots.Range{First: first, Last: last}
	if err1 != nil || err2 != nil || !r.Valid() {
		return false
	}
	set.Add(r)
	return true
}

// KeyIn returns the name of some key in a slot, for a command that needs one only to be routed.
func KeyIn(slot int) string { return routingKeys()[slot] }

var routingKeys = sync.OnceValue(func() *[slots.Count]string {
	var keys [slots.Count]string
	var name []byte
	for n, missing := int64(0), slots.Count; missing > 0; n++ {
		name = strconv.AppendInt(name[:0], n, 36)
		if slot := slots.Of(name); keys[slot] == "" {
			keys[slot] = string(name)
			missing--
		}
	}
	return &keys
})
