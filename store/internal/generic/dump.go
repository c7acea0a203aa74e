package generic

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// A payload is in Redis's format, or in Shoal's own: ownHeader, the value, and the XXH3 hash of both.
// The first release knows only that. Nodes send it to each other, since it is the quicker to load.
const (
	ownHeader    = "SHOAL" + string(rune(core.FormatVersion)) // no payload of Redis begins so
	checksumSize = 8
)

const (
	errChecksum protocol.Error = "ERR DUMP payload version or checksum are wrong"
	errBadData  protocol.Error = "ERR Bad data format"
)

func dump(tx *core.Tx, args [][]byte) error {
	switch it := tx.Find(args[1]); {
	case !it.Exists():
		tx.Out.Null()
	case tx.Allows(core.RedisPayloads):
		tx.Out.Bulk(RedisPayload(it, tx.Scratch(it.Size())))
	default:
		tx.Out.Bulk(OwnPayload(it, tx.Scratch(it.Size())))
	}
	return nil
}

// RedisPayload returns the value of a key that exists, in the oldest of Redis's forms that holds it.
// It may use the room of an empty buffer.
func RedisPayload(it *core.Item, room []byte) []byte {
	if it.Type() == core.String {
		return rdb.AppendStringPayload(room, it.Bytes())
	}
	t, elements := it.Elements()
	payload, err := rdb.AppendPayload(room, t, elements)
	if err != nil {
		panic("generic: a stored value cannot be written: " + err.Error())
	}
	return payload
}

// OwnPayload is RedisPayload for Shoal's own format.
func OwnPayload(it *core.Item, room []byte) []byte {
	payload := it.Dump(append(room, ownHeader...))
	return binary.LittleEndian.AppendUint64(payload, xxh3.Hash(payload))
}

// contents is a payload whose checksum is right.
type contents struct {
	dump     []byte // if it is in Shoal's own format
	kind     rdb.Type
	elements rdb.Elements
}

func unwrap(payload []byte) (c contents, err error) {
	if !bytes.HasPrefix(payload, []byte(ownHeader)) {
		c.kind, c.elements, err = rdb.ParsePayload(payload)
		return c, err
	}
	end := len(payload) - checksumSize
	if end < len(ownHeader) || binary.LittleEndian.Uint64(payload[end:]) != xxh3.Hash(payload[:end]) {
		return c, errChecksum
	}
	return contents{dump: payload[len(ownHeader):end]}, nil
}

// refusal returns the reply to a payload that cannot be restored.
func refusal(err error) error {
	if reply, isReply := errors.AsType[protocol.Error](err); isReply {
		return reply
	}
	switch {
	case errors.Is(err, rdb.ErrChecksum), errors.Is(err, rdb.ErrVersion):
		return errChecksum
	case errors.Is(err, rdb.ErrUnsupported):
		return errBadData + ": " + protocol.Error(errors.Unwrap(err).Error())
	}
	return errBadData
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
	deadline, deadlineErr := o.deadline(args[2], tx.Now())
	c, err := unwrap(args[3])
	if ttl, isInt := protocol.ParseInt(args[2]); err != nil && isInt && ttl >= 0 {
		return refusal(err)
	}
	if deadlineErr != nil {
		return deadlineErr
	}
	if c.elements == nil {
		err = replace(tx, it, deadline, func() error { return it.Load(c.dump, deadline) })
	} else {
		err = restoreFromRedis(tx, it, c, deadline, args)
	}
	if err != nil {
		return refusal(err)
	}
	if tx.Out.OK(); it.Exists() {
		o.setUsage(it)
	}
	return nil
}

// replace runs put, unless the key's deadline has passed: then it deletes the key.
func replace(tx *core.Tx, it *core.Item, deadline int64, put func() error) error {
	if deadline != 0 && deadline <= tx.Now() {
		it.Drop()
		return nil
	}
	return supplant(it, "restore", put)
}

// restoreFromRedis has replicas restore the same value from Shoal's own format.
func restoreFromRedis(tx *core.Tx, it *core.Item, c contents, deadline int64, args [][]byte) error {
	const room = 32 << 10 // for any packed collection
	value, err := tx.Build(c.kind, c.elements, tx.Scratch(room))
	if err != nil {
		return err
	}
	existed := it.Exists()
	if err := replace(tx, it, deadline, func() error { return it.Put(value, deadline) }); err != nil {
		return err
	}
	switch {
	case !tx.Recording():
	case it.Exists():
		effect := slices.Clone(args)
		effect[3] = OwnPayload(it, tx.Scratch(it.Size()))
		tx.Effect(it, effect...)
	case existed:
		tx.EffectValue(it)
	}
	return nil
}

func (o restoreOptions) setUsage(it *core.Item) {
	if frequency, _ := it.Usage(); o.idle >= 0 {
		it.SetUsage(frequency, o.idle)
	} else if o.frequency >= 0 {
		it.SetUsage(int(o.frequency), 0)
	}
}
