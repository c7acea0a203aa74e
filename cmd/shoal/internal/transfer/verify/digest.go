package verify

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/snapshot"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// roughness is how far two deadlines may differ, in milliseconds, if one was worked out from a time to live.
const roughness = 2000

// content is what a key holds, in a form that does not depend on its encoding. The zero content is a missing key.
type content struct {
	exists   bool
	kind     rdb.Type
	digest   uint64
	deadline int64
	rough    bool
	// nextChange is when it, or one of its fields, will expire, or 0.
	nextChange int64
}

func contentOf(v remote.Value, now int64) (content, error) {
	if v.Err != nil || v.Payload == nil {
		return content{}, v.Err
	}
	if snapshot.IsUnsupported(v.Payload) {
		return content{exists: true, kind: rdb.Other}, nil
	}
	kind, elements, err := rdb.ParsePayload(v.Payload)
	if err != nil {
		return content{}, err
	}
	c, err := digest(kind, elements, v.Deadline, now)
	c.rough = c.exists && v.Rough
	return c, err
}

// digest leaves out what has expired by now.
func digest(kind rdb.Type, elements rdb.Elements, deadline, now int64) (content, error) {
	if snapshot.Expired(deadline, now) {
		return content{}, nil
	}
	c := content{kind: kind, deadline: deadline, nextChange: deadline}
	var d digester
	d.hash.Reset()
	for e, err := range elements {
		if err != nil {
			return content{}, err
		}
		if snapshot.Expired(e.Deadline, now) {
			continue
		}
		if e.Deadline != 0 && (c.nextChange == 0 || e.Deadline < c.nextChange) {
			c.nextChange = e.Deadline
		}
		d.add(kind, e)
		c.exists = true
	}
	if !c.exists {
		return content{}, nil
	}
	c.digest = d.sum + d.hash.Sum64()
	return c, nil
}

type digester struct {
	hash xxhash.Digest // of what has an order
	sum  uint64        // of the hashes of what has none
	buf  []byte

	begun           bool
	group, consumer []byte
}

func (d *digester) add(kind rdb.Type, e *rdb.Element) {
	d.buf = d.buf[:0]
	switch kind {
	case rdb.String:
		d.addText(e.Value)
		return
	case rdb.List:
		d.words(e.Value)
		_, _ = d.hash.Write(d.buf) // it cannot fail
		return
	case rdb.Stream:
		d.describe(e)
	default:
		d.words(e.Name, e.Value)
		d.numbers(uint64(min(e.Deadline, protocol.MaxFieldDeadline)), math.Float64bits(e.Score+0)) // adding 0 drops the sign of -0
	}
	if len(d.buf) > 0 {
		d.sum += xxhash.Sum64(d.buf)
	}
}

func (d *digester) addText(text []byte) {
	// A HyperLogLog saves its count in its header, when and if it is asked for that.
	const countStart, countEnd = 8, 16
	if !d.begun && len(text) >= countEnd && bytes.HasPrefix(text, []byte("HYLL")) {
		_, _ = d.hash.Write(text[:countStart])
		text = text[countEnd:]
	}
	_, _ = d.hash.Write(text)
	d.begun = true
}

// describe takes the parts of a stream that a Redis replica would have exactly, of any version.
func (d *digester) describe(e *rdb.Element) {
	switch e.Part {
	case rdb.StreamEntry:
		d.words(e.Fields...)
	case rdb.StreamInfo:
	case rdb.Group:
		d.group = append(d.group[:0], e.Name...)
		d.words(d.group)
	case rdb.Consumer:
		d.consumer = append(d.consumer[:0], e.Name...)
		return // a master does not always pass on one that has nothing pending
	case rdb.Pending:
		d.words(d.group) // a master does not pass on every new delivery, so their times and counts may differ
	case rdb.Owned:
		d.words(d.group, d.consumer)
	default:
		return
	}
	d.numbers(uint64(e.Part), e.ID.Ms, e.ID.Seq)
}

func (d *digester) words(words ...[]byte) {
	for _, word := range words {
		d.buf = append(binary.AppendUvarint(d.buf, uint64(len(word))), word...)
	}
}

func (d *digester) numbers(numbers ...uint64) {
	for _, n := range numbers {
		d.buf = binary.AppendUvarint(d.buf, n)
	}
}

// differs says how the target's content is unlike the source's, or returns "".
func differs(source, target content) string {
	apart := max(source.deadline-target.deadline, target.deadline-source.deadline)
	switch {
	case !source.exists && !target.exists:
	case !target.exists:
		return "is missing from the target"
	case !source.exists:
		return onlyInTarget
	case source.kind != target.kind:
		return fmt.Sprintf("is a %v in the source, and a %v in the target", source.kind, target.kind)
	case source.digest != target.digest:
		return "has another value in the target"
	case apart > roughness, apart > 0 && !source.rough && !target.rough:
		return fmt.Sprintf("expires %s in the source, and %s in the target", when(source.deadline), when(target.deadline))
	}
	return ""
}

const onlyInTarget = "is only in the target"

func when(deadline int64) string {
	if deadline == 0 {
		return "never"
	}
	return "at " + time.UnixMilli(deadline).UTC().Format("2006-01-02 15:04:05.000")
}
