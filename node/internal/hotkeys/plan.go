package hotkeys

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

// Plan is what HOTKEYS START asks for.
type Plan struct {
	cpu, net bool
	count    int
	duration time.Duration // 0 for until stopped
	ratio    int64
	chosen   bool // slots were named
	slots    slots.Set
}

// ParsePlan reads the arguments after HOTKEYS START, on a node that serves the given slots.
func ParsePlan(args [][]byte, served slots.Set) (Plan, error) {
	const maxCount, maxSeconds = 64, 1_000_000
	p := Plan{count: 10, ratio: 1, slots: served}
	args, err := p.parseMetrics(args)
	for err == nil && len(args) > 0 {
		if len(args) < 2 {
			return p, protocol.ErrSyntax
		}
		var n int64
		option, value := strings.ToLower(string(args[0])), args[1]
		switch args = args[2:]; option {
		case "count":
			n, err = positive(value, maxCount, "COUNT must be between 1 and 64")
			p.count = int(n)
		case "duration":
			n, err = positive(value, maxSeconds, "DURATION must be between 1 and 1000000")
			p.duration = time.Duration(n) * time.Second
		case "sample":
			p.ratio, err = positive(value, math.MaxInt32, "SAMPLE ratio must be positive")
		case "slots":
			args, err = p.parseSlots(value, args)
		default:
			err = protocol.ErrSyntax
		}
	}
	return p, err
}

func positive(arg []byte, most int64, complaint string) (int64, error) {
	if n, ok := protocol.ParseInt(arg); ok && 1 <= n && n <= most {
		return n, nil
	}
	return 0, protocol.Error("ERR " + complaint)
}

func (p *Plan) parseMetrics(args [][]byte) (rest [][]byte, err error) {
	if len(args) < 2 || !bytes.EqualFold(args[0], []byte("metrics")) {
		return nil, protocol.Error("ERR METRICS parameter is required")
	}
	n, err := positive(args[1], 2, "METRICS count must be > 0 and <= 2")
	if err != nil {
		return nil, err
	}
	if args = args[2:]; int(n) > len(args) {
		return nil, protocol.Error("ERR METRICS count does not match number of metric types provided")
	}
	for _, arg := range args[:n] {
		name := strings.ToUpper(string(arg))
		switch on := map[string]*bool{"CPU": &p.cpu, "NET": &p.net}[name]; {
		case on == nil:
			return nil, protocol.Error("ERR METRICS no valid metrics passed. Supported: CPU|NET")
		case *on:
			return nil, protocol.Error("ERR METRICS " + name + " defined more than once!")
		default:
			*on = true
		}
	}
	return args[n:], nil
}

func (p *Plan) parseSlots(count []byte, args [][]byte) (rest [][]byte, err error) {
	n, err := positive(count, slots.Count, "SLOTS count must be between 1 and 16384")
	switch {
	case p.chosen:
		return nil, protocol.Error("ERR SLOTS parameter already specified")
	case err != nil:
		return nil, err
	case int(n) > len(args):
		return nil, protocol.Error("ERR not enough slot numbers provided")
	}
	var chosen slots.Set
	for _, arg := range args[:n] {
		number, ok := protocol.ParseInt(arg)
		switch slot := int(number); {
		case !ok || number < 0 || number >= slots.Count:
			return nil, protocol.Error("ERR Invalid or out of range slot")
		case !p.slots.Has(slot):
			return nil, fmt.Errorf("slot %d not handled by this node", slot)
		case chosen.Has(slot):
			return nil, protocol.Error("ERR duplicate slot number")
		default:
			chosen.Add(slots.Range{First: slot, Last: slot})
		}
	}
	p.chosen, p.slots = true, chosen
	return args[n:], nil
}
