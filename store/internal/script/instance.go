package script

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// This file loads a library into a VM, and calls its functions there.

const (
	libraryChunk = "@user_function"
	// loadLimit is how long the code of a library may run for FUNCTION LOAD.
	loadLimit = 500 * time.Millisecond
	// maxGrowth bounds what the variables of all libraries gain after loading.
	maxGrowth = 16 << 20
)

const errLoadTimeout protocol.Error = "ERR Error registering functions: ERR FUNCTION LOAD timeout"

var (
	errTooLong   = core.Errorf("A library cannot be longer than %d bytes", maxSource)
	errOvergrown = core.Errorf("The function has run, but its library was reset: libraries cannot keep more than %d MB between calls", maxGrowth>>20)
)

// instance is a library that is loaded. As in Redis, its variables last from one call to the next.
// So it has a VM of its own, which the Annex's lock gives to one call at a time.
type instance struct {
	runner    *runner
	callbacks map[string]vm.Value // by the functions' names in lower case
	loading   *library            // takes the functions while the code runs; nil afterwards

	loadedBytes int64 // of the program and the VM, just after loading
	programSize int64
	growth      int64 // since then
}

// parseHeader returns the name in a library's first line, and its code.
func parseHeader(source string) (name, code string, err error) {
	end := strings.IndexByte(source, '\n')
	if !strings.HasPrefix(source, shebang) {
		return "", "", core.Errorf("Missing library metadata")
	}
	words, ok := protocol.SplitLine(nil, []byte(source[:max(end, 0)]))
	if end < 0 || !ok {
		return "", "", core.Errorf("Invalid library metadata")
	}
	named := false
	for _, word := range words[1:] {
		const option = "name="
		switch {
		case len(word) < len(option) || !core.Is(word[:len(option)], option):
			return "", "", core.Errorf("Invalid metadata value given: %.128s", word)
		case named:
			return "", "", core.Errorf("Invalid metadata value, name argument was given multiple times")
		}
		name, named = string(word[len(option):]), true
	}
	switch language := words[0][len(shebang):]; {
	case !named:
		err = core.Errorf("Library name was not given")
	case !isName(name):
		err = core.Errorf(badName)
	case !core.Is(language, "lua"):
		err = core.Errorf("Engine '%.128s' not found", language)
	}
	return name, source[end:], err // the first line still counts
}

// examine runs a library's code, to learn what it registers and how much memory it takes.
func (e *engine) examine(tx *core.Tx, source string) (*library, error) {
	in, l, err := e.load(job{tx: tx, timeLimit: loadLimit}, source)
	if err != nil {
		return nil, err
	}
	if len(l.functions) == 0 {
		return nil, core.Errorf("No functions registered")
	}
	if l.size = l.textBytes() + in.loadedBytes; l.size > maxLibraryBytes {
		return nil, errLibrariesFull
	}
	return l, nil
}

// load runs a library's code in a new VM.
func (e *engine) load(j job, source string) (*instance, *library, error) {
	name, code, err := parseHeader(source)
	if err != nil {
		return nil, nil, err
	}
	program, err := vm.Compile(code, libraryChunk)
	if err != nil {
		return nil, nil, core.Errorf("Error compiling function: %v", err)
	}
	l := &library{name: name, source: source}
	in := &instance{runner: newRunner(), callbacks: map[string]vm.Value{}, loading: l, programSize: int64(program.Size())}
	if j.script == nil {
		j.script = newFunction(l, name) // the name by which a slow load is shown
	}
	if failure := in.runCode(e, j, program); failure != nil {
		if failure.Halt != nil {
			return nil, nil, failure.Halt
		}
		return nil, nil, core.Errorf("Error registering functions: %s", failureText(failure))
	}
	r := in.runner
	r.main = r.vm.NewFunction(in.execute)
	in.loading, in.loadedBytes = nil, in.programSize+r.vm.Footprint()
	return in, l, nil
}

func (in *instance) runCode(e *engine, j job, program *vm.Program) *vm.Failure {
	r := in.runner
	globals := r.vm.Globals()
	r.vm.SetGlobals(in.loadingGlobals())
	defer r.vm.SetGlobals(globals)
	r.main = r.vm.NewFunction(func(c vm.Call) int {
		c.Push(c.Load(program))
		c.Call(0, 0)
		return 0
	})
	return r.do(e, j)
}

// execute calls the job's function.
func (in *instance) execute(c vm.Call) int {
	r := in.runner
	c.Push(in.callbacks[strings.ToLower(r.script.name)])
	pushList(c, r.keys)
	pushList(c, r.argv)
	c.Call(2, 1)
	r.reply(c)
	return 0
}

// callFunction runs a job whose script is a function.
func (e *engine) callFunction(j job) error {
	l := j.script.library
	if l.instance == nil {
		// No time limit: the code has passed it once, and a busy moment must not fail it now.
		again := job{tx: j.tx, script: j.script, request: j.request, logged: maxLogLines}
		in, _, err := e.load(again, l.source)
		if err != nil {
			return err
		}
		e.instances.add(l, in)
	}
	failure := l.instance.runner.do(e, j)
	err := describe(failure, j.script, l.instance.runner.wrote)
	if failure != nil && failure.Halt != nil {
		e.instances.drop(l)
	} else if !e.instances.remeasure(l.instance) {
		e.instances.drop(l)
		err = errOvergrown
	}
	return err
}

// instances accounts for the memory of all instances. The Annex's lock guards it.
type instances struct {
	bytes  atomic.Int64 // so that INFO needs no lock
	growth int64
}

func (all *instances) add(l *library, in *instance) {
	l.instance = in
	all.bytes.Add(in.loadedBytes)
}

func (all *instances) drop(l *library) {
	if in := l.instance; in != nil {
		all.bytes.Add(-in.loadedBytes - in.growth)
		all.growth -= in.growth
		l.instance = nil
	}
}

// remeasure reports whether there is room for what an instance keeps after a call.
func (all *instances) remeasure(in *instance) bool {
	gained := max(in.programSize+in.runner.vm.Footprint()-in.loadedBytes, 0) - in.growth
	if gained == 0 {
		return true
	}
	in.growth += gained
	all.growth += gained
	all.bytes.Add(gained)
	return all.growth <= maxGrowth
}
