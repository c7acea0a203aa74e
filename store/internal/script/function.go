package script

import (
	"bytes"
	"errors"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/glob"
)

// This file is FCALL and the FUNCTION subcommands.

const (
	engineName = "LUA"
	// restoreLimit is how long all libraries of a FUNCTION RESTORE may take to load.
	restoreLimit = 10 * loadLimit
)

// librariesOf returns the libraries, to a command that has the UsesAnnex flag.
func librariesOf(tx *core.Tx) *librarySet {
	tx.SeeAnnex()
	return engineOf(tx.DB()).libraries.Load()
}

func fcall(readOnly bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		f := librariesOf(tx).function(args[1])
		if f == nil {
			return core.Errorf("Function not found")
		}
		keys, ok := protocol.ParseInt(args[2])
		if !ok {
			return core.Errorf("Bad number of keys provided")
		}
		if err := checkKeyCount(keys, args); err != nil {
			return err
		}
		return engineOf(tx.DB()).run(tx, f, readOnly, args, int(keys))
	}
}

func functionCrossesSlots(db *core.DB, args [][]byte) bool {
	f := engineOf(db).libraries.Load().function(args[1])
	return f != nil && f.flags.has(allowCrossSlotKeys)
}

// commit makes a change here and on the replicas, unless it is of nothing.
func commit(tx *core.Tx, c change) error {
	if len(c.removed)+len(c.added) == 0 {
		return nil
	}
	return tx.ChangeAnnex(c.appendTo(nil))
}

func functionLoad(tx *core.Tx, args [][]byte) error {
	options, source := args[2:len(args)-1], args[len(args)-1]
	for _, option := range options {
		if !core.Is(option, "replace") {
			return core.Errorf("Unknown option given: %.128s", option)
		}
	}
	if len(source) > maxSource {
		return errTooLong
	}
	replace, text := len(options) > 0, string(source)
	name, _, err := parseHeader(text)
	if err != nil {
		return err
	}
	if librariesOf(tx).byName[name] != nil && !replace {
		return core.Errorf("Library '%s' already exists", name)
	}
	l, err := engineOf(tx.DB()).examine(tx, text)
	if err != nil {
		return err
	}
	tx.Out.BulkString(name)
	return commit(tx, change{removed: []string{name}, added: []*library{l}})
}

func functionDelete(tx *core.Tx, args [][]byte) error {
	l := librariesOf(tx).byName[string(args[2])]
	if l == nil {
		return core.Errorf("Library not found")
	}
	tx.Out.OK()
	return commit(tx, change{removed: []string{l.name}})
}

func tooManyArguments(args [][]byte) error {
	return core.Errorf("unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.", args[1], bytes.ToUpper(args[0]))
}

