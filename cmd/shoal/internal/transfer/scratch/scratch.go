// Package scratch runs commands on a small keyspace inside the tool, to find out what they do.
package scratch

import (
	"bufio"
	"bytes"
	"sync"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

var byName = sync.OnceValue(func() map[string]*store.Command {
	commands := map[string]*store.Command{}
	for _, cmd := range store.Commands() {
		commands[cmd.Name] = cmd
		for _, sub := range cmd.Subcommands {
			commands[sub.Name] = sub
		}
	}
	return commands
})

// Find returns the store's command that args call, or nil if there is none that takes so many.
func Find(args [][]byte) *store.Command {
	name := appendLower(make([]byte, 0, 32), args[0])
	cmd := byName()[string(name)]
	if cmd != nil && cmd.Subcommands != nil && len(args) > 1 {
		cmd = byName()[string(appendLower(append(name, '|'), args[1]))]
	}
	if cmd == nil || !cmd.Accepts(len(args)) {
		return nil
	}
	return cmd
}

func appendLower(dst, word []byte) []byte {
	for _, c := range word {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// Keys returns the keys of a command that Find knows.
func Keys(args [][]byte) (keys [][]byte) {
	for _, i := range Find(args).KeyIndexes(nil, args) {
		keys = append(keys, args[i])
	}
	return keys
}

// Keyspace is a standalone server whose clock stands still. One goroutine at a time may use it.
type Keyspace struct {
	store   *store.Store
	session *store.Session
	env     store.Env
	replies *bufio.Reader
}

// New returns an empty Keyspace at a Unix millisecond. It must be closed.
func New(now int64) *Keyspace {
	s := store.New(store.Options{})
	return &Keyspace{store: s, session: s.NewSession(), env: store.Env{Now: now, Databases: store.MaxDatabases}, replies: bufio.NewReader(nil)}
}

// Close gives its memory back.
func (k *Keyspace) Close() { k.store.Close() }

// Do runs a command. An error reply is returned as a protocol.Error.
func (k *Keyspace) Do(database int, args ...[]byte) (remote.Reply, error) {
	cmd := Find(args)
	if cmd == nil {
		return remote.Reply{}, protocol.Error("ERR unknown command")
	}
	var out protocol.Writer
	k.session.Select(database)
	k.session.Exec(cmd, args, store.ManySlots, k.env, &out)
	k.replies.Reset(bytes.NewReader(out.Buf))
	reply, err := remote.ReadReply(k.replies)
	if err != nil {
		return reply, err
	}
	return reply, reply.Err
}
