package stream

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// refPolicy says how deleting and trimming treat the groups that still refer to an entry.
type refPolicy uint8

const (
	keepRefs   refPolicy = iota // the entry goes, and stays pending
	deleteRefs                  // it goes from every pending list too
	onlyAcked                   // it stays until every group has read and acknowledged it
)

// outcome is the reply for one id.
type outcome int64

const (
	notFound    outcome = -1
	deleted     outcome = 1
	stillNeeded outcome = 2
)

func parseRefPolicy(word []byte) (policy refPolicy, ok bool) {
	switch {
	case core.Is(word, "delref"):
		return deleteRefs, true
	case core.Is(word, "acked"):
		return onlyAcked, true
	}
	return keepRefs, core.Is(word, "keepref")
}

// parseDeletion reads a policy and "IDS count id...", in any order. It leaves the ids as text.
func parseDeletion(args [][]byte) (policy refPolicy, ids [][]byte, err error) {
	for chosen := false; len(args) > 0; {
		if named, ok := parseRefPolicy(args[0]); ok && !chosen {
			policy, chosen, args = named, true, args[1:]
			continue
		}
		if !core.Is(args[0], "ids") || len(args) < 2 {
			return 0, nil, protocol.ErrSyntax
		}
		n, ok := protocol.ParseInt(args[1])
		switch args = args[2:]; {
		case !ok || n < 1:
			return 0, nil, protocol.Error("ERR Number of IDs must be a positive integer")
		case n > int64(len(args)):
			return 0, nil, protocol.Error("ERR The `numids` parameter must match the number of arguments")
		}
		ids, args = args[:n], args[n:]
	}
	return policy, ids, nil // the arity leaves no way to do without IDS
}

// deletion is one run of XDELEX or XACKDEL. The first release knows neither, so
// replicas get each change as an XACK or an XDEL.
type deletion struct {
	tx     *core.Tx
	key    []byte
	it     *core.Item
	stream *stream
	policy refPolicy
}

func (d *deletion) acknowledge(g *group, at id) (wasPending bool) {
	p := g.pendingAt(at)
	if p == nil {
		return false
	}
	d.stream.acknowledge(g, p)
	d.it.Changed(core.StreamEvent, "")
	d.tx.Effect(d.it, []byte("xack"), d.key, []byte(g.name), at.appendText(nil))
	return true
}

func (d *deletion) remove(at id) outcome {
	if d.policy == onlyAcked && d.stream.groupThatNeeds(at) != nil {
		return stillNeeded
	}
	if d.policy == deleteRefs {
		for g := range d.stream.groups.Scan {
			d.acknowledge(g, at)
		}
	}
	return d.removeEntry(at)
}

func (d *deletion) removeEntry(at id) outcome {
	if !d.stream.remove(at) {
		return notFound
	}
	d.tx.Effect(d.it, []byte("xdel"), d.key, at.appendText(nil))
	return deleted
}

// each replies with the outcome of step for each id. Without a target none is found, even if it is malformed.
func (d *deletion) each(options [][]byte, hasTarget bool, step func(id) outcome) error {
	policy, texts, err := parseDeletion(options)
	if err != nil {
		return err
	}
	d.policy = policy
	d.tx.Out.Array(len(texts))
	if !hasTarget {
		for range texts {
			d.tx.Out.Int(int64(notFound))
		}
		return nil
	}
	ids, err := parseIDs(texts)
	if err != nil {
		return err
	}
	before := d.stream.length
	for _, at := range ids {
		d.tx.Out.Int(int64(step(at)))
	}
	if d.stream.length != before {
		d.it.Changed(core.StreamEvent, "xdel")
	}
	return nil
}

func xDelEx(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	d := deletion{tx: tx, key: args[1], it: it, stream: s}
	return d.each(args[2:], s != nil, d.remove)
}

func xAckDel(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	d, g := deletion{tx: tx, key: args[1], it: it, stream: s}, s.group(args[2])
	return d.each(args[3:], g != nil, func(at id) outcome {
		switch {
		case !d.acknowledge(g, at):
			return notFound
		case d.remove(at) == stillNeeded:
			return stillNeeded
		}
		return deleted // also if the entry had gone before
	})
}
