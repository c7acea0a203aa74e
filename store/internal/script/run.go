package script

import (
	"fmt"
	"strings"
	"sync"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/codec"
	"github.com/shoal-cache/shoal/store/internal/script/internal/stdlib"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

const (
	// maxIdleBytes bounds each buffer that a runner keeps between scripts.
	maxIdleBytes = 64 << 10
	// maxErrorText bounds the message of a script that fails.
	maxErrorText = 64 << 10
)

var (
	globalKeys = vm.Constant("KEYS")
	globalArgv = vm.Constant("ARGV")
)

// runner is a VM with the redis table. All stores share the idle ones.
type runner struct {
	vm     *vm.VM
	main   vm.Value
	random *stdlib.Random
	json   *codec.JSONSettings

	args   [][]byte
	text   []byte          // holds args
	answer protocol.Writer // takes the replies of commands

	job
}

// job is one run of a script.
type job struct {
	tx         *core.Tx
	script     *script
	meter      meter
	readOnly   bool
	keys, argv [][]byte
	backlog    int   // what has been pinned for the unit's effects
	excess     int64 // by how much the store was over maxmemory at the start
	logged     int   // lines
}

var runners = sync.Pool{New: func() any {
	r := &runner{vm: vm.New()}
	r.random, r.json = stdlib.Open(r.vm), codec.Open(r.vm)
	r.openRedis()
	r.main = r.vm.NewFunction(r.execute)
	r.vm.ReuseMemory()
	return r
}}

func (e *engine) run(tx *core.Tx, s *script, readOnly bool, keys, argv [][]byte) error {
	if s.coolOff.active() && tx.Env().Replica {
		return errInTheWay
	}
	r := runners.Get().(*runner)
	r.job = job{
		tx: tx, script: s, meter: meter{engine: e, tx: tx, script: s}, readOnly: readOnly,
		keys: keys, argv: argv, backlog: tx.Backlog(), excess: tx.DB().Excess(),
	}
	r.answer.Resp3 = false
	failure := r.runJob(e)
	if failure == nil {
		r.release()
		return nil
	}
	err := describe(failure, s)
	if failure.Halt == nil {
		r.release()
	}
	return err
}

// release makes the runner idle. The next script overwrites this one's values.
func (r *runner) release() {
	r.job = job{}
	r.vm.Set(r.vm.Globals(), globalKeys, vm.Nil)
	r.vm.Set(r.vm.Globals(), globalArgv, vm.Nil)
	runners.Put(r)
}

// runJob lends the run what Redis keeps from one script to the next. The script
// changes a copy, so that those which run beside it are not disturbed.
func (r *runner) runJob(e *engine) *vm.Failure {
	defer r.meter.close()
	settings := e.json.Load()
	*r.json = *settings
	r.random.Attach(&e.generator)
	failure := r.vm.Run(&r.meter, r.main)
	r.random.Detach()
	if *r.json != *settings {
		e.json.Store(new(*r.json))
	}
	return failure
}

// execute runs the script, and writes its reply while it is still metered.
func (r *runner) execute(c vm.Call) int {
	setList(c, globalKeys, r.keys)
	setList(c, globalArgv, r.argv)
	c.Push(c.Load(r.script.program))
	c.Call(0, 1)
	w := replyWriter{Call: c, out: r.tx.Out, counted: len(r.tx.Out.Buf), booleans: r.answer.Resp3}
	w.write(c.Arg(1), 0)
	return 0
}

func setList(c vm.Call, name vm.Value, items [][]byte) {
	list := c.NewList(len(items))
	c.Set(c.Globals(), name, list.Value())
	for i, item := range items {
		list.Array()[i] = c.CopyBytes(item)
	}
}

func describe(failure *vm.Failure, s *script) error {
	var text string
	if failure.Halt != nil {
		text = failure.Halt.Error()
	} else if t := failure.Value.AsTable(); t == nil {
		text = "ERR " + clip(failure.Value.String())
	} else if message, found := t.Get(keyErr).Text(); found {
		text = clip(message)
	} else {
		text = "ERR unknown error"
	}
	if at := failure.At; at != (vm.Position{}) {
		text += fmt.Sprintf(" script: %s, on %s:%d.", s.digest, clip(at.Chunk), at.Line)
	}
	return protocol.Error(text)
}

// clip returns a copy of a script's text that is fit for an error reply.
func clip(text string) string { return strings.Clone(upToZero(text[:min(len(text), maxErrorText)])) }
