package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// SlotCount is the number of slots in a cluster.
const SlotCount = 16384

// Slot returns the slot of a key.
func Slot(key string) int {
	if _, rest, ok := strings.Cut(key, "{"); ok {
		if tag, _, ok := strings.Cut(rest, "}"); ok && tag != "" {
			key = tag
		}
	}
	var crc uint16
	for i := range len(key) {
		crc ^= uint16(key[i]) << 8
		for range 8 {
			crc = crc<<1 ^ (crc>>15)*0x1021
		}
	}
	return int(crc) % SlotCount
}

// Member is one line of CLUSTER NODES.
type Member struct {
	ID, Addr string
	Flags    []string
	MasterID string   // "-" for a master
	Slots    [][2]int // first and last of each range
}

// Is reports whether the line has a flag, such as "master".
func (m Member) Is(flag string) bool { return slices.Contains(m.Flags, flag) }

// Owns reports whether the line lists a slot.
func (m Member) Owns(slot int) bool {
	return slices.ContainsFunc(m.Slots, func(r [2]int) bool { return r[0] <= slot && slot <= r[1] })
}

// Topology is one node's CLUSTER NODES, sorted by id.
type Topology []Member

// Find returns the first member that matches, or the zero Member.
func (t Topology) Find(match func(Member) bool) Member {
	if i := slices.IndexFunc(t, match); i >= 0 {
		return t[i]
	}
	return Member{}
}

// Myself returns the line of the node that was asked.
func (t Topology) Myself() Member {
	return t.Find(func(m Member) bool { return m.Is("myself") })
}

// String gives ids, addresses, roles and slots: what all nodes should agree on.
func (t Topology) String() string {
	var text strings.Builder
	for _, m := range t {
		fmt.Fprintln(&text, m.ID, m.Addr, m.MasterID, m.Slots)
	}
	return text.String()
}

// Topology asks the node for CLUSTER NODES.
func (n *Node) Topology() (Topology, error) {
	reply, err := n.Try("CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	var topology Topology
	for line := range strings.Lines(reply.Str) {
		member, err := parseMember(line)
		if err != nil {
			return nil, fmt.Errorf("CLUSTER NODES line %q: %w", line, err)
		}
		topology = append(topology, member)
	}
	slices.SortFunc(topology, func(a, b Member) int { return strings.Compare(a.ID, b.ID) })
	return topology, nil
}

func parseMember(line string) (Member, error) {
	const fixedFields = 8
	fields := strings.Fields(line)
	if len(fields) < fixedFields {
		return Member{}, fmt.Errorf("%d fields", len(fields))
	}
	m := Member{ID: fields[0], Flags: strings.Split(fields[2], ","), MasterID: fields[3]}
	m.Addr, _, _ = strings.Cut(fields[1], "@")
	for _, field := range fields[fixedFields:] {
		if strings.HasPrefix(field, "[") {
			continue // a slot on the move
		}
		bounds := strings.Split(field, "-")
		first, err := strconv.Atoi(bounds[0])
		if err != nil {
			return m, err
		}
		last, err := strconv.Atoi(bounds[len(bounds)-1])
		if err != nil {
			return m, err
		}
		m.Slots = append(m.Slots, [2]int{first, last})
	}
	return m, nil
}
