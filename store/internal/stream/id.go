package stream

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

const errBadID protocol.Error = "ERR Invalid stream ID specified as stream command argument"

// id names an entry. No entry has the zero id.
type id struct{ ms, seq uint64 }

var maxID = id{math.MaxUint64, math.MaxUint64}

func (a id) less(b id) bool { return a.ms < b.ms || a.ms == b.ms && a.seq < b.seq }

func (a id) compare(b id) int { return cmp.Or(cmp.Compare(a.ms, b.ms), cmp.Compare(a.seq, b.seq)) }

func (a id) isZero() bool { return a == id{} }

// next returns the id after a. That after maxID is zero.
func (a id) next() id {
	if a.seq++; a.seq == 0 {
		a.ms++
	}
	return a
}

// prev is the reverse of next.
func (a id) prev() id {
	if a.seq--; a.seq == math.MaxUint64 {
		a.ms--
	}
	return a
}

func (a id) appendText(dst []byte) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, a.ms, 10), '-'), a.seq, 10)
}

func (a id) reply(out *protocol.Writer) {
	var text [41]byte
	out.Bulk(a.appendText(text[:0]))
}

func (a id) dump(dst []byte) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, a.ms), a.seq)
}

func loadID(r *wire.Reader) id { return id{r.Uint(), r.Uint()} }

func parsePart(text []byte) (uint64, bool) {
	n, err := strconv.ParseUint(string(bytes.TrimPrefix(text, []byte("+"))), 10, 64)
	return n, err == nil
}

// parseWith reads "ms-seq", or "ms", which stands for "ms-defaultSeq".
func parseWith(text []byte, defaultSeq uint64) (id, error) {
	const maxLength = 127
	if len(text) > maxLength {
		return id{}, errBadID
	}
	msText, seqText, hasSeq := bytes.Cut(text, []byte("-"))
	ms, ok := parsePart(msText)
	seq := defaultSeq
	if ok && hasSeq {
		seq, ok = parsePart(seqText)
	}
	if !ok {
		return id{}, errBadID
	}
	return id{ms, seq}, nil
}

func parseID(text []byte) (id, error) { return parseWith(text, 0) }

func parseIDs(args [][]byte) ([]id, error) {
	ids := make([]id, len(args))
	for i, text := range args {
		var err error
		if ids[i], err = parseID(text); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// parseLoose is parseWith that also takes "-" and "+" for the least and greatest ids.
func parseLoose(text []byte, defaultSeq uint64) (id, error) {
	switch string(text) {
	case "-":
		return id{}, nil
	case "+":
		return maxID, nil
	}
	return parseWith(text, defaultSeq)
}

func parseBound(text []byte, defaultSeq uint64) (bound id, open bool, err error) {
	if rest, open := bytes.CutPrefix(text, []byte("(")); open {
		bound, err = parseWith(rest, defaultSeq)
		return bound, true, err
	}
	bound, err = parseLoose(text, defaultSeq)
	return bound, false, err
}

// parseStart returns the first id of a range.
func parseStart(text []byte) (id, error) {
	start, open, err := parseBound(text, 0)
	switch {
	case err != nil || !open:
		return start, err
	case start == maxID:
		return id{}, protocol.Error("ERR invalid start ID for the interval")
	}
	return start.next(), nil
}

// parseRange returns the first and last ids of a range.
func parseRange(startText, endText []byte) (start, end id, err error) {
	if start, err = parseStart(startText); err != nil {
		return start, end, err
	}
	end, open, err := parseBound(endText, math.MaxUint64)
	switch {
	case err != nil || !open:
		return start, end, err
	case end.isZero():
		return start, end, protocol.Error("ERR invalid end ID for the interval")
	}
	return start, end.prev(), nil
}