func functionFlush(tx *core.Tx, args [][]byte) error {
	switch {
	case len(args) > 3:
		return tooManyArguments(args)
	case !isFlushMode(args[2:]):
		return core.Errorf("FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	tx.Out.OK()
	return commit(tx, change{removed: librariesOf(tx).names()})
}

func functionDump(tx *core.Tx, _ [][]byte) error {
	var sources []string
	for _, l := range librariesOf(tx).sorted() {
		sources = append(sources, l.source)
	}
	tx.Out.Bulk(rdb.AppendLibraries(nil, sources))
	return nil
}

func functionRestore(tx *core.Tx, args [][]byte) error {
	var flush, replace bool
	switch {
	case len(args) > 4:
		return tooManyArguments(args)
	case len(args) == 3 || core.Is(args[3], "append"):
	case core.Is(args[3], "flush"):
		flush = true
	case core.Is(args[3], "replace"):
		replace = true
	default:
		return core.Errorf("Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	present := librariesOf(tx)
	restored, err := examinePayload(tx, args[2])
	if err != nil {
		return err
	}
	c := change{added: restored.sorted()}
	if flush {
		c.removed = present.names()
	} else if replace {
		c.removed = restored.names()
	}
	tx.Out.OK()
	return commit(tx, c)
}

func examinePayload(tx *core.Tx, data []byte) (*librarySet, error) {
	set, began := newLibrarySet(), time.Now()
	for source, err := range rdb.ParseLibraries(data, maxSource) {
		switch {
		case errors.Is(err, rdb.ErrTooLong):
			return nil, errTooLong
		case errors.Is(err, rdb.ErrChecksum):
			return nil, protocol.Error("ERR DUMP payload version or checksum are wrong")
		case errors.Is(err, rdb.ErrUnsupported):
			return nil, protocol.Error("ERR given type is not a function")
		case err != nil:
			return nil, protocol.Error("ERR Failed loading library payload")
		case time.Since(began) > restoreLimit:
			return nil, errLoadTimeout
		}
		l, err := engineOf(tx.DB()).examine(tx, source)
		if err != nil {
			return nil, err
		}
		if set.byName[l.name] != nil {
			return nil, core.Errorf("Library '%s' already exists", l.name)
		}
		if err := set.add(l); err != nil {
			return nil, err
		}
	}
	return set, nil
}

func functionList(tx *core.Tx, args [][]byte) error {
	pattern, withCode, named := []byte("*"), false, false
	for i := 2; i < len(args); i++ {
		switch {
		case !withCode && core.Is(args[i], "withcode"):
			withCode = true
		case named || !core.Is(args[i], "libraryname"):
			return core.Errorf("Unknown argument %.128s", args[i])
		case i == len(args)-1:
			return core.Errorf("library name argument was not given")
		default:
			i++
			pattern, named = bytes.ToLower(args[i]), true
		}
	}
	var listed []*library
	for _, l := range librariesOf(tx).sorted() {
		if glob.Match(pattern, strings.ToLower(l.name)) {
			listed = append(listed, l)
		}
	}
	tx.Out.Array(len(listed))
	for _, l := range listed {
		writeLibrary(tx.Out, l, withCode)
	}
	return nil
}

func writeStrings(out *protocol.Writer, texts ...string) {
	for _, text := range texts {
		out.BulkString(text)
	}
}

func writeLibrary(out *protocol.Writer, l *library, withCode bool) {
	if withCode {
		out.Map(4)
	} else {
		out.Map(3)
	}
	writeStrings(out, "library_name", l.name, "engine", engineName, "functions")
	out.Array(len(l.functions))
	for _, f := range l.functions {
		writeFunction(out, f)
	}
	if withCode {
		writeStrings(out, "library_code", l.source)
	}
}

func writeFunction(out *protocol.Writer, f *script) {
	out.Map(3)
	writeStrings(out, "name", f.name, "description")
	if f.described {
		out.BulkString(f.description)
	} else {
		out.Null()
	}
	out.BulkString("flags")
	names := f.flags.names()
	out.Set(len(names))
	for _, name := range names {
		out.Simple(name)
	}
}

// functionStats takes no lock, so that it answers while a function runs.
func functionStats(tx *core.Tx, _ [][]byte) error {
	e, out := engineOf(tx.DB()), tx.Out
	out.Map(2)
	out.BulkString("running_script")
	e.writeSlowFunction(out)
	set := e.libraries.Load()
	out.BulkString("engines")
	out.Map(1)
	out.BulkString(engineName)
	out.Map(2)
	out.BulkString("libraries_count")
	out.Int(int64(len(set.byName)))
	out.BulkString("functions_count")
	out.Int(int64(len(set.functions)))
	return nil
}

// writeSlowFunction describes the function that is running long, of which there is one at most.
func (e *engine) writeSlowFunction(out *protocol.Writer) {
	e.mu.Lock() // the function cannot end meanwhile, so its arguments last
	defer e.mu.Unlock()
	for m := range e.slow {
		if m.job.script.kind() != function {
			continue
		}
		out.Map(3)
		writeStrings(out, "name", m.job.script.name, "command")
		out.Array(len(m.job.request))
		for _, arg := range m.job.request {
			out.Bulk(arg)
		}
		out.BulkString("duration_ms")
		out.Int(time.Since(m.began).Milliseconds())
		return
	}
	out.Null()
}
