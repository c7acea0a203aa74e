package generic

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// A payload is dumpHeader, the value, and the XXH3 hash of both.
const (
	dumpHeader   = "SHOAL" + string(rune(core.FormatVersion))
	checksumSize = 8
)

func dump(tx *core.Tx, args [][]byte) error {
	it := tx.Find(args[1])
	if !it.Exists() {
		tx.Out.Null()
		return nil
	}
	tx.Out.Bulk(Payload(it, tx.Scratch(it.Size())))
	return nil
}

// Payload returns what DUMP says of a key that exists. It may use the room of an empty buffer.
func Payload(it *core.Item, room []byte) []byte {
	payload := it.Dump(append(room, dumpHeader...))
	return binary.LittleEndian.AppendUint64(payload, xxh3.Hash(payload))
}

func unwrap(payload []byte) (value []byte, ok bool) {
	end := len(payload) - checksumSize
	if end < len(dumpHeader) || string(payload[:len(dumpHeader)]) != dumpHeader {
		return nil, false
	}
	return payload[len(dumpHeader):end], binary.LittleEndian.Uint64(payload[end:]) == xxh3.Hash(payload[:end])
}

type restoreOptions struct {
	replace         bool
	unit            arg.Unit
	idle, frequency int64 // -1 if not given
}

func parseRestore(words [][]byte) (o restoreOptions, err error) {
	o = restoreOptions{unit: arg.PX, idle: -1, frequency: -1}
	for ; len(words) > 0 && err == nil; words = words[1:] {
		switch word := words[0]; {
		case core.Is(word, "replace"):
			o.replace = true
		case core.Is(word, "absttl"):
			o.unit = arg.PXAT
		case core.Is(word, "idletime") && len(words) > 1 && o.frequency < 0:
			words = words[1:]
			if o.idle, err = core.Int(words[0]); o.idle < 0 {
				err = protocol.Error("ERR Invalid IDLETIME value, must be >= 0")
			}
		case core.Is(word, "freq") && len(words) > 1 && o.idle < 0:
			words = words[1:]
			if o.frequency, err = core.Int(words[0]); o.frequency < 0 || o.frequency > math.MaxUint8 {
				err = protocol.Error("ERR Invalid FREQ value, must be >= 0 and <= 255")
			}
		default:
			err = protocol.ErrSyntax
		}
	}
	return o, err
}

func (o restoreOptions) deadline(ttl []byte, now int64) (int64, error) {
	n, err := core.Int(ttl)
	if err != nil || n == 0 {
		return 0, err
	}
	if n < 0 {
		return 0, protocol.Error("ERR Invalid TTL value, must be >= 0")
	}
	return o.unit.Positive(ttl, now, "restore")
}

func restore(tx *core.Tx, args [][]byte) error {
	o, err := parseRestore(args[4:])
	if err != nil {
		return err
	}
	it := tx.Find(args[1])
	if it.Exists() && !o.replace {
		return protocol.Error("BUSYKEY Target key name already exists.")
	}
	deadline, err := o.deadline(args[2], tx.Now())
	value, ok := unwrap(args[3])
	if ttl, isInt := protocol.ParseInt(args[2]); !ok && isInt && ttl >= 0 {
		return protocol.Error("ERR DUMP payload version or checksum are wrong")
	}
	if err != nil {
		return err
	}
	tx.Out.OK()
	if deadline != 0 && deadline <= tx.Now() {
		it.Drop()
		return nil
	}
	err = load(it, value, deadline, "restore")
	if refusal, refused := errors.AsType[protocol.Error](err); refused {
		return refusal
	} else if err != nil {
		return protocol.Error("ERR Bad data format")
	}
	if frequency, _ := it.Usage(); o.idle >= 0 {
		it.SetUsage(frequency, o.idle)
	} else if o.frequency >= 0 {
		it.SetUsage(int(o.frequency), 0)
	}
	return nil
}
