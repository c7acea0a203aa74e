package script

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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

// firstKey is where the keys begin in a request for a script.
const firstKey = 3

// runner is a VM with the redis table. All stores share the idle ones for EVAL, and each instance has its own.
type runner struct {
	vm     *vm.VM
	main   vm.Value
	random *stdlib.Random
	json   *codec.JSONSettings

	args   [][]byte
	text   []byte          // holds args
	answer protocol.Writer // takes the replies of commands

	job
	meter meter
	wrote bool // the last run has written or published
}

// job is one run of a script.
type job struct {
	tx         *core.Tx
	script     *script
	readOnly   bool
	request    [][]byte
	keys, argv [][]byte
	timeLimit  time.Duration // for the loading of a library; 0 is none
	backlog    int           // what has been pinned for the unit's effects
	excess     int64         // by how much the store was over maxmemory at the start
	logged     int           // lines
}

func newRunner() *runner {
	r := &runner{vm: vm.New()}
	r.random, r.json = stdlib.Open(r.vm), codec.Open(r.vm)
	r.openRedis()
	return r
}

// pooledBytes is what the runners for EVAL take while idle.
var pooledBytes atomic.Int64

var runners = sync.Pool{New: func() any {
	r := newRunner()
	r.openForEval()
	r.main = r.vm.NewFunction(r.execute)
	size := r.vm.Footprint()
	pooledBytes.Add(size)
	runtime.AddCleanup(r, func(size int64) { pooledBytes.Add(-size) }, size)
	r.vm.ReuseMemory()
	return r
}}

// run runs a script for a request that has so many keys.
func (e *engine) run(tx *core.Tx, s *script, readOnly bool, request [][]byte, keys int) error {
	if err := s.admit(tx, readOnly); err != nil {
		return err
	}
	if s.coolOff.active() && tx.Env().Replica {
		return errInTheWay
	}
	if s.crossesSlots(keys) {
		if err := tx.CrossSlots(); err != nil {
			return err
		}
		defer tx.KeepToSlot()
	}
	j := job{
		tx: tx, script: s, readOnly: readOnly || s.flags.has(noWrites),
		request: request, keys: request[firstKey : firstKey+keys], argv: request[firstKey+keys:],
	}
	if s.kind() == function {
		return e.callFunction(j)
	}
	return e.evaluate(j)
}

func (e *engine) evaluate(j job) error {
	r := runners.Get().(*runner)
	failure := r.do(e, j)
	if failure != nil && errors.Is(failure.Halt, core.ErrReadOnly) {
		return j.tx.LeaveToMaster()
	}
	err := describe(failure, j.script, r.wrote) // now, since the next script overwrites this one's values
	if failure == nil || failure.Halt == nil {
		r.vm.Set(r.vm.Globals(), globalKeys, vm.Nil)
		r.vm.Set(r.vm.Globals(), globalArgv, vm.Nil)
		runners.Put(r)
	}
	return err
}

// do runs r.main for a job. It lends the run what Redis keeps from one script to the next.
// The script changes a copy, so that those which run beside it are not disturbed.
func (r *runner) do(e *engine, j job) *vm.Failure {
	r.job, r.meter, r.answer.Resp3 = j, meter{engine: e, job: &r.job}, false
	r.backlog, r.excess = j.tx.Backlog(), j.tx.DB().Excess()
	defer r.finish()
	settings := e.json.Load()
	*r.json = *settings
	r.random.Attach(&e.generator)
	failure := r.vm.Run(&r.meter, r.main)
	r.random.Detach()
	r.wrote = r.meter.hasWritten()
	if *r.json != *settings {
		e.json.Store(new(*r.json))
	}
	return failure
}

func (r *runner) finish() {
	r.meter.close()
	r.job, r.meter = job{}, meter{}
}

// execute runs the job's script, for EVAL.
func (r *runner) execute(c vm.Call) int {
	pushList(c, r.keys)
	c.Set(c.Globals(), globalKeys, c.Pop())
	pushList(c, r.argv)
	c.Set(c.Globals(), globalArgv, c.Pop())
	c.Push(c.Load(r.script.program))
	c.Call(0, 1)
	r.reply(c)
	return 0
}

// reply writes what the script has returned, while it is still metered.
func (r *runner) reply(c vm.Call) {
	w := replyWriter{Call: c, out: r.tx.Out, counted: len(r.tx.Out.Buf), booleans: r.answer.Resp3, wrote: r.meter.hasWritten()}
	w.write(c.Arg(1), 0)
}

func pushList(c vm.Call, items [][]byte) {
	list := c.NewList(len(items))
	c.Push(list.Value())
	for i, item := range items {
		list.Array()[i] = c.CopyBytes(item)
	}
}

// describe returns the error reply of a run, or nil if it has not failed.
func describe(failure *vm.Failure, s *script, wrote bool) error {
	if failure == nil {
		return nil
	}
	text := failureText(failure)
	if wrote {
		text = afterWrite(text)
	}
	if at := failure.At; at != (vm.Position{}) {
		text += fmt.Sprintf(" script: %s, on %s:%d.", s.name, clip(at.Chunk), at.Line)
	}
	return protocol.Error(text)
}

func failureText(failure *vm.Failure) string {
	if failure.Halt != nil {
		return failure.Halt.Error()
	}
	t := failure.Value.AsTable()
	if t == nil {
		return "ERR " + clip(failure.Value.String())
	}
	if message, found := t.Get(keyErr).Text(); found {
		return clip(message)
	}
	return "ERR unknown error"
}

// clip returns a copy of a script's text that is fit for an error reply.
func clip(text string) string { return strings.Clone(upToZero(text[:min(len(text), maxErrorText)])) }
