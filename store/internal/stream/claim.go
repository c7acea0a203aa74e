package stream

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// claim is one XCLAIM or XAUTOCLAIM at work.
type claim struct {
	source
	by            *consumer
	minIdle       int64
	time          int64 // of the delivery
	deliveries    int64 // what to set the count to, unless negative
	force, justID bool
	lastID        id

	taken int
	gone  []id // pending entries that were no longer in the stream
}

// try gives one entry to the consumer and writes it, if it may be claimed.
func (c *claim) try(tx *core.Tx, at id) {
	p := c.group.pendingAt(at)
	e, b := c.stream.find(at)
	switch {
	case b == nil && p != nil:
		c.stream.acknowledge(c.group, p)
		c.it.Changed(core.StreamEvent, "")
		c.gone = append(c.gone, at)
		return
	case b == nil, p == nil && !c.force, p != nil && !p.hasIdled(c.minIdle, tx.Now()):
		return
	}
	p = c.stream.assign(c.group, c.by, at)
	deliveries := p.deliveries
	if c.deliveries >= 0 {
		deliveries = c.deliveries
	} else if !c.justID {
		deliveries = increment(deliveries)
	}
	c.stream.setDelivery(c.group, p, c.time, deliveries)
	c.by.active = tx.Now()
	if c.justID {
		at.reply(tx.Out)
	} else {
		e.reply(tx.Out)
	}
	c.it.Changed(core.StreamEvent, "")
	c.taken++
}

func claimNumber(text []byte, what string) (int64, error) {
	n, ok := protocol.ParseInt(text)
	if !ok {
		return 0, core.Errorf("Invalid %s", what)
	}
	return n, nil
}

func (c *claim) parseOptions(args [][]byte, now int64) (err error) {
	for ; len(args) > 0 && err == nil; args = args[1:] {
		switch word, valued := args[0], len(args) > 1; {
		case core.Is(word, "force"):
			c.force = true
			continue
		case core.Is(word, "justid"):
			c.justID = true
			continue
		case valued && core.Is(word, "idle"):
			c.time, err = claimNumber(args[1], "IDLE option argument for XCLAIM")
			c.time = now - c.time
		case valued && core.Is(word, "time"):
			c.time, err = claimNumber(args[1], "TIME option argument for XCLAIM")
		case valued && core.Is(word, "retrycount"):
			c.deliveries, err = claimNumber(args[1], "RETRYCOUNT option argument for XCLAIM")
		case valued && core.Is(word, "lastid"):
			c.lastID, err = parseID(args[1])
		default:
			return core.Errorf("Unrecognized XCLAIM option '%s'", shown(word))
		}
		args = args[1:]
	}
	if c.time < 0 || c.time > now {
		c.time = now
	}
	return err
}

func xClaim(tx *core.Tx, args [][]byte) (err error) {
	c := claim{time: tx.Now(), deliveries: unknown}
	if c.source, err = openGroup(tx, args); err != nil {
		return err
	}
	if c.minIdle, err = claimNumber(args[4], "min-idle-time argument for XCLAIM"); err != nil {
		return err
	}
	var ids []id
	for _, text := range args[5:] {
		at, err := parseID(text)
		if err != nil {
			break
		}
		ids = append(ids, at)
	}
	if err := c.parseOptions(args[5+len(ids):], tx.Now()); err != nil {
		return err
	}
	if c.group.last.less(c.lastID) {
		c.group.last = c.lastID
		c.it.Changed(core.StreamEvent, "")
	}
	c.by, _ = c.meet(args[3], tx.Now())
	list(tx.Out, func() int {
		for _, at := range ids {
			c.try(tx, at)
		}
		return c.taken
	})
	return nil
}

// triesPerClaim bounds the pending entries that XAUTOCLAIM looks at, for each that it may claim.
const triesPerClaim = 10

func (c *claim) parseAuto(args [][]byte) (start id, count int, err error) {
	const maxCount = math.MaxInt64 / 16
	if c.minIdle, err = claimNumber(args[0], "min-idle-time argument for XAUTOCLAIM"); err != nil {
		return start, 0, err
	}
	start, err = parseStart(args[1])
	count = 100
	for i := 2; i < len(args) && err == nil; i++ {
		switch {
		case i+1 < len(args) && core.Is(args[i], "count"):
			i++
			n, ok := protocol.ParseInt(args[i])
			if count = int(n); !ok || n < 1 || n > maxCount {
				err = protocol.Error("ERR COUNT must be > 0")
			}
		case core.Is(args[i], "justid"):
			c.justID = true
		default:
			err = protocol.ErrSyntax
		}
	}
	return start, count, err
}

func xAutoClaim(tx *core.Tx, args [][]byte) error {
	c := claim{time: tx.Now(), deliveries: unknown}
	start, count, err := c.parseAuto(args[4:])
	if err != nil {
		return err
	}
	if c.source, err = openGroup(tx, args); err != nil {
		return err
	}
	c.by, _ = c.meet(args[3], tx.Now())
	out, mark := tx.Out, len(tx.Out.Buf)
	at := c.group.pendingFrom(start)
	for tries := count * triesPerClaim; tries > 0 && c.taken+len(c.gone) < count && !at.isZero(); tries-- {
		if c.try(tx, at); at == maxID {
			at = id{}
		} else {
			at = c.group.pendingFrom(at.next())
		}
	}
	arg.Enclose(out, mark, func() {
		out.Array(3)
		at.reply(out)
		out.Array(c.taken)
	})
	out.Array(len(c.gone))
	for _, at := range c.gone {
		at.reply(out)
	}
	return nil
}
