// Package rdb reads and writes Redis's format for data: RDB files, and the payloads of DUMP and RESTORE.
//
// It reads what Redis 5 to 8.8 and Valkey to 9.1 write, in every encoding, and writes the oldest form that
// holds a value, from Redis 5 on. A value of any size passes through as a series of Elements, so memory
// grows only with the largest element, or the largest node that the source packed elements into.
package rdb

import (
	"errors"
	"fmt"
	"iter"
)

// Type is the type of a value, whatever its encoding.
type Type uint8

// The types. Other is any that Shoal lacks, such as a module's.
const (
	Other Type = iota
	String
	List
	Set
	SortedSet
	Hash
	Stream
)

// String returns what the command TYPE says.
func (t Type) String() string {
	return [...]string{"other", "string", "list", "set", "zset", "hash", "stream"}[t]
}

// Elements is a value. An error ends it. An Element and the bytes in it are valid only until the next is yielded.
type Elements = iter.Seq2[*Element, error]

// Element is one part of a value. Which fields count depends on the value's type:
//
//	String     Value, which is to be appended to those before it; there is at least one
//	List       Value, from the head to the tail
//	Set        Value
//	SortedSet  Value and Score
//	Hash       Name, Value and Deadline
//	Stream     see Part
//
// A reader does not notice if a member or a field comes twice, since that would take memory.
type Element struct {
	Name, Value []byte
	Score       float64
	Deadline    int64 // in Unix milliseconds, or 0; it may have passed

	Part   Part
	ID     ID
	Fields [][]byte // names and values, by turns

	// MaxDeleted is the greatest id that XDEL has removed.
	MaxDeleted ID
	// Time and Active are in Unix milliseconds.
	Time, Active int64
	Count        int64
	// Seconds and MaxSize are what XCFGSET calls IDMP-DURATION and IDMP-MAXSIZE.
	Seconds, MaxSize int64
	Duplicates       int64
}

// ID names an entry of a stream.
type ID struct{ Ms, Seq uint64 }

// Part says what an Element of a stream is. A stream's parts come in this order:
//
//	StreamEntry* StreamInfo (Group Pending* (Consumer Owned*)* Nacked*)* [(Producer Receipt*)* Idempotency]
//
// What an old form does not have, a reader fills in as Redis would.
type Part uint8

// The parts of a stream, with the fields of Element that each has.
const (
	// StreamEntry has ID and Fields. Count is 1 if it is the first of a node, which is what "XTRIM ~" removes
	// whole, and otherwise 0. A writer starts a node there, and also when one is full.
	StreamEntry Part = iota
	// StreamInfo has the last ID, MaxDeleted, and the Count of entries ever added.
	StreamInfo
	// Group has Name, the ID last delivered, and the Count of entries read, or -1 if that is unknown.
	Group
	// Pending has ID, the Time of the last delivery and the Count of deliveries. They come in the order of their ids.
	Pending
	// Consumer has Name, the Time at which it was last seen, and that at which it was last Active, or -1.
	Consumer
	// Owned has the ID of a Pending that belongs to the last Consumer.
	Owned
	// Nacked has the ID of a Pending that belongs to no consumer. They come in the order in which they are handed out.
	Nacked
	// Producer has Name, which Redis calls a pid.
	Producer
	// Receipt has Name, which Redis calls an iid, and the ID under which it was added. The oldest comes first.
	Receipt
	// Idempotency has Seconds, MaxSize, the Count of idempotent additions, and their Duplicates.
	// A stream that has never been used idempotently lacks it.
	Idempotency
)

// Error says where a file or a payload stops making sense.
type Error struct {
	// Offset counts the bytes before the part that is wrong.
	Offset int64
	// Key is the key whose value was being read, or nil.
	Key []byte
	// Err is one of the causes below or io.ErrUnexpectedEOF, or wraps one of them.
	Err error
}

// The causes of an Error. A failure of the source itself is returned as it is.
var (
	ErrDamaged     = errors.New("damaged data")
	ErrChecksum    = errors.New("wrong checksum")
	ErrVersion     = errors.New("unknown version")
	ErrUnsupported = errors.New("not supported")
	ErrTooLong     = errors.New("too long")
)

func (e *Error) Error() string {
	if e.Key == nil {
		return fmt.Sprintf("at offset %d: %v", e.Offset, e.Err)
	}
	return fmt.Sprintf("at offset %d, in the key %.200q: %v", e.Offset, e.Key, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }
