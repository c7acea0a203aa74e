package replay

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// This file gives a command over several lanes its full effect. A master passes on only a command that has changed
// something, so its conditions held. Most commands fall apart into one for each key. For the rest, the keys are fetched
// from the target into a scratch keyspace, the command runs there, and the keys that it writes are sent back whole.

// key is a name in a database.
type key struct {
	database int
	name     string
}

func (k key) lane() lanes.Lane { return lanes.Of(k.database, []byte(k.name)) }

// otherDatabase returns the database that a MOVE or a COPY names.
func otherDatabase(name string, args [][]byte) (database int, names bool) {
	var index []byte
	switch name {
	case "move":
		index = args[2]
	case "copy":
		for i := 3; i+1 < len(args); i++ {
			if is(args[i], "db") {
				index = args[i+1]
			}
		}
	}
	n, names := protocol.ParseInt(index)
	return int(n), names
}

func (r *Replayer) split(cmd *store.Command, args [][]byte) error {
	switch cmd.Name {
	case "del", "unlink":
		for _, name := range args[1:] {
			r.emit(r.database, "DEL", name)
		}
	case "mset", "msetnx":
		r.setEach(args[1:], nil)
	case "msetex":
		end := 2 + 2*len(r.indexes)
		r.setEach(args[2:end], args[end:])
	case "smove":
		r.emit(r.database, "SREM", args[1], args[3])
		r.emit(r.database, "SADD", args[2], args[3])
	case "rpoplpush":
		return r.moveElement(args[1], args[2], false, true)
	case "lmove":
		return r.moveElement(args[1], args[2], is(args[3], "left"), is(args[4], "left"))
	default:
		return r.runAside(cmd, args)
	}
	return nil
}

func (r *Replayer) setEach(pairs, options [][]byte) {
	for pair := range slices.Chunk(pairs, 2) {
		r.emit(r.database, "SET", slices.Concat(pair, options)...)
	}
}

// moveElement reads only the end of the list, since a queue may be long.
func (r *Replayer) moveElement(from, to []byte, fromLeft, toLeft bool) error {
	pop, push := "RPOP", "RPUSH"
	if fromLeft {
		pop = "LPOP"
	}
	if toLeft {
		push = "LPUSH"
	}
	source := key{r.database, string(from)}
	element, toRead := r.ends.outermost(source, fromLeft)
	if toRead > 0 {
		elements, err := r.readEnd(from, fromLeft, toRead)
		if err != nil {
			return err
		}
		if len(elements) == 0 {
			return r.target.Failed(1, fmt.Errorf("lmove of %.200q: the target has no such list", from))
		}
		element = elements[0]
		r.ends.learn(source, fromLeft, toRead, elements)
	}
	r.emit(r.database, pop, from)
	r.emit(r.database, push, to, element)
	return nil
}

// readEnd returns up to count elements of a list, the outermost first.
func (r *Replayer) readEnd(list []byte, left bool, count int) (elements [][]byte, err error) {
	first, last := 0, count-1
	if !left {
		first, last = -count, -1
	}
	reply, err := r.read(command("LRANGE", list, remote.Number(first), remote.Number(last)))
	for _, element := range reply.Elems {
		elements = append(elements, element.Text)
	}
	if !left {
		slices.Reverse(elements)
	}
	return elements, err
}

// read answers a read of one key, as it is after the unit's writes so far.
func (r *Replayer) read(args [][]byte) (remote.Reply, error) {
	k := key{r.database, string(args[1])}
	if _, writes, flushed := r.historyOf([]key{k}); len(writes) == 0 && len(flushed) == 0 && r.target.Imported(k.database, args[1]) {
		replies, err := r.target.Read(k.lane(), args)
		if err != nil {
			return remote.Reply{}, err
		}
		return replies[0], nil
	}
	loaded, err := r.load([]key{k})
	defer r.unload(loaded)
	if err != nil {
		return remote.Reply{}, err
	}
	reply, _ := r.scratch.Do(r.database, args...) // an error is in the reply
	return reply, nil
}

// historyOf returns the unit's writes on which some keys depend, with all keys that those use, and the lanes that it has emptied.
func (r *Replayer) historyOf(keys []key) (needed map[key]bool, writes []lanes.Write, flushed map[lanes.Lane]bool) {
	needed, flushed = map[key]bool{}, map[lanes.Lane]bool{}
	concerned := map[lanes.Lane]bool{}
	for _, k := range keys {
		needed[k], concerned[k.lane()] = true, true
	}
	for _, w := range slices.Backward(r.unit) {
		if !concerned[w.Lane] {
			continue
		}
		names, database := scratch.Keys(w.Args), w.Lane.Database()
		if len(names) == 0 {
			flushed[w.Lane] = true // and no earlier write of the lane is left in the unit
		}
		if slices.ContainsFunc(names, func(name []byte) bool { return needed[key{database, string(name)}] }) {
			writes = append(writes, w)
			for _, name := range names {
				needed[key{database, string(name)}] = true
			}
		}
	}
	slices.Reverse(writes)
	return needed, writes, flushed
}

// load brings keys into the scratch keyspace, as they are after the unit's writes so far. The target has none of
// those yet, since a transaction must reach it whole. It returns all keys that it may have made, also after an error.
func (r *Replayer) load(keys []key) (loaded []key, err error) {
	if r.scratch == nil {
		r.scratch = scratch.New(r.opts.At)
	}
	needed, writes, flushed := r.historyOf(keys)
	loaded = slices.Collect(maps.Keys(needed))
	for _, k := range loaded {
		name := []byte(k.name)
		if flushed[k.lane()] || !r.target.Imported(k.database, name) {
			continue
		}
		replies, err := r.target.Read(k.lane(), command("DUMP", name), command("PEXPIRETIME", name))
		if err == nil && replies[0].Text != nil {
			_, err = r.scratch.Do(k.database, restore(name, replies[0], replies[1])...)
		}
		if err != nil {
			return loaded, err
		}
		if err := cmp.Or(replies[0].Err, replies[1].Err); err != nil {
			return loaded, fmt.Errorf("cannot read %.200q from the target: %w", name, err)
		}
	}
	for _, w := range writes {
		_, _ = r.scratch.Do(w.Lane.Database(), w.Args...) // if it fails here it will on the target, which reports it
	}
	return loaded, nil
}

func (r *Replayer) unload(keys []key) {
	for _, k := range keys {
		_, _ = r.scratch.Do(k.database, command("DEL", []byte(k.name))...) // it cannot fail
	}
}

// restore returns the command that makes a key as DUMP and PEXPIRETIME have described it.
func restore(name []byte, dump, deadline remote.Reply) [][]byte {
	if dump.Text == nil {
		return command("DEL", name)
	}
	return command("RESTORE", name, remote.Number(max(deadline.Int, 0)), dump.Text, []byte("REPLACE"), []byte("ABSTTL"))
}

// runAside runs a command in the scratch keyspace.
func (r *Replayer) runAside(cmd *store.Command, args [][]byte) error {
	read, written := r.keysOf(cmd, args)
	if cmd.KeyPattern != nil {
		reached, err := r.keysOfPatterns(args)
		if err != nil {
			return err
		}
		read = append(read, reached...)
	}
	loaded, err := r.load(read)
	defer r.unload(slices.Concat(loaded, written))
	if err != nil {
		return err
	}
	if _, err := r.scratch.Do(r.database, args...); err != nil {
		for _, k := range written { // what they hold is out of date
			r.emit(k.database, "DEL", []byte(k.name))
		}
		return r.target.Failed(1, fmt.Errorf("%s of %.200q: %w", cmd.Name, args[r.indexes[0]], err))
	}
	for _, k := range written {
		name := []byte(k.name)
		dump, err := r.scratch.Do(k.database, command("DUMP", name)...)
		if err != nil {
			return err
		}
		deadline, _ := r.scratch.Do(k.database, command("PEXPIRETIME", name)...) // it cannot fail
		r.add(k.lane(), restore(name, dump, deadline))
	}
	return nil
}

// keysOf returns the keys whose values a command needs, and those that it may change.
func (r *Replayer) keysOf(cmd *store.Command, args [][]byte) (read, written []key) {
	if database, names := otherDatabase(cmd.Name, args); names {
		from := key{r.database, string(args[1])}
		if cmd.Name == "move" {
			return []key{from}, []key{from, {database, from.name}}
		}
		return []key{from}, []key{{database, string(args[2])}}
	}
	for n, i := range r.indexes {
		k, use := key{r.database, string(args[i])}, cmd.KeyFlags(args, n)
		if use&store.KeyOW == 0 {
			read = append(read, k)
		}
		if use&store.KeyRO == 0 {
			written = append(written, k)
		}
	}
	return read, written
}

// keysOfPatterns returns the keys that the BY and GET of a SORT look up.
func (r *Replayer) keysOfPatterns(args [][]byte) (keys []key, err error) {
	elements, err := r.read(command("SORT_RO", args[1], []byte("ALPHA")))
	for i := 2; i+1 < len(args); i++ {
		before, after, starred := bytes.Cut(args[i+1], []byte("*"))
		if !starred || !is(args[i], "by") && !is(args[i], "get") {
			continue
		}
		if arrow := bytes.Index(after, []byte("->")); arrow >= 0 && arrow+2 < len(after) {
			after = after[:arrow] // the rest is a field
		}
		for _, element := range elements.Elems {
			keys = append(keys, key{r.database, string(before) + string(element.Text) + string(after)})
		}
	}
	return keys, err
}
