// Package stream holds the stream type, its consumer groups and their commands.
//
// Entries are packed into blocks, which a B-tree finds by id. Commands depend only
// on the stream and Tx.Now, so most are their own effects.
package stream

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	reads  = core.ReadOnly
	writes = core.Write
	grows  = core.Write | core.DenyOOM
	fast   = core.Fast
)

var (
	first  = core.FirstArg
	second = core.KeyRange{First: 2, Last: 2, Step: 1}
)

// Family is the stream type and its commands.
var Family = core.Family{
	Group: "stream",
	Types: []core.Type{{
		ID: core.Stream, Load: load, Patch: patch, Digest: digest, Encoding: func(*core.Item) string { return "stream" },
		Soonest: soonest, Expire: expireReceipts, Needs: needs, Elements: elements, Build: build,
	}},
	Commands: []*core.Command{
		{Name: "xack", Arity: -4, Flags: writes | fast, Keys: first, Use: use.Updates, Run: xAck, Summary: "Takes entries off a group's pending list."},
		{Name: "xackdel", Arity: -6, Flags: writes | fast, Keys: first, Use: use.Keys{First: use.RW | use.Update | use.Delete}, Run: xAckDel, Summary: "Acknowledges entries and removes them."},
		{Name: "xadd", Arity: -5, Flags: grows | fast, Keys: first, Use: use.Updates, Run: xAdd, Summary: "Appends an entry to a stream."},
		{Name: "xautoclaim", Arity: -6, Flags: writes | fast, Keys: first, Use: use.Deletes, Run: xAutoClaim, Summary: "Finds idle pending entries and gives them to a consumer."},
		{Name: "xcfgset", Arity: -2, Flags: writes | fast, Keys: first, Use: use.Updates, Run: xCfgSet, Summary: "Sets how long a stream remembers idempotent additions, and how many."},
		{Name: "xclaim", Arity: -6, Flags: writes | fast, Keys: first, Use: use.Updates, Run: xClaim, Summary: "Gives pending entries to a consumer."},
		{Name: "xdel", Arity: -3, Flags: writes | fast, Keys: first, Use: use.Deletes, Run: xDel, Summary: "Removes entries from a stream."},
		{Name: "xdelex", Arity: -5, Flags: writes | fast, Keys: first, Use: use.Deletes, Run: xDelEx, Summary: "Removes entries, with a choice of what their groups keep."},
		{Name: "xgroup", Arity: -2, Summary: "Holds the commands that manage consumer groups.", Subcommands: []*core.Command{
			{Name: "xgroup|create", Arity: -5, Flags: grows, Keys: second, Use: use.Inserts, Run: createGroup, Summary: "Adds a consumer group."},
			{Name: "xgroup|createconsumer", Arity: 5, Flags: grows, Keys: second, Use: use.Inserts, Run: createConsumer, Summary: "Adds a consumer to a group."},
			{Name: "xgroup|delconsumer", Arity: 5, Flags: writes, Keys: second, Use: use.Deletes, Run: deleteConsumer, Summary: "Removes a consumer with its pending entries."},
			{Name: "xgroup|destroy", Arity: 4, Flags: writes, Keys: second, Use: use.Deletes, Run: destroyGroup, Summary: "Removes a consumer group."},
			{Name: "xgroup|setid", Arity: -5, Flags: writes, Keys: second, Use: use.Updates, Run: setGroupID, Summary: "Moves a group to another place in its stream."},
		}},
		{Name: "xidmprecord", Arity: 5, Flags: grows | fast, Keys: first, Use: use.Updates, Run: xIdmpRecord, Summary: "Remembers an entry as if it had been added idempotently."},
		{Name: "xinfo", Arity: -2, Summary: "Holds the commands that describe streams.", Subcommands: []*core.Command{
			{Name: "xinfo|consumers", Arity: 4, Flags: reads, Keys: second, Run: infoConsumers, Summary: "Describes a group's consumers."},
			{Name: "xinfo|groups", Arity: 3, Flags: reads, Keys: second, Run: infoGroups, Summary: "Describes a stream's groups."},
			{Name: "xinfo|stream", Arity: -3, Flags: reads, Keys: second, Run: infoStream, Summary: "Describes a stream."},
		}},
		{Name: "xlen", Arity: 2, Flags: reads | fast, Keys: first, Use: use.Peeks, Run: xLen, Summary: "Counts a stream's entries."},
		{Name: "xnack", Arity: -7, Flags: writes | fast, Keys: first, Use: use.Updates, Run: xNack, Summary: "Gives pending entries back to their group, for any consumer to claim."},
		{Name: "xpending", Arity: -3, Flags: reads, Keys: first, Run: xPending, Summary: "Describes a group's unacknowledged entries."},
		{Name: "xrange", Arity: -4, Flags: reads, Keys: first, Run: xRange, Summary: "Returns the entries between two ids."},
		{Name: "xread", Arity: -4, Flags: reads | core.Blocking, FindKeys: readKeys, Run: xRead, Summary: "Returns the entries after given ids, or waits for some."},
		{Name: "xreadgroup", Arity: -7, Flags: writes | core.Blocking, FindKeys: readKeys, Use: use.Reads, Run: xReadGroup, Summary: "Delivers entries to a group's consumer, or waits for some."},
		{Name: "xrevrange", Arity: -4, Flags: reads, Keys: first, Run: xRevRange, Summary: "Returns the entries between two ids, newest first."},
		{Name: "xsetid", Arity: -3, Flags: grows | fast, Keys: first, Use: use.Updates, Run: xSetID, Summary: "Sets the id after which new entries come."},
		{Name: "xtrim", Arity: -4, Flags: writes, Keys: first, Use: use.Deletes, Run: xTrim, Summary: "Removes a stream's oldest entries."},
	},
}

// open returns a nil stream if the key is missing.
func open(tx *core.Tx, key []byte) (*core.Item, *stream, error) {
	it, err := tx.Open(key, core.Stream)
	if err != nil {
		return nil, nil, err
	}
	s, _ := it.Object().(*stream)
	return it, s, nil
}

func openExisting(tx *core.Tx, key []byte) (*core.Item, *stream, error) {
	it, s, err := open(tx, key)
	if err == nil && s == nil {
		err = protocol.ErrNoSuchKey
	}
	return it, s, err
}

func create(it *core.Item) *stream {
	s := newStream()
	it.SetObject(core.Stream, s)
	return s
}

// list writes an array of the replies that body writes and counts.
func list(out *protocol.Writer, body func() int) int {
	start := len(out.Buf)
	n := body()
	arg.Enclose(out, start, func() { out.Array(n) })
	return n
}

// replyEntries writes what walk visits: at most count entries, unless that is 0.
func replyEntries(out *protocol.Writer, walk func(start, end id, visit func(entry) bool), start, end id, count int64) int {
	return list(out, func() (n int) {
		walk(start, end, func(e entry) bool {
			e.reply(out)
			n++
			return int64(n) != count
		})
		return n
	})
}

// parseCount reads a number of entries, of which a negative one means 0.
func parseCount(text []byte) (int64, error) {
	n, err := core.Int(text)
	return max(n, 0), err
}
