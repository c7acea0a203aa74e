package tracking

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
)

// The limits on one client's prefixes.
const (
	maxPrefixes  = 1024
	maxPrefixLen = 1024
)

// prefixes finds the clients whose prefixes match a key, with one look-up for each
// length in use.
type prefixes struct {
	clients map[string]map[*Client]struct{}
	lengths map[int]int // how many prefixes have each
}

func (p *prefixes) add(c *Client) {
	if p.clients == nil {
		p.clients, p.lengths = map[string]map[*Client]struct{}{}, map[int]int{}
	}
	for _, prefix := range c.Prefixes {
		if p.clients[prefix] == nil {
			p.clients[prefix] = map[*Client]struct{}{}
			p.lengths[len(prefix)]++
		}
		p.clients[prefix][c] = struct{}{}
	}
}

func (p *prefixes) remove(c *Client) {
	if c == nil {
		return
	}
	for _, prefix := range c.Prefixes {
		if delete(p.clients[prefix], c); len(p.clients[prefix]) > 0 {
			continue
		}
		delete(p.clients, prefix)
		if p.lengths[len(prefix)]--; p.lengths[len(prefix)] == 0 {
			delete(p.lengths, len(prefix))
		}
	}
}

// each visits the prefixes in use with which a key begins.
func (p *prefixes) each(key []byte, visit func(prefix []byte)) {
	for length := range p.lengths {
		if length <= len(key) && p.clients[string(key[:length])] != nil {
			visit(key[:length])
		}
	}
}

// AddPrefixes returns a client's prefixes, sorted, after it has asked for more.
// Asking for none means every key.
func AddPrefixes(have, more []string) ([]string, error) {
	if len(more) == 0 {
		return []string{""}, nil
	}
	if len(have)+len(more) > maxPrefixes || slices.ContainsFunc(more, func(p string) bool { return len(p) > maxPrefixLen }) {
		return nil, fmt.Errorf("a client may track %d prefixes of up to %d bytes", maxPrefixes, maxPrefixLen)
	}
	for i, prefix := range more {
		overlaps := func(other string) bool { return strings.HasPrefix(prefix, other) || strings.HasPrefix(other, prefix) }
		if at := slices.IndexFunc(have, overlaps); at >= 0 {
			return nil, overlap(prefix, "an existing", have[at])
		}
		if at := slices.IndexFunc(more[i+1:], overlaps); at >= 0 {
			return nil, overlap(prefix, "another provided", more[i+1+at])
		}
	}
	return slices.Sorted(slices.Values(slices.Concat(have, more))), nil
}

func overlap(prefix, which, other string) error {
	return protocol.Error(fmt.Sprintf("ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap.", prefix, which, other))
}
