package rdb

import "iter"

// AppendLibraries appends the payload of FUNCTION DUMP: each library's source as in a file.
func AppendLibraries(dst []byte, sources []string) []byte {
	o := output{buf: dst}
	for _, source := range sources {
		o.byte(opLibrary)
		o.text([]byte(source))
	}
	return seal(o.buf, len(dst), redis70)
}

// ParseLibraries yields the source of each library in a payload of FUNCTION DUMP. An error ends them: ErrTooLong
// for a source over limit bytes. Any version is read, since a later one can only bring other items, which are ErrUnsupported.
func ParseLibraries(payload []byte, limit int) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		body, _, err := unseal(payload)
		if err != nil {
			yield("", err)
			return
		}
		d := borrowDecoder(body)
		defer d.release()
		for d.Left() > 0 {
			if source := d.library(limit); d.Err == nil && !yield(string(source), nil) {
				return
			}
		}
		if d.Err != nil {
			yield("", d.failure(nil))
		}
	}
}

func (d *decoder) library(limit int) []byte {
	if offset := d.Offset(); d.Byte() != opLibrary {
		d.failAt(offset, ErrUnsupported, "this is no library")
	}
	h := d.head()
	if isThere := h.stored <= uint64(d.Left()); isThere && h.size > uint64(limit) {
		d.failAt(h.offset, ErrTooLong, "a library has %d bytes", h.size)
	}
	return d.body(h, &d.value)
}
