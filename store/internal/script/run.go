package script

import (
	"errors"
	"fmt"
	"sync"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/codec"
	"github.com/shoal-cache/shoal/store/internal/script/vm"
)

const (
	// maxIdleBytes bounds each buffer that a runner keeps between scripts.
	maxIdleBytes = 64 << 10
	// maxErrorText bounds the message of a script that fails.
	maxErrorText = 64 << 10
)

// runner is a VM with the redis table. All stores share the idle ones.
type runner struct {
	vm   *vm.VM
	main *lua.LFunction

	args   [][]byte
	text   []byte          // holds args
	answer protocol.Writer // takes the replies of commands

	job
}

// job is one run of a script.
type job struct {
	tx         *core.Tx
	script     *script
	meter      *meter
	readOnly   bool
	keys, argv [][]byte
	backlog    int   // what has been pinned for the unit's effects
	excess     int64 // by how much the store was over maxmemory at the start
	logged     int   // lines
}

var runners = sync.Pool{New: func() any {
	r := &runner{vm: vm.New()}
	codec.Open(r.vm)
	r.openRedis()
	r.main = r.vm.Function("main", r.execute)
	return r
}}

func (e *engine) run(tx *core.Tx, s *script, readOnly bool, keys, argv [][]byte) error {
	if s.coolOff.active() && tx.Env().Replica {
		return errInTheWay
	}
	m := &meter{engine: e, tx: tx, script: s}
	defer m.close()
	r := runners.Get().(*runner)
	r.job = job{tx: tx, script: s, meter: m, readOnly: readOnly, keys: keys, argv: argv, backlog: tx.Backlog(), excess: tx.DB().Excess()}
	r.answer.Resp3 = false
	err := r.vm.Run(m, r.main)

	r.job = job{}
	r.vm.SetGlobal("KEYS", lua.LNil)
	r.vm.SetGlobal("ARGV", lua.LNil)
	if r.vm.Reusable() {
		runners.Put(r)
	}
	if failure, failed := errors.AsType[*vm.Error](err); failed {
		return describe(failure, s)
	}
	return nil
}

// execute runs the script, and writes its reply while it is still metered.
func (r *runner) execute(c vm.Call) int {
	setList(c, "KEYS", r.keys)
	setList(c, "ARGV", r.argv)
	result := c.Apply(c.Load(r.script.program))
	c.L.Push(result)
	w := replyWriter{Call: c, out: r.tx.Out, counted: len(r.tx.Out.Buf), booleans: r.answer.Resp3}
	w.write(result, 0)
	return 0
}

func setList(c vm.Call, name string, items [][]byte) {
	list := c.NewList(len(items))
	c.SetGlobal(name, list)
	for i, item := range items {
		c.SetAt(list, i+1, vm.Copy(c, item))
	}
}

func describe(failure *vm.Error, s *script) error {
	text := "ERR " + failure.Error()
	if t, isTable := failure.Value.(*vm.Table); isTable {
		var found bool
		if text, found = vm.Text(t.RawGetString("err")); !found {
			text = "ERR unknown error"
		}
	} else if failure.Halt != nil {
		text = failure.Error()
	}
	text = text[:min(len(text), maxErrorText)]
	if at := failure.At; at != (vm.Position{}) {
		text += fmt.Sprintf(" script: %s, on @%s:%d.", s.digest, at.Chunk, at.Line)
	}
	return protocol.Error(text)
}
