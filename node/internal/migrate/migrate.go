// Package migrate sends keys to another server, for MIGRATE. Moves of whole slots are in the package migration.
//
// Redis serves nobody until the target has answered. A node here goes on serving, so it watches the keys as
// WATCH does. It deletes one only if the target has it as it still is, and sends the others again.
package migrate

import (
	"cmp"
	"context"
	"net"
	"slices"

	"golang.org/x/sync/semaphore"

	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// A batch takes no more keys once it has this many, or this many bytes.
	batchKeys  = 256
	batchBytes = 1 << 20
	// maxSends is how often a key that keeps changing is sent.
	maxSends = 8
	// maxConnections leaves file descriptors for the node's other work.
	maxConnections = 8

	errKeepsChanging protocol.Error = "IOERR A key keeps changing, so it stays here, and the target has an older copy"
)

// Options are the parts of the node that a Sender uses.
type Options struct {
	Dispatcher *dispatch.Dispatcher
	Store      *store.Store
	Dial       func(ctx context.Context, addr string) (net.Conn, error)
	// Clustered says that a target may be importing the keys' slot.
	Clustered bool
}

// Sender serves all of a node's clients.
type Sender struct {
	Options
	del         *store.Command
	connections *semaphore.Weighted
}

// New returns a Sender.
func New(opts Options) *Sender {
	commands := store.Commands()
	del := commands[slices.IndexFunc(commands, func(c *store.Command) bool { return c.Name == "del" })]
	return &Sender{Options: opts, del: del, connections: semaphore.NewWeighted(maxConnections)}
}

// key is one that is on its way.
type key struct {
	name     []byte
	payload  []byte // nil if it is missing
	deadline int64
	watch    watch.Set
	sends    int // how often the target has taken it
}

// job is one run of MIGRATE.
type job struct {
	*Sender
	*Request
	session *store.Session
	slot    int
	target  *target        // nil until there is a key to send
	refusal protocol.Error // the target's first
}

// Send carries out a request whose keys are in a database and a slot, which outside a cluster may be store.ManySlots.
// It reports whether any of them existed.
func (s *Sender) Send(ctx context.Context, r *Request, database, slot int) (found bool, err error) {
	if err := s.connections.Acquire(ctx, 1); err != nil {
		return false, errConnect
	}
	defer s.connections.Release(1)
	j := &job{Sender: s, Request: r, session: s.Store.NewSession(), slot: slot}
	j.session.Select(database)
	err = j.run(ctx)
	if j.target != nil {
		j.target.conn.Close()
	}
	if err == nil && j.refusal != "" {
		err = j.refusal
	}
	return j.target != nil, err
}

func (j *job) run(ctx context.Context) error {
	for names := range slices.Chunk(j.Keys, batchKeys) {
		var left []*key
		for _, name := range names {
			left = append(left, &key{name: name})
		}
		for len(left) > 0 {
			var err error
			if left, err = j.sendSome(ctx, left); err != nil {
				return err
			}
		}
	}
	return nil
}

// sendSome moves a batch from the front of the keys. It returns the others, with those that must be sent again.
func (j *job) sendSome(ctx context.Context, keys []*key) (left []*key, err error) {
	defer func() {
		for _, k := range keys {
			j.Dispatcher.Watches.Clear(&k.watch)
			k.payload = nil
		}
	}()
	var batch []*key
	if err := j.asMaster(ctx, func(env store.Env) (result store.Result, err error) {
		batch, result, err = j.read(keys, env)
		return result, err
	}); err != nil {
		return nil, err
	}
	left = keys[len(batch):]
	taken, err := j.offer(ctx, batch)
	if j.Copy || len(taken) == 0 {
		return left, err
	}
	var changed []*key
	// The target has these keys, so they go even if the client has left or the connection has broken since.
	deleteErr := j.asMaster(context.WithoutCancel(ctx), func(env store.Env) (result store.Result, err error) {
		changed, result, err = j.delete(taken, env)
		return result, err
	})
	if err = cmp.Or(err, deleteErr); err == nil && slices.ContainsFunc(changed, func(k *key) bool { return k.sends == maxSends }) {
		err = errKeepsChanging
	}
	return slices.Concat(changed, left), err
}

