package script

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

const (
	// callWork is about how many instructions a command is worth.
	callWork = 256
	// maxLogLines and maxLogLine bound what one run writes to the log.
	maxLogLines = 1000
	maxLogLine  = 4 << 10
	// replicateAll is REPL_ALL.
	replicateAll = 3
)

const (
	errNoCommand  protocol.Error = "ERR Please specify at least one argument for this redis lib call"
	errArgument   protocol.Error = "ERR Lua redis lib command arguments must be strings or integers"
	errUnknown    protocol.Error = "ERR Unknown Redis command called from script"
	errArity      protocol.Error = "ERR Wrong number of args calling Redis command from script"
	errNotAllowed protocol.Error = "ERR This Redis command is not allowed from script"
	errReadOnly   protocol.Error = "ERR Write commands are not allowed from read-only scripts."
)

var logLevels = []slog.Level{slog.LevelDebug, slog.LevelDebug, slog.LevelInfo, slog.LevelWarn}

func (r *runner) openRedis() {
	library := r.vm.Library(map[string]vm.Func{
		"call": r.call, "pcall": r.pcall, "setresp": r.setResp, "log": r.log, "acl_check_cmd": r.checkCommand,
		"sha1hex": sha1Hex, "error_reply": errorReply, "status_reply": statusReply, "set_repl": setRepl,
	})
	defineConstants(r.vm, library)
	for name, value := range map[string]int{"REPL_NONE": 0, "REPL_AOF": 1, "REPL_SLAVE": 2, "REPL_REPLICA": 2, "REPL_ALL": replicateAll} {
		r.vm.Define(library, name, vm.Number(value))
	}
	r.vm.Define(r.vm.Globals(), "redis", library.Freeze().Value())
}

// defineConstants gives a redis table those that even a library sees while it loads.
func defineConstants(m *vm.VM, library *vm.Table) {
	for level, name := range []string{"LOG_DEBUG", "LOG_VERBOSE", "LOG_NOTICE", "LOG_WARNING"} {
		m.Define(library, name, vm.Number(level))
	}
	m.Define(library, "REDIS_VERSION_NUM", vm.Number(0x080800))
	m.Define(library, "REDIS_VERSION", vm.Constant("8.8.0"))
}

// openForEval adds what functions lack. Effects are always what is replicated, and there is no debugger.
func (r *runner) openForEval() {
	library := r.vm.Globals().Get(vm.Constant("redis")).AsTable()
	r.vm.Define(library, "replicate_commands", r.vm.NewFunction(func(c vm.Call) int { return c.Return(vm.True) }))
	r.vm.Define(library, "breakpoint", r.vm.NewFunction(func(c vm.Call) int { return c.Return(vm.False) }))
	r.vm.Define(library, "debug", r.vm.NewFunction(func(vm.Call) int { return 0 }))
}

func errorTable(c vm.Call, err error) vm.Value {
	if _, coded := errors.AsType[protocol.Error](err); !coded {
		return c.Pair(keyErr, c.String("ERR "+err.Error())).Value()
	}
	return c.Pair(keyErr, c.String(err.Error())).Value()
}

// keyCounted is a note that Redis leaves for itself in a command's error. Scripts can see it.
var keyCounted = vm.Constant("ignore_error_stats_update")

func commandError(c vm.Call, err error) vm.Value {
	failure := errorTable(c, err)
	if !errors.Is(err, errNoCommand) && !errors.Is(err, errArgument) {
		c.Set(failure.AsTable(), keyCounted, vm.True)
	}
	return failure
}

func refuse(c vm.Call, text string) int { return c.Raise(errorTable(c, errors.New(text))) }

func (r *runner) call(c vm.Call) int {
	if err := r.command(c); err != nil {
		return c.Raise(commandError(c, err))
	}
	return 1
}

func (r *runner) pcall(c vm.Call) int {
	if err := r.command(c); err != nil {
		return c.Return(commandError(c, err))
	}
	return 1
}

// command runs the command that the arguments spell, and pushes its reply.
func (r *runner) command(c vm.Call) (err error) {
	defer r.trim()
	if err := r.collect(c); err != nil {
		return err
	}
	target, err := r.resolve()
	switch writes := target.flags&(core.Write|core.Publishes) != 0; {
	case err != nil:
		return err
	case target.flags&core.NoScript != 0:
		return errNotAllowed
	case writes && r.readOnly:
		return errReadOnly
	case writes && r.tx.Env().Replica:
		c.Halt(core.ErrReadOnly) // past any pcall, so that the master can run all of the script
	case writes && !r.meter.beginWrite():
		c.Halt(errKilled)
	}
	r.answer.Buf = r.answer.Buf[:0]
	c.Outside(func() { err = r.dispatch(target) })
	r.account(c, target)
	if err != nil {
		return err
	}
	reader := replyReader{Call: c, rest: r.answer.Buf}
	c.Pin(len(r.answer.Buf))
	reader.push()
	c.Pin(-len(r.answer.Buf))
	return nil
}

func (r *runner) trim() {
	if cap(r.text) > maxIdleBytes || cap(r.args) > maxIdleBytes/32 {
		r.text, r.args = nil, nil
	}
	if cap(r.answer.Buf) > maxIdleBytes {
		r.answer.Buf = nil
	}
}

