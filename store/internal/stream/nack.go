package stream

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// nacking holds the arguments of XNACK.
type nacking struct {
	// recount gives the number of deliveries that an entry is left with.
	recount func(deliveries int64) int64
	force   bool
	ids     []id
}

func (n *nacking) parseMode(word []byte) error {
	switch {
	case core.Is(word, "silent"):
		n.recount = func(deliveries int64) int64 { return max(deliveries-1, 0) }
	case core.Is(word, "fail"):
		n.recount = func(deliveries int64) int64 { return deliveries }
	case core.Is(word, "fatal"):
		n.recount = func(int64) int64 { return math.MaxInt64 }
	default:
		return protocol.Error("ERR mode must be SILENT, FAIL, or FATAL")
	}
	return nil
}

func (n *nacking) parseOptions(args [][]byte) (err error) {
	var idTexts [][]byte
	for len(args) > 0 {
		switch word, valued := args[0], len(args) > 1; {
		case core.Is(word, "force"):
			n.force, args = true, args[1:]
		case valued && core.Is(word, "retrycount"):
			count, err := core.Int(args[1])
			if err != nil {
				return err
			}
			if count < 0 {
				return protocol.Error("ERR Invalid RETRYCOUNT value, must be >= 0")
			}
			n.recount, args = func(int64) int64 { return count }, args[2:]
		case valued && core.Is(word, "ids"):
			count, ok := protocol.ParseInt(args[1])
			switch args = args[2:]; {
			case !ok || count < 1 || count > math.MaxInt32:
				return protocol.Error("ERR numids must be a positive integer")
			case count > int64(len(args)):
				return protocol.Error("ERR number of IDs doesn't match numids")
			}
			idTexts, args = args[:count], args[count:]
		default:
			return core.Errorf("Unrecognized XNACK option '%s'", shown(word))
		}
	}
	if idTexts == nil {
		return protocol.Error("ERR syntax error, expected IDS keyword")
	}
	n.ids, err = parseIDs(idTexts)
	return err
}

// giveBack reports whether the entry was pending, or could be forced to be.
func (n *nacking) giveBack(s *stream, g *group, at id) bool {
	var deliveries int64
	if p := g.pendingAt(at); p != nil {
		deliveries = p.deliveries
	} else if !n.force {
		return false
	} else if _, b := s.find(at); b == nil {
		return false
	}
	s.nack(g, at, n.recount(deliveries), increment(g.lastTurn))
	return true
}

func xNack(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	g := s.group(args[2])
	if g == nil {
		return noKeyOrGroup(args[1], args[2])
	}
	var n nacking
	if err := n.parseMode(args[3]); err != nil {
		return err
	}
	if err := n.parseOptions(args[4:]); err != nil {
		return err
	}
	if err := tx.Require(core.Streams2); err != nil {
		return err
	}
	var count int64
	for _, at := range n.ids {
		if n.giveBack(s, g, at) {
			it.Changed(core.StreamEvent, "")
			count++
		}
	}
	tx.Out.Int(count)
	return nil
}
