package script

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// maxReplyDepth bounds the nesting of a script's reply, which may hold itself.
const maxReplyDepth = 1000

// The fields by which a table stands for a type of reply.
var (
	keyOK        = vm.Constant("ok")
	keyErr       = vm.Constant("err")
	keyDouble    = vm.Constant("double")
	keyBigNumber = vm.Constant("big_number")
	keyVerbatim  = vm.Constant("verbatim_string")
	keyString    = vm.Constant("string")
	keyFormat    = vm.Constant("format")
	keyMap       = vm.Constant("map")
	keySet       = vm.Constant("set")
)

// replyReader turns a command's reply, which is well formed, into Lua values. It
// leaves each on the stack, where it is counted while it grows.
type replyReader struct {
	vm.Call
	rest []byte
}

func (r *replyReader) push() {
	kind, end := r.rest[0], bytes.IndexByte(r.rest, '\r')
	line := r.rest[1:end]
	r.rest = r.rest[end+2:]
	switch n, _ := protocol.ParseInt(line); {
	case kind == ':':
		r.Push(vm.Number(n))
	case kind == '+':
		r.wrap(keyOK, r.CopyBytes(line))
	case kind == '-':
		r.wrap(keyErr, r.CopyBytes(line))
	case kind == ',':
		f, _ := number.Parse(string(line))
		r.wrap(keyDouble, vm.Number(f))
	case kind == '#':
		r.Push(vm.Bool(line[0] == 't'))
	case kind == '_':
		r.Push(vm.Nil)
	case n < 0:
		r.Push(vm.False)
	case kind == '$':
		r.Push(r.CopyBytes(r.body(n)))
	case kind == '=':
		format, text, _ := bytes.Cut(r.body(n), []byte(":"))
		fields := r.Pair(keyString, r.CopyBytes(text))
		r.wrap(keyVerbatim, fields.Value())
		r.Set(fields, keyFormat, r.CopyBytes(format))
	case kind == '%':
		r.pushKeyed(keyMap, int(n), r.push)
	case kind == '~':
		r.pushKeyed(keySet, int(n), func() { r.Push(vm.True) })
	default:
		list := r.NewList(int(n))
		r.Push(list.Value())
		for i := range int(n) {
			r.push()
			r.SetAt(list, i+1, r.Pop())
		}
	}
}

func (r *replyReader) wrap(key, value vm.Value) { r.Push(r.Pair(key, value).Value()) }

func (r *replyReader) body(n int64) (body []byte) {
	body, r.rest = r.rest[:n], r.rest[n+2:]
	return body
}

func (r *replyReader) pushKeyed(wrapper vm.Value, n int, pushValue func()) {
	t := r.NewTable(0, n)
	r.wrap(wrapper, t.Value())
	for range n {
		r.push()
		pushValue()
		value, key := r.Pop(), r.Pop()
		r.Set(t, key, value)
	}
}

// replyWriter turns what a script returns into its reply.
type replyWriter struct {
	vm.Call
	out      *protocol.Writer
	counted  int  // the length up to which out is charged for
	booleans bool // the script has chosen RESP3
	wrote    bool // the script has written or published
}

// reserve charges for what has been written, and for n bytes that will be.
func (w *replyWriter) reserve(n int) {
	if end := len(w.out.Buf) + n; end > w.counted {
		w.Pin(end - w.counted)
		w.counted = end
	}
}

func (w *replyWriter) write(v vm.Value, depth int) {
	text, _ := v.AsString()
	w.reserve(len(text))
	w.Work(1)
	switch v.Type() {
	case vm.TypeString:
		w.out.BulkString(text)
	case vm.TypeNumber:
		f, _ := v.AsNumber()
		w.out.Int(number.Truncate(f))
	case vm.TypeBoolean:
		if w.booleans {
			w.out.Bool(v.IsTrue())
		} else if v.IsTrue() {
			w.out.Int(1)
		} else {
			w.out.Null()
		}
	case vm.TypeTable:
		if t := v.AsTable(); depth == maxReplyDepth {
			w.out.Error("ERR reached lua stack limit")
		} else if !t.HasEntries() || !w.writeTyped(t, depth) {
			w.writeList(t, depth)
		}
	default:
		w.out.Null()
	}
}

func (w *replyWriter) writeList(t *vm.Table, depth int) {
	n := w.Prefix(t)
	w.out.Array(n)
	for i := range n {
		w.write(t.At(i+1), depth+1)
	}
}

// writeTyped writes a table whose field names a type of reply, and reports whether it is one.
func (w *replyWriter) writeTyped(t *vm.Table, depth int) bool {
	if text, ok := t.Get(keyErr).AsString(); ok {
		text = strings.TrimRight(strings.TrimPrefix(upToZero(text), "-"), "\r\n")
		if w.wrote && depth == 0 {
			text = afterWrite(text)
		}
		w.out.Error(text)
	} else if text, ok := t.Get(keyOK).AsString(); ok {
		w.out.Simple(upToZero(text))
	} else if f, ok := t.Get(keyDouble).AsNumber(); ok {
		w.out.Double(f)
	} else if digits, ok := t.Get(keyBigNumber).AsString(); ok {
		w.writeBigNumber(strings.NewReplacer("\r", " ", "\n", " ").Replace(digits))
	} else if format, text, ok := verbatimOf(t); ok {
		w.writeVerbatim(upToZero(format), text)
	} else if pairs := t.Get(keyMap).AsTable(); pairs != nil {
		w.writeKeyed(pairs, true, depth)
	} else if members := t.Get(keySet).AsTable(); members != nil {
		w.writeKeyed(members, false, depth)
	} else {
		return false
	}
	return true
}

func verbatimOf(t *vm.Table) (format, text string, ok bool) {
	fields := t.Get(keyVerbatim).AsTable()
	if fields == nil {
		return "", "", false
	}
	format, hasFormat := fields.Get(keyFormat).AsString()
	text, hasText := fields.Get(keyString).AsString()
	return format, text, hasFormat && hasText
}

// upToZero cuts a string where C would.
func upToZero(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}

func (w *replyWriter) writeBigNumber(digits string) {
	if w.out.Resp3 {
		w.out.Buf = fmt.Appendf(w.out.Buf, "(%s\r\n", digits)
	} else {
		w.out.BulkString(digits)
	}
}

func (w *replyWriter) writeVerbatim(format, text string) {
	if !w.out.Resp3 {
		w.out.BulkString(text)
		return
	}
	header := (format + "   ")[:3] + ":"
	w.out.Buf = append(w.out.Buf, "="+strconv.Itoa(len(header)+len(text))+"\r\n"+header+text+"\r\n"...)
}

func (w *replyWriter) writeKeyed(t *vm.Table, withValues bool, depth int) {
	w.Work(t.Extent())
	n := 0
	for range t.All() {
		n++
	}
	if withValues {
		w.out.Map(n)
	} else {
		w.out.Set(n)
	}
	for key, value := range t.All() {
		if w.write(key, depth+1); withValues {
			w.write(value, depth+1)
		}
	}
}
