package script

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/script/vm"
)

// maxReplyDepth bounds the nesting of a script's reply, which may hold itself.
const maxReplyDepth = 1000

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
		r.L.Push(vm.Number(n))
	case kind == '+':
		r.wrap("ok", vm.Copy(r.Call, line))
	case kind == '-':
		r.wrap("err", vm.Copy(r.Call, line))
	case kind == ',':
		f, _ := vm.ParseNumber(string(line))
		r.wrap("double", vm.Number(f))
	case kind == '#':
		r.L.Push(lua.LBool(line[0] == 't'))
	case kind == '_':
		r.L.Push(lua.LNil)
	case n < 0:
		r.L.Push(lua.LFalse)
	case kind == '$':
		r.L.Push(vm.Copy(r.Call, r.body(n)))
	case kind == '=':
		format, text, _ := bytes.Cut(r.body(n), []byte(":"))
		fields := r.Pair("string", vm.Copy(r.Call, text))
		r.wrap("verbatim_string", fields)
		r.Set(fields, lua.LString("format"), vm.Copy(r.Call, format))
	case kind == '%', kind == '~':
		r.pushKeyed(kind, int(n))
	default:
		list := r.NewList(int(n))
		r.L.Push(list)
		for i := range int(n) {
			r.push()
			r.SetAt(list, i+1, r.L.Get(-1))
			r.L.Pop(1)
		}
	}
}

func (r *replyReader) wrap(name string, value vm.Value) { r.L.Push(r.Pair(name, value)) }

func (r *replyReader) body(n int64) (body []byte) {
	body, r.rest = r.rest[:n], r.rest[n+2:]
	return body
}

func (r *replyReader) pushKeyed(kind byte, n int) {
	t := r.NewList(0)
	r.wrap(map[byte]string{'%': "map", '~': "set"}[kind], t)
	for range n {
		if r.push(); kind == '%' {
			r.push()
		} else {
			r.L.Push(lua.LTrue)
		}
		r.Set(t, r.L.Get(-2), r.L.Get(-1))
		r.L.Pop(2)
	}
}

// replyWriter turns what a script returns into its reply.
type replyWriter struct {
	vm.Call
	out      *protocol.Writer
	counted  int  // the length up to which out is charged for
	booleans bool // the script has chosen RESP3
}

// reserve charges for what has been written, and for n bytes that will be.
func (w *replyWriter) reserve(n int) {
	if end := len(w.out.Buf) + n; end > w.counted {
		w.Pin(end - w.counted)
		w.counted = end
	}
}

func (w *replyWriter) write(v vm.Value, depth int) {
	text, _ := v.(lua.LString)
	w.reserve(len(text))
	w.Work(1)
	switch v := v.(type) {
	case lua.LString:
		w.out.BulkString(string(v))
	case lua.LNumber:
		w.out.Int(vm.Truncate(float64(v)))
	case lua.LBool:
		if w.booleans {
			w.out.Bool(bool(v))
		} else if v {
			w.out.Int(1)
		} else {
			w.out.Null()
		}
	case *vm.Table:
		if depth == maxReplyDepth {
			w.out.Error("ERR reached lua stack limit")
		} else if vm.Extent(v) == vm.Len(v) || !w.writeTyped(v, depth) {
			w.writeList(v, depth)
		}
	default:
		w.out.Null()
	}
}

func (w *replyWriter) writeList(t *vm.Table, depth int) {
	n := 0
	for vm.At(t, n+1) != lua.LNil {
		n++
	}
	w.out.Array(n)
	for i := range n {
		w.write(vm.At(t, i+1), depth+1)
	}
}

func fieldOf[T vm.Value](t *vm.Table, name string) (value T, found bool) {
	if t != nil {
		value, found = t.RawGetString(name).(T)
	}
	return value, found
}

// writeTyped writes a table whose field names a type of reply, and reports whether it is one.
func (w *replyWriter) writeTyped(t *vm.Table, depth int) bool {
	verbatim, _ := fieldOf[*vm.Table](t, "verbatim_string")
	format, hasFormat := fieldOf[lua.LString](verbatim, "format")
	if text, ok := fieldOf[lua.LString](t, "err"); ok {
		w.out.Error(strings.TrimRight(strings.TrimPrefix(upToZero(text), "-"), "\r\n"))
	} else if text, ok := fieldOf[lua.LString](t, "ok"); ok {
		w.out.Simple(upToZero(text))
	} else if f, ok := fieldOf[lua.LNumber](t, "double"); ok {
		w.out.Double(float64(f))
	} else if digits, ok := fieldOf[lua.LString](t, "big_number"); ok {
		w.writeBigNumber(strings.NewReplacer("\r", " ", "\n", " ").Replace(string(digits)))
	} else if text, ok := fieldOf[lua.LString](verbatim, "string"); ok && hasFormat {
		w.writeVerbatim(upToZero(format), string(text))
	} else if pairs, ok := fieldOf[*vm.Table](t, "map"); ok {
		w.writeKeyed(pairs, true, depth)
	} else if members, ok := fieldOf[*vm.Table](t, "set"); ok {
		w.writeKeyed(members, false, depth)
	} else {
		return false
	}
	return true
}

// upToZero cuts a string where C would.
func upToZero(s lua.LString) string {
	text, _, _ := strings.Cut(string(s), "\x00")
	return text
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
	w.Work(vm.Extent(t))
	n := 0
	for range vm.All(t) {
		n++
	}
	if withValues {
		w.out.Map(n)
	} else {
		w.out.Set(n)
	}
	for key, value := range vm.All(t) {
		if w.write(key, depth+1); withValues {
			w.write(value, depth+1)
		}
	}
}
