package rdb

import (
	"encoding/binary"
	"math"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/packed"
)

// The versions of the format, by the first server that wrote each.
const (
	firstChecksum = 5 // older files end without one
	redis5        = 9
	redis70       = 10
	redis72       = 11
	redis74       = 12
	redis86       = 13
	redis88       = 14
	// Valkey shares the versions up to redis72. In its own, the later codes have other meanings than in Redis's.
	valkey9 = 80
)

func isKnown(version int) bool { return 1 <= version && version <= redis88 || version == valkey9 }

// A file is a header, and then items that each begin with one of these or with the code of a form.
const (
	opKeyMetadata = 0xf3 // of modules; in Valkey, a slot that is being imported
	opSlotInfo    = 0xf4
	opLibrary     = 0xf5
	opModuleAux   = 0xf7
	opIdle        = 0xf8
	opFrequency   = 0xf9
	opAux         = 0xfa
	opResize      = 0xfb
	opDeadlineMs  = 0xfc
	opDeadlineSec = 0xfd
	opSelect      = 0xfe
	opEnd         = 0xff
)

// A form is a type in one of its encodings. The numbers are Redis's codes.
type form uint16

const (
	formString        form = 0
	formList          form = 1
	formSet           form = 2
	formZsetText      form = 3
	formHash          form = 4
	formZset          form = 5
	formModule        form = 7
	formHashZipmap    form = 9
	formListZiplist   form = 10
	formSetIntset     form = 11
	formZsetZiplist   form = 12
	formHashZiplist   form = 13
	formQuicklist     form = 14 // of ziplists
	formStream        form = 15
	formHashListpack  form = 16
	formZsetListpack  form = 17
	formQuicklist2    form = 18 // of listpacks and single elements
	formStreamCounted form = 19 // adds the counts of entries added and read, and the greatest id deleted
	formSetListpack   form = 20
	formStreamActive  form = 21 // adds when a consumer was last active
	formHashTimed     form = 24
	formListpackTimed form = 25
	formStreamIdmp    form = 26 // adds idempotency
	formStreamNacked  form = 27 // adds nacked entries
	formArray         form = 28

	valkeyOnly      form = 0x100
	formValkeyTimed form = valkeyOnly + 22
)

// layout is what a form has in common with others.
type layout struct {
	Type
	packing packed.Format // if the value is one string that holds all elements
}

// layouts has nil for a code that means nothing.
var layouts = [2 * valkeyOnly]*layout{
	formString:        {Type: String},
	formList:          {Type: List},
	formListZiplist:   {List, packed.Ziplist},
	formQuicklist:     {Type: List},
	formQuicklist2:    {Type: List},
	formSet:           {Type: Set},
	formSetIntset:     {Set, packed.Intset},
	formSetListpack:   {Set, packed.Listpack},
	formZsetText:      {Type: SortedSet},
	formZset:          {Type: SortedSet},
	formZsetZiplist:   {SortedSet, packed.Ziplist},
	formZsetListpack:  {SortedSet, packed.Listpack},
	formHash:          {Type: Hash},
	formHashZipmap:    {Hash, packed.Zipmap},
	formHashZiplist:   {Hash, packed.Ziplist},
	formHashListpack:  {Hash, packed.Listpack},
	formHashTimed:     {Type: Hash},
	formListpackTimed: {Hash, packed.Listpack},
	formValkeyTimed:   {Type: Hash},
	formStream:        {Type: Stream},
	formStreamCounted: {Type: Stream},
	formStreamActive:  {Type: Stream},
	formStreamIdmp:    {Type: Stream},
	formStreamNacked:  {Type: Stream},
	formModule:        {Type: Other},
	formArray:         {Type: Other},
}

func formOf(code byte, version int) form {
	if version == valkey9 && form(code) > formStreamActive {
		return valkeyOnly + form(code)
	}
	return form(code)
}

// version returns the oldest that has a form which is written here.
func (f form) version() int {
	switch f {
	case formStreamCounted:
		return redis70
	case formStreamActive:
		return redis72
	case formHashTimed:
		return redis74
	case formStreamIdmp:
		return redis86
	case formStreamNacked:
		return redis88
	}
	return redis5
}

// A length begins with one of these. The zeros at the ends of the first two hold its top bits.
// A string is its length and its bytes, or begins with one of the last four.
const (
	length6Bits  = 0b00_000000
	length14Bits = 0b01_000000
	length32Bits = 0x80
	length64Bits = 0x81
	stringInt8   = 0xc0
	stringInt16  = 0xc1
	stringInt32  = 0xc2
	stringLZF    = 0xc3 // its lengths with and without compression follow
)

func appendLength(dst []byte, n uint64) []byte {
	switch {
	case n < 1<<6:
		return append(dst, length6Bits|byte(n))
	case n < 1<<14:
		return append(dst, length14Bits|byte(n>>8), byte(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(dst, length32Bits), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(dst, length64Bits), n)
}
