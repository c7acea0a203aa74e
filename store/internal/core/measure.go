package core

import (
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/traffic"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// This file measures the commands that are in the sample, to find hot keys and busy slots.

// slotLoad estimates what a slot's commands have cost.
type slotLoad struct{ nanos, bytesIn, bytesOut atomic.Int64 }

func (l *slotLoad) reset() {
	l.nanos.Store(0)
	l.bytesIn.Store(0)
	l.bytesOut.Store(0)
}

// Profiler hears what a command has cost: its time, and the bytes of its request and reply.
type Profiler = func(slot int, keys [][]byte, took time.Duration, bytes int)

// Profile has every command reported to p, or none if p is nil.
func (db *DB) Profile(p Profiler) {
	if p == nil {
		db.profiler.Store(nil)
	} else {
		db.profiler.Store(&p)
	}
}

// HotKeys returns the busiest keys, busiest first, and the traffic of all keys. It takes no slot's lock.
func (db *DB) HotKeys() ([]traffic.Usage, traffic.Rates) { return db.sampler.Report(time.Now()) }

// usesKeys is false for a command such as WATCH, which only names them.
func (c *Command) usesKeys() bool {
	return c.Flags&(NoTouch|ReadOnly|Write) != NoTouch && c.Flags&RoutingKey == 0
}

// weight returns how many commands one stands for in the sample, which is mostly 0.
func (db *DB) weight(cmd *Command, random uint32) int {
	if cmd.Flags&Write != 0 {
		return db.sampler.WriteWeight(random)
	}
	return db.sampler.Weight(random)
}

func isLarge(args [][]byte, bytesOut int) bool {
	size := bytesOut
	for _, arg := range args {
		size += len(arg)
	}
	return size >= traffic.Large
}

// accessOf picks one key to stand for all, so that a long MGET makes no more samples than a GET. It also returns how many there are.
func (tx *Tx) accessOf(cmd *Command, args [][]byte) (access traffic.Access, keys int) {
	var index int
	if cmd.Keys == AllArgs && cmd.FindKeys == nil && len(args) > 1 { // there may be millions, which need no list
		keys = len(args) - 1
		index = 1 + rand.IntN(keys)
	} else {
		indexes := cmd.KeyIndexes(nil, args)
		if keys = len(indexes); keys == 0 {
			return access, 0
		}
		index = indexes[rand.IntN(keys)]
	}
	return traffic.Access{Key: args[index], Database: tx.frame.database, MayWrite: cmd.Flags&Write != 0}, keys
}

// sampleLarge may sample a command that has just run. Its size was not known before, so measure leaves it to this.
func (tx *Tx) sampleLarge(cmd *Command, args [][]byte, bytesOut int) {
	bytes := wireSize(args) + bytesOut
	weight := tx.db.sampler.LargeWeight(tx.random32(), cmd.Flags&Write != 0, bytes)
	if weight == 0 || tx.block != nil || !cmd.usesKeys() {
		return
	}
	if access, keys := tx.accessOf(cmd, args); keys > 0 {
		access.Write, access.Bytes = tx.wrote && (access.MayWrite || !tx.grouped), bytes/keys
		tx.noteFrequency(&access)
		tx.db.sampler.Record(access, weight*keys)
	}
}

// measure wraps Exec for a command that stands for weight others, or that only a Profiler wants.
func (tx *Tx) measure(weight int, cmd *Command, args [][]byte, slot int, env *Env, out *protocol.Writer) Result {
	var access traffic.Access
	var keys int
	if weight > 0 {
		access, keys = tx.accessOf(cmd, args)
	}
	tx.sample = &access
	start, began := len(out.Buf), time.Now()
	result := tx.Exec(cmd, args, slot, env, out)
	if tx.sample = nil; result.Block != nil {
		return result
	}
	took, bytesIn, bytesOut := time.Since(began), wireSize(args), len(out.Buf)-start

	if keys > 0 {
		// A command in a transaction has no Result of its own.
		access.Write, access.Bytes = result.Wrote || tx.grouped && tx.wrote && access.MayWrite, (bytesIn+bytesOut)/keys
		if !isLarge(args, bytesOut) {
			tx.db.sampler.Record(access, weight*keys)
		}
		load := &tx.db.loads[realSlot(slotIn(access.Database, access.Key))]
		load.nanos.Add(int64(weight) * int64(took))
		load.bytesIn.Add(int64(weight * bytesIn))
		load.bytesOut.Add(int64(weight * bytesOut))
	}
	if profiler := tx.db.profiler.Load(); profiler != nil {
		var names [][]byte
		for _, at := range cmd.KeyIndexes(nil, args) {
			names = append(names, args[at])
		}
		(*profiler)(realSlot(slot), names, took, bytesIn+bytesOut)
	}
	return result
}

// noteFrequency adds the key's LFU count to the sample while the unit has its lock,
// so that listing hot keys never waits for one.
func (tx *Tx) noteFrequency(a *traffic.Access) {
	slot := slotIn(a.Database, a.Key)
	if a.Key == nil || tx.held&lockOf(slot) == 0 {
		return
	}
	if e, _ := tx.db.slot(slot).Find(tx.memory, table.Hash(a.Key), a.Key); e != nil {
		a.Frequency = usage.Usage(e.Usage()).Frequency(tx.clock())
	}
}

// wireSize returns the length of a request in RESP.
func wireSize(args [][]byte) int {
	header := func(n int) int {
		size := len("$0\r\n")
		for ; n > 9; n /= 10 {
			size++
		}
		return size
	}
	size := header(len(args))
	for _, arg := range args {
		size += header(len(arg)) + len(arg) + len("\r\n")
	}
	return size
}