// asMaster hides a refusal that would say "not applied" once the target may have something.
func (j *job) asMaster(ctx context.Context, work func(store.Env) (store.Result, error)) error {
	err := j.Dispatcher.AsMaster(ctx, j.slot, work)
	if err != nil && j.target != nil {
		return protocol.Error("IOERR The target may have keys that are still here too: " + err.Error())
	}
	return err
}

func commandOn(name string, keys []*key) [][]byte {
	args := [][]byte{[]byte(name)}
	for _, k := range keys {
		args = append(args, k.name)
	}
	return args
}

// unit runs work while the slots that a command needs are locked.
func (j *job) unit(cmd *store.Command, args [][]byte, env store.Env, work func()) (store.Result, error) {
	j.session.Include(cmd, args, env)
	if _, busy := j.session.TryBegin(env); busy != "" {
		return store.Result{}, busy
	}
	work()
	return j.session.End(), nil
}

// read dumps and watches as many of the keys as make a batch.
func (j *job) read(keys []*key, env store.Env) (batch []*key, result store.Result, err error) {
	dump := store.Define(store.Command{Name: "migrate", Arity: -2, Keys: j.del.Keys}, func(tx store.Tx, _ [][]byte) error {
		for size := 0; len(batch) < len(keys) && size < batchBytes; {
			k := keys[len(batch)]
			k.payload, k.deadline = tx.RedisPayload(k.name)
			j.Dispatcher.Watch(&k.watch, tx, k.name)
			batch, size = keys[:len(batch)+1], size+len(k.payload)
		}
		return nil
	})
	args := commandOn(dump.Name, keys)
	result, err = j.unit(dump, args, env, func() { j.session.Exec(dump, args, j.slot, env, new(protocol.Writer)) })
	return batch, result, err
}

// offer sends a batch, and returns the keys that the target has taken, also after an error.
func (j *job) offer(ctx context.Context, batch []*key) (taken []*key, err error) {
	offered := slices.DeleteFunc(slices.Clone(batch), func(k *key) bool { return k.payload == nil && k.sends == 0 })
	if len(offered) == 0 {
		return nil, nil
	}
	if j.target == nil {
		if j.target, err = j.connect(ctx, j.Request); err != nil {
			return nil, err
		}
	}
	defer context.AfterFunc(ctx, func() { j.target.conn.Close() })()
	restore := "RESTORE"
	if j.Clustered {
		restore = "RESTORE-ASKING"
	}
	for _, k := range offered {
		if k.payload == nil { // it was deleted while it was on its way
			j.target.queue("DEL", k.name)
		} else {
			j.target.queueRestore(restore, k, j.replace || k.sends > 0)
		}
	}
	if err := j.target.flush(); err != nil {
		return nil, err
	}
	for _, k := range offered {
		refusal, err := j.target.reply()
		if err != nil {
			return taken, err
		}
		if j.refusal = cmp.Or(j.refusal, refusal); refusal == "" && k.payload != nil {
			k.sends++
			taken = append(taken, k)
		}
	}
	return taken, nil
}

// delete removes the keys that are as they were sent, and returns the others.
func (j *job) delete(keys []*key, env store.Env) (changed []*key, result store.Result, err error) {
	result, err = j.unit(j.del, commandOn(j.del.Name, keys), env, func() {
		var same []*key
		for _, k := range keys {
			if k.watch.Broken(env.Now) {
				changed = append(changed, k)
			} else {
				same = append(same, k)
			}
		}
		if len(same) > 0 {
			j.session.Exec(j.del, commandOn(j.del.Name, same), j.slot, env, new(protocol.Writer))
		}
	})
	return changed, result, err
}
