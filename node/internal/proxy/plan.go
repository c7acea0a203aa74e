package proxy

import (
	"slices"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// This file decides where a request goes, and how the replies to its parts become one.

const (
	remedies = "Give the keys one {hash tag}, or SELECT a database above 0, where any keys go together"

	errCrossSlot = protocol.ErrCrossSlot + ". Database 0 is spread over shards. " + remedies
	errPartly    = "TIMEOUT The command was applied on some shards only, or may have been. One said: "
)

// The tips of a command that treats each key separately.
const (
	tipSplit     = "request_policy:multi_shard"
	tipSum       = "response_policy:agg_sum"
	tipSucceeded = "response_policy:all_succeeded"
)

// place is where commands can run atomically.
type place struct{ database, slot int }

// plan has a refusal, parts or a slot. With none of them, the request is not simply for an owner.
type plan struct {
	refusal protocol.Error
	parts   []part
	slot    int
	onlyKey []byte // set if it uses no other
}

// part is the share of one slot in a command.
type part struct {
	slot      int
	args      [][]byte
	positions []int // of its keys among the command's
}

// onlyKey returns nil if the part has several.
func (p part) onlyKey() []byte {
	if len(p.positions) > 1 {
		return nil
	}
	return p.args[1]
}

func (s *Session) plan(r *request, database int) plan {
	cmd := r.cmd
	if !cmd.Keyed || !cmd.Stored {
		h := s.proxy.handlers[cmd]
		if h != nil && (h.scope != oneDatabase || database == 0) {
			return plan{slot: store.NoSlot}
		}
		if !cmd.UsesData {
			return plan{slot: store.NoSlot}
		}
	}
	return s.locate(r, database)
}

// locate plans a request by its keys.
func (s *Session) locate(r *request, database int) (p plan) {
	spec := r.cmd.Spec
	keys := spec.KeyIndexes(s.keys[:0], r.args)
	if cap(keys) <= maxIdleRequests {
		s.keys = keys
	}
	if len(keys) == 1 && spec.Flags&store.RunsScript == 0 && spec.KeyPattern == nil {
		p.onlyKey = r.args[keys[0]]
	}
	switch {
	case database > 0:
		p.slot = store.DatabaseSlot(database)
	case len(keys) == 0:
		p.slot = s.anySlot()
	case inOneSlot(r.args, keys):
		p.slot = slots.Of(r.args[keys[0]])
	case !slices.Contains(spec.Tips, tipSplit):
		p.refusal = errCrossSlot
	case (len(r.args)-1)%spec.Keys.Step != 0:
		p.refusal = protocol.WrongArity(spec.Name)
	default:
		p.parts = split(r.args, spec.Keys.Step)
	}
	return p
}

// anySlot is for a request that any master can answer. It spreads clients over the shards.
func (s *Session) anySlot() int { return slots.Of(forward.Number(s.caller.ID)) }

func inOneSlot(args [][]byte, keys []int) bool {
	if len(keys) == 1 {
		return true
	}
	slot := slots.Of(args[keys[0]])
	return !slices.ContainsFunc(keys[1:], func(i int) bool { return slots.Of(args[i]) != slot })
}

// split divides a command whose arguments are runs of step, each of which begins with a key.
func split(args [][]byte, step int) (parts []part) {
	indexOf := map[int]int{}
	position := 0
	for run := range slices.Chunk(args[1:], step) {
		slot := slots.Of(run[0])
		i, known := indexOf[slot]
		if !known {
			i = len(parts)
			indexOf[slot], parts = i, append(parts, part{slot: slot, args: args[:1:1]})
		}
		parts[i].args = append(parts[i].args, run...)
		parts[i].positions = append(parts[i].positions, position)
		position++
	}
	return parts
}

// merge returns the reply to a command, given those to its parts.
func merge(cmd *command.Command, parts []part, replies [][]byte) []byte {
	if failure := failureOf(replies, cmd.MayWrite); failure != nil {
		return failure
	}
	var out protocol.Writer
	switch {
	case slices.Contains(cmd.Spec.Tips, tipSucceeded):
		return replies[0]
	case slices.Contains(cmd.Spec.Tips, tipSum):
		out.Int(sum(replies))
		return out.Buf
	}
	count := 0
	for _, p := range parts {
		count += len(p.positions)
	}
	values := make([][]byte, count)
	for i, p := range parts {
		for j, value := range forward.Elements(replies[i]) {
			values[p.positions[j]] = value
		}
	}
	return arrayOf(values)
}

func sum(replies [][]byte) (total int64) {
	for _, reply := range replies {
		total += forward.Int(reply)
	}
	return total
}

func arrayOf(values [][]byte) []byte {
	var out protocol.Writer
	out.Array(len(values))
	for _, value := range values {
		out.Buf = protocol.Append(out.Buf, value)
	}
	return out.Buf
}

// failureOf returns the reply to a command that several nodes ran, if any answered with an error, or else nil.
// A client takes most errors for "not applied", so a write that failed only in part must say TIMEOUT.
func failureOf(replies [][]byte, writes bool) []byte {
	first := slices.IndexFunc(replies, forward.IsError)
	if first < 0 {
		return nil
	}
	mayBeApplied := func(reply []byte) bool { return !forward.IsError(reply) || hasCode(forward.Line(reply), "TIMEOUT") }
	if writes && len(replies) > 1 && slices.ContainsFunc(replies, mayBeApplied) {
		return errorReply(protocol.Error(errPartly + string(forward.Line(replies[first]))))
	}
	return replies[first]
}

// hasCode reports whether an error's text begins with the word code.
func hasCode[Text string | []byte](text Text, code string) bool {
	return len(text) > len(code) && string(text[:len(code)]) == code && text[len(code)] == ' '
}
