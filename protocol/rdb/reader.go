package rdb

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/source"
)

// Kind says what an Entry is.
type Kind uint8

// The kinds of Entry. A Reader steps over hints of size, slot information and the data of modules that belongs to no key.
const (
	Key     Kind = iota // a key, whose value comes next
	Aux                 // a fact about the file, such as "redis-ver", "used-mem", "repl-stream-db" or "aof-base"
	Library             // a library of functions
)

// Entry is one item of a file.
type Entry struct {
	Kind Kind
	// Name is the key, or the name of an Aux.
	Name []byte
	// Text is the value of an Aux, or the source of a Library.
	Text []byte

	// The rest concerns a Key.
	Database int
	Deadline int64 // in Unix milliseconds, or 0; it may have passed
	Type     Type
	// TypeName says what a value of the type Other is: "array", or a module's name for it, such as "ReJSON-RL".
	TypeName string
}

var errNoValue = errors.New("rdb: there is no value to read")

// progress is how far the value of the last key has been read.
type progress uint8

const (
	noValue progress = iota // or it has been decoded
	unread
	kept // Payload has read it, and the source can go back
)

// Reader reads a file from its start to its end. After an error it returns only that error.
type Reader struct {
	d       decoder
	version int // 0 until the header has been read
	err     error

	entry      Entry
	name, text []byte // room for the entry
	database   int
	form       form
	layout     layout
	value      progress
}

// NewReader reads from src, and consumes nothing beyond the file's checksum. So a replication stream
// or an append-only file can be read on from src once Next has returned io.EOF. Give src 64 KB or more.
func NewReader(src *bufio.Reader) *Reader {
	return &Reader{d: decoder{Source: source.From(src), drains: true}}
}

// Offset returns how many bytes of the file have been read.
func (r *Reader) Offset() int64 { return r.d.Offset() }

// Next returns the next entry, which is valid until Next is called again, or io.EOF if the file has ended and its
// checksum is right. It steps over what was not read of the last key's value, also one of the type Other.
// That checks a value's outline, while Elements checks all of it.
func (r *Reader) Next() (*Entry, error) {
	if r.err == nil && r.value == unread {
		r.d.read(r.form, r.layout)
		r.noteFailure()
	}
	if r.err != nil {
		return nil, r.err
	}
	if r.version == 0 {
		r.readHeader()
	}
	r.entry, r.value = Entry{}, noValue
	for found := false; !found && r.d.Err == nil; {
		found = r.readItem()
	}
	if r.err = r.d.failure(nil); r.err != nil {
		return nil, r.err
	}
	return &r.entry, nil
}

// noteFailure is called after reading a value.
func (r *Reader) noteFailure() {
	if r.d.Err != nil {
		r.err = r.d.failure(r.key())
	}
}

func (r *Reader) key() []byte { return append([]byte{}, r.entry.Name...) }

func (r *Reader) readHeader() {
	const size = len("REDIS0009")
	header := string(r.d.Append(nil, uint64(size)))
	digits, isRedis := strings.CutPrefix(header, "REDIS")
	digits, isValkey := strings.CutPrefix(digits, "VALKEY")
	version, err := strconv.ParseUint(digits, 10, 16)
	r.version = int(version)
	switch {
	case err != nil || isRedis == isValkey:
		r.d.failAt(0, ErrDamaged, "this is no RDB file, which begins with REDIS or VALKEY and a version")
	case !isKnown(r.version) || isValkey != (r.version == valkey9):
		r.d.failAt(0, ErrVersion, "%s is not among those of Redis up to 8.8 and Valkey up to 9.1", header)
	}
}