// collect turns the arguments into r.args.
func (r *runner) collect(c vm.Call) error {
	count, size := c.Top(), 0
	if count == 0 {
		return errNoCommand
	}
	for i := range count {
		arg := c.Arg(i + 1)
		if !arg.IsText() {
			return errArgument
		}
		text, _ := arg.AsString()
		size += max(len(text), number.MaxLength)
	}
	c.Work(callWork)
	c.Scan(size)
	if size > cap(r.text) {
		c.Charge(size)
		r.text = make([]byte, 0, max(size, 256))
	}
	r.text, r.args = r.text[:0], r.args[:0]
	for i := range count {
		start := len(r.text)
		arg := c.Arg(i + 1)
		if text, ok := arg.AsString(); ok {
			r.text = append(r.text, text...)
		} else {
			f, _ := arg.AsNumber()
			r.text = protocol.AppendFloat(r.text, f) // every digit counts here, unlike in tostring
		}
		r.args = append(r.args, r.text[start:len(r.text):len(r.text)])
	}
	return nil
}

// target is a command of the store's, or else of the Host's.
type target struct {
	flags  core.Flags
	stored *core.Command
	hosted func(*protocol.Writer) error
}

func (r *runner) resolve() (t target, err error) {
	t.stored, err = r.tx.Catalog().Resolve(r.args)
	if t.stored != nil {
		t.flags = t.stored.Flags
	} else if err = nil; r.tx.Host != nil {
		t.flags, t.hosted, err = r.tx.Host.Resolve(r.args)
	}
	switch {
	case err != nil:
		return t, errArity
	case t.stored == nil && t.hosted == nil:
		return t, errUnknown
	}
	return t, nil
}

func (r *runner) dispatch(t target) error {
	if t.stored != nil {
		if r.script.flags.has(allowOOM) {
			defer r.tx.IgnoreFull()()
		}
		return r.tx.Call(t.stored, r.args, &r.answer)
	}
	if r.tx.OnCall != nil {
		if err := r.tx.OnCall(r.args); err != nil {
			return err
		}
	}
	return t.hosted(&r.answer)
}

// account charges the script for what its command has left to the end of the unit.
func (r *runner) account(c vm.Call, t target) {
	const messageOverhead = 128
	if r.meter.state.Load() == reading {
		return
	}
	if t.flags&core.Publishes != 0 {
		c.Pin(len(r.text) + messageOverhead)
	}
	grown := r.tx.Backlog() - r.backlog
	r.backlog += grown
	c.Pin(grown)
	// As in Redis, a script that has written is not refused memory, but here only so far.
	if excess := r.tx.DB().Excess(); excess > r.excess && excess-r.excess > r.meter.limit() {
		c.Halt(errFlooded)
	}
}

func (r *runner) setResp(c vm.Call) int {
	version, _ := c.ToNumber(c.Arg(1))
	switch {
	case c.Top() != 1:
		return refuse(c, "redis.setresp() requires one argument.")
	case version != 2 && version != 3:
		return refuse(c, "RESP version must be 2 or 3.")
	}
	r.answer.Resp3 = version == 3
	return 0
}

func (r *runner) log(c vm.Call) int {
	level, isNumber := c.ToNumber(c.Arg(1))
	switch {
	case c.Top() < 2:
		return refuse(c, "redis.log() requires two arguments or more.")
	case !isNumber:
		return refuse(c, "First argument must be a number (log level).")
	case !(level >= 0 && level < float64(len(logLevels))):
		return refuse(c, "Invalid log level.")
	}
	if r.logged++; r.tx.Host == nil || r.logged > maxLogLines {
		return 0
	}
	var line []byte
	for i := 2; i <= c.Top() && len(line) < maxLogLine; i++ {
		if word, ok := c.Arg(i).Text(); ok {
			line = append(append(line, word[:min(len(word), maxLogLine-len(line))]...), ' ')
		}
	}
	r.tx.Host.Log(logLevels[int(level)], "a script says", slog.String("text", strings.TrimSuffix(string(line), " ")))
	return 0
}

func (r *runner) checkCommand(c vm.Call) int {
	defer r.trim()
	err := r.collect(c)
	if err == nil {
		_, err = r.resolve()
	}
	switch {
	case errors.Is(err, errUnknown):
		return refuse(c, "Invalid command passed to redis.acl_check_cmd()")
	case errors.Is(err, errArity):
		return refuse(c, "Wrong number of args for redis.acl_check_cmd()")
	case err != nil:
		return c.Raise(errorTable(c, err))
	}
	return c.Return(vm.Bool(r.tx.Host == nil || r.tx.Host.Permits(r.args)))
}

func sha1Hex(c vm.Call) int {
	if c.Top() != 1 {
		return refuse(c, "wrong number of arguments")
	}
	text, _ := c.Arg(1).Text()
	c.Charge(len(text))
	digest := digestOf([]byte(text))
	return c.Return(c.CopyBytes(digest[:]))
}

func wrongReplyArguments(c vm.Call) bool {
	return c.Top() != 1 || c.Arg(1).Type() != vm.TypeString
}

const errReplyArguments protocol.Error = "ERR wrong number or type of arguments"

func errorReply(c vm.Call) int {
	if wrongReplyArguments(c) {
		return c.Return(errorTable(c, errReplyArguments))
	}
	text := strings.TrimPrefix(c.StringArg(1), "-")
	c.Scan(len(text))
	code, message, coded := strings.Cut(text, " ")
	if !coded {
		code, message = "ERR", text
	}
	return c.Return(errorTable(c, protocol.Error(code+" "+strings.Trim(message, "\r\n"))))
}

func statusReply(c vm.Call) int {
	if wrongReplyArguments(c) {
		return c.Return(errorTable(c, errReplyArguments))
	}
	return c.Return(c.Pair(keyOK, c.Arg(1)).Value())
}

// setRepl accepts any choice and replicates everything: a replica that lacked some
// writes would differ from its master.
func setRepl(c vm.Call) int {
	switch flags, _ := c.ToNumber(c.Arg(1)); {
	case c.Top() != 1:
		return refuse(c, "redis.set_repl() requires one argument.")
	case number.Truncate(flags)&^replicateAll != 0:
		return refuse(c, "Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
	}
	return 0
}
