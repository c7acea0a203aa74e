package rdb

import (
	"errors"
	"fmt"
	"io"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/crc"
)

var errClosed = errors.New("rdb: the file has been closed")

// Writer writes a file. It has a buffer of its own. After an error it returns only that error.
//
// The file has the version of Redis 5, and each value the oldest form that holds it.
// So any later server loads the file, unless that holds something which the server lacks.
type Writer struct {
	out      output
	dst      io.Writer
	sum      uint64 // of all that has been spilled
	err      error
	database int // the last selected, or -1
}

// NewWriter begins a file.
func NewWriter(dst io.Writer) *Writer {
	w := &Writer{dst: dst, database: -1}
	w.out = output{buf: fmt.Appendf(nil, "REDIS%04d", redis5), spill: w.spill}
	return w
}

func (w *Writer) spill(data []byte) {
	if w.err == nil && len(data) > 0 {
		w.sum = crc.Update(w.sum, data)
		_, w.err = w.dst.Write(data)
	}
}

// fail returns the first error, of which err may be one.
func (w *Writer) fail(err error) error {
	if w.err == nil {
		w.err = err
	}
	return w.err
}

// Write adds an entry. For a Key it ranges over value twice, as AppendPayload does. For other kinds value is nil.
func (w *Writer) Write(e *Entry, value Elements) error {
	switch {
	case w.err != nil:
	case e.Kind == Aux:
		w.out.byte(opAux)
		w.out.text(e.Name)
		w.out.text(e.Text)
	case e.Kind == Library:
		w.out.byte(opLibrary)
		w.out.text(e.Text)
	default:
		return w.fail(w.writeKey(e, e.Type, value))
	}
	return w.err
}

func (w *Writer) writeKey(e *Entry, t Type, value Elements) error {
	shape, err := survey(t, value)
	if err != nil {
		return err
	}
	w.startKey(e, shape.form)
	return w.out.encode(t, shape, value)
}

func (w *Writer) startKey(e *Entry, f form) {
	if e.Database != w.database {
		w.database = e.Database
		w.out.byte(opSelect)
		w.out.length(uint64(e.Database))
	}
	if e.Deadline != 0 {
		w.out.byte(opDeadlineMs)
		w.out.little(uint64(e.Deadline))
	}
	w.out.byte(byte(f))
	w.out.text(e.Name)
}

// WritePayload adds a Key whose value is a payload. It ignores e.Type, and decodes only a payload of a later version than the file's.
func (w *Writer) WritePayload(e *Entry, payload []byte) error {
	v, err := openPayload(payload)
	if w.fail(err) != nil {
		return w.err
	}
	if v.version > redis5 {
		return w.fail(w.writeKey(e, v.Type, v.elements))
	}
	w.startKey(e, v.form)
	w.out.raw(v.body[v.start:])
	return w.err
}

// Close ends the file with its checksum. It does not close dst.
func (w *Writer) Close() error {
	w.out.byte(opEnd)
	w.out.flush()
	w.out.little(w.sum)
	w.out.flush()
	if w.err != nil {
		return w.err
	}
	w.err = errClosed
	return nil
}