// readItem reports whether what it has read completes r.entry.
func (r *Reader) readItem() (found bool) {
	d := &r.d
	offset := d.Offset()
	switch code := d.Byte(); code {
	case opEnd:
		r.readEnd()
	case opSelect:
		database := d.length()
		if r.database = int(database); database > math.MaxInt32 {
			d.failAt(offset, ErrDamaged, "there is no database %d", database)
		}
	case opDeadlineMs:
		r.entry.Deadline = deadlineOf(d.milliseconds())
	case opDeadlineSec:
		r.entry.Deadline = deadlineOf(int64(int32(d.Little(4))) * 1000)
	case opAux:
		r.entry = Entry{Kind: Aux, Name: d.body(d.head(), &r.name), Text: d.body(d.head(), &r.text)}
		return true
	case opLibrary:
		r.entry = Entry{Kind: Library, Text: d.body(d.head(), &r.text)}
		return true
	case opFrequency:
		d.Skip(1)
	case opIdle:
		d.length()
	case opResize:
		_, _ = d.length(), d.length() // keys, and those with a deadline
	case opSlotInfo:
		_, _, _ = d.length(), d.length(), d.length() // a slot, and the same
	case opModuleAux:
		d.moduleName()
		d.skipModuleData()
	case opKeyMetadata:
		if r.version == valkey9 {
			// The file has a part of those slots' keys, which still belong to another node.
			d.failAt(offset, ErrUnsupported, "Valkey saved this file while it was importing slots; save it again when that is over")
		}
		d.skipKeyMetadata()
	default:
		r.readKey(code)
		return true
	}
	return false
}

func (r *Reader) readKey(code byte) {
	d, e := &r.d, &r.entry
	r.form, r.layout = d.form(code, r.version)
	e.Kind, e.Database, e.Type = Key, r.database, r.layout.Type
	if e.Name = d.body(d.head(), &r.name); e.Type == Other {
		e.TypeName = d.typeName(r.form)
	}
	d.Mark()
	r.value = unread
}

func (r *Reader) readEnd() {
	d := &r.d
	if offset, sum := d.Offset(), d.Settle(); r.version >= firstChecksum {
		if stored := d.Little(checksumSize); !matches(stored, sum) {
			d.failAt(offset, ErrChecksum, "the file is damaged somewhere before its end")
		}
		d.Settle()
	}
	d.Fail(io.EOF)
}

// toValue goes to the start of the last key's value.
func (r *Reader) toValue() error {
	switch {
	case r.err != nil:
		return r.err
	case r.value == noValue:
		return errNoValue
	case r.entry.Type == Other:
		return &Error{Offset: r.Offset(), Key: r.key(), Err: fmt.Errorf("%w: %s", ErrUnsupported, r.entry.TypeName)}
	case r.value == kept:
		r.d.Rewind()
		r.value = unread
	}
	return nil
}

// Payload appends the value of the last key to dst, as a payload for RESTORE, without decoding it. If the value takes more
// than limit bytes in the file, it returns dst as it was and false. In either case Elements may still be called.
// For the type Other it returns ErrUnsupported, after which Next still works.
// Compression can make a value up to 88 times smaller than it is in memory.
func (r *Reader) Payload(dst []byte, limit int) (payload []byte, fits bool, err error) {
	if err := r.toValue(); err != nil {
		return dst, false, err
	}
	if !r.d.Keep(limit, func() { r.d.read(r.form, r.layout) }) {
		r.noteFailure()
		return dst, false, r.err
	}
	r.value = kept
	return seal(r.d.AppendKept(append(dst, byte(r.form))), len(dst), r.version), true, nil
}

// Elements decodes the value of the last key. It can be ranged over once. For the type Other it yields ErrUnsupported,
// after which Next still works.
func (r *Reader) Elements() Elements { return r.elements }

func (r *Reader) elements(yield func(*Element, error) bool) {
	if err := r.toValue(); err != nil {
		yield(nil, err)
		return
	}
	r.d.yield, r.value = yield, noValue
	r.d.read(r.form, r.layout)
	wanted := !r.d.skipping()
	r.d.yield = nil
	if r.noteFailure(); wanted && r.err != nil {
		yield(nil, r.err)
	}
}
