package frame

import (
	"encoding/binary"
	"fmt"

	"github.com/hashicorp/raft"
)

// AppendUints appends each value as a varint.
func AppendUints(dst []byte, values ...uint64) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

// AppendBytes appends b behind its length.
func AppendBytes(dst, b []byte) []byte {
	return Append(binary.AppendUvarint(dst, uint64(len(b))), b)
}

// AppendLog appends one Raft entry.
func AppendLog(dst []byte, l *raft.Log) []byte { return Append(AppendLogHeader(dst, l), l.Data) }

// AppendLogHeader is AppendLog without the entry's data, which must follow.
func AppendLogHeader(dst []byte, l *raft.Log) []byte {
	return AppendUints(dst, l.Index, l.Term, uint64(l.Type), uint64(len(l.Data)))
}

// Bit turns a flag into a field.
func Bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Fields reads a payload. After a failure it returns zeros, so check Err once at the end.
type Fields struct {
	Rest   []byte
	failed bool
}

// Uint reads a varint.
func (f *Fields) Uint() uint64 {
	v, n := binary.Uvarint(f.Rest)
	if n <= 0 {
		f.fail()
		return 0
	}
	f.Rest = f.Rest[n:]
	return v
}

// Bool reads a Bit.
func (f *Fields) Bool() bool { return f.Uint() != 0 }

// Bytes reads what AppendBytes wrote, without copying it.
func (f *Fields) Bytes() []byte {
	n := f.Uint()
	if n > uint64(len(f.Rest)) {
		f.fail()
		return nil
	}
	b := f.Rest[:n:n]
	f.Rest = f.Rest[n:]
	return b
}

// Log reads what AppendLog wrote, without copying its data.
func (f *Fields) Log() raft.Log {
	l := raft.Log{Index: f.Uint(), Term: f.Uint(), Type: raft.LogType(f.Uint()), Data: f.Bytes()}
	switch l.Type {
	case raft.LogCommand, raft.LogNoop, raft.LogBarrier, raft.LogConfiguration:
	default:
		f.fail() // the library panics on a type that it does not know
	}
	return l
}

// Err reports whether any field was missing or malformed.
func (f *Fields) Err() error {
	if f.failed {
		return fmt.Errorf("%w: malformed field", ErrDamaged)
	}
	return nil
}

func (f *Fields) fail() { f.Rest, f.failed = nil, true }
