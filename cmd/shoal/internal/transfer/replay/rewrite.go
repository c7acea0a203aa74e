package replay

import (
	"bytes"
	"slices"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/protocol"
)

// This file rewrites the commands that mean something else on a replica's link than they do from a client.

func is(arg []byte, word string) bool { return bytes.EqualFold(arg, []byte(word)) }

func command(name string, args ...[]byte) [][]byte { return append([][]byte{[]byte(name)}, args...) }

// The units of a time to live, in milliseconds.
const second, millisecond = 1000, 1

func deadline(now int64, ttl []byte, unit int64) []byte {
	n, _ := protocol.ParseInt(ttl)
	return remote.Number(now + n*unit)
}

// rewrite returns a command that has the same effect whenever a client sends it. now is when the source ran it.
// The command has a number of arguments that suits its name.
func rewrite(name string, args [][]byte, now int64) [][]byte {
	// Before Redis 7, a master passes on times to live as it got them.
	switch name {
	case "expire":
		return append(command("PEXPIREAT", args[1], deadline(now, args[2], second)), args[3:]...)
	case "pexpire":
		return append(command("PEXPIREAT", args[1], deadline(now, args[2], millisecond)), args[3:]...)
	case "setex":
		return command("SET", args[1], args[3], []byte("PXAT"), deadline(now, args[2], second))
	case "psetex":
		return command("SET", args[1], args[3], []byte("PXAT"), deadline(now, args[2], millisecond))
	case "set":
		if len(args) > 3 {
			return slices.Concat(args[:3], expiryAmong(args[3:], now))
		}
	case "msetex":
		pairs, _ := protocol.ParseInt(args[1])
		end := 2 + 2*int(min(max(pairs, 0), int64(len(args)-2)/2))
		return slices.Concat(args[:end], expiryAmong(args[end:], now))
	case "restore", "restore-asking":
		absolute := slices.ContainsFunc(args[4:], func(arg []byte) bool { return is(arg, "absttl") })
		if !absolute && !is(args[2], "0") {
			return slices.Concat(command("RESTORE", args[1], deadline(now, args[2], millisecond)), args[3:], command("ABSTTL"))
		}
	case "hpexpireat":
		return withFieldDeadline(args, 2)
	case "hsetex", "hgetex":
		for i := 2; i+1 < len(args) && !is(args[i], "fields"); i++ {
			if is(args[i], "pxat") {
				return withFieldDeadline(args, i+1)
			}
		}
	case "xtrim":
		return append(command("XTRIM", args[1]), parseStreamWrite(args).trim...)
	}
	return args
}

// withFieldDeadline brings the deadline at an index within Shoal's range. Valkey allows later ones.
func withFieldDeadline(args [][]byte, at int) [][]byte {
	if deadline, _ := protocol.ParseInt(args[at]); deadline > protocol.MaxFieldDeadline {
		args = slices.Clone(args)
		args[at] = remote.Number(protocol.MaxFieldDeadline)
	}
	return args
}

// expiryAmong returns the one option of a SET that still matters. The conditions have held, and
// a master may leave the client's time to live beside the deadline that it has made of it.
func expiryAmong(options [][]byte, now int64) (expiry [][]byte) {
	for i := 0; i < len(options); i++ {
		switch word := options[i]; {
		case is(word, "keepttl"):
			expiry = options[i : i+1]
			continue
		case is(word, "nx"), is(word, "xx"), is(word, "get"), i+1 == len(options):
			continue
		case is(word, "ex"):
			expiry = command("PXAT", deadline(now, options[i+1], second))
		case is(word, "px"):
			expiry = command("PXAT", deadline(now, options[i+1], millisecond))
		case is(word, "exat"), is(word, "pxat"):
			expiry = options[i : i+2]
		}
		i++ // each of the rest has a value
	}
	return expiry
}

// streamWrite is an XADD or an XTRIM, as a master passes it on.
type streamWrite struct {
	// trim lacks the LIMIT. A master makes the trim exact, and leaves that for its replicas to ignore.
	trim    [][]byte
	receipt [][]byte // the producer and the name that follow IDMP
	entry   [][]byte // the id and the fields
}

func parseStreamWrite(args [][]byte) (w streamWrite) {
	for rest := args[2:]; len(rest) > 0; {
		take := func(n int) [][]byte {
			taken := rest[:min(n, len(rest))]
			rest = rest[len(taken):]
			return taken
		}
		switch word := rest[0]; {
		case is(word, "maxlen"), is(word, "minid"):
			if w.trim = append(w.trim, take(2)...); is(w.trim[len(w.trim)-1], "=") || is(w.trim[len(w.trim)-1], "~") {
				w.trim = append(w.trim, take(1)...)
			}
		case is(word, "keepref"), is(word, "delref"), is(word, "acked"):
			w.trim = append(w.trim, take(1)...)
		case is(word, "idmp"):
			w.receipt = take(3)[1:]
		case is(word, "limit"), is(word, "idmpauto"):
			take(2)
		case is(word, "nomkstream"):
			take(1)
		default:
			w.entry = take(len(rest))
		}
	}
	return w
}

// rewriteXAdd is rewrite for a command that may become several. A client cannot give both an id and IDMP.
func rewriteXAdd(args [][]byte) [][][]byte {
	w, add := parseStreamWrite(args), command("XADD", args[1])
	switch {
	case len(w.entry) == 0:
		return [][][]byte{args}
	case is(w.entry[0], "*"): // it has added nothing, since it repeats an idempotent one
		return nil
	case w.receipt == nil:
		return [][][]byte{slices.Concat(add, w.trim, w.entry)}
	}
	commands := [][][]byte{slices.Concat(add, w.entry), slices.Concat(command("XIDMPRECORD", args[1]), w.receipt, w.entry[:1])}
	if len(w.trim) > 1 { // it comes last, since a receipt needs its entry
		commands = append(commands, append(command("XTRIM", args[1]), w.trim...))
	}
	return commands
}
