package journal

import (
	"bytes"
	"runtime"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
)

// Draft is a record that is written bit by bit. It lies in the very buffers that will
// be its Raft entries, so a long record is copied once on its way into the log.
type Draft struct {
	journal *Journal
	// Each piece is headerRoom spare bytes and one fragment. All but the last are full.
	pieces [][]byte
	size   int

	// Once it is queued, the journal's lock guards it.
	seq     uint64
	lentOut int // the log may still hold the pieces before this one
}

// Draft begins a record. It takes its place in the order only at End.
func (j *Journal) Draft() *Draft { return &Draft{journal: j} }

// Add copies p to the end of the record.
func (d *Draft) Add(p []byte) {
	for len(p) > 0 {
		used := d.size % entry.MaxBody
		if used == 0 {
			runtime.Gosched() // heartbeats cannot interrupt a copy
			d.pieces = append(d.pieces, make([]byte, headerRoom, headerRoom+entry.MaxBody))
		}
		n, last := min(len(p), entry.MaxBody-used), len(d.pieces)-1
		d.pieces[last] = append(d.pieces[last], p[:n]...)
		d.size, p = d.size+n, p[n:]
	}
}

// End queues the record and returns its sequence number.
func (d *Draft) End() uint64 {
	if d.size == 0 {
		return d.journal.enqueue(nil, nil)
	}
	if fitsEntry(d.size) {
		return d.journal.enqueue(d.pieces[0][headerRoom:], nil)
	}
	// The log counts an entry by its length, so the last must not hide much spare room.
	if last := &d.pieces[len(d.pieces)-1]; len(*last) < entry.MaxBody/2 {
		*last = bytes.Clone(*last)
	}
	return d.journal.enqueue(nil, d)
}

// cut returns the fragment that begins at offset.
func (d *Draft) cut(term uint64, offset int) Cut {
	i := offset / entry.MaxBody
	if i < d.lentOut {
		d.pieces[i] = bytes.Clone(d.pieces[i]) // the entry of an earlier term must keep its header
	}
	d.lentOut = max(d.lentOut, i+1)

	var room [headerRoom]byte
	header := frame.AppendUints(entry.Header(room[:0], entry.Fragment, term), d.seq, uint64(offset), uint64(d.size))
	data := d.pieces[i][headerRoom-len(header):]
	copy(data, header)
	return Cut{Data: data, Offset: min(offset+entry.MaxBody, d.size) % d.size}
}
