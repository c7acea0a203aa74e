package core

import (
	"io"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

const (
	spoolBuckets = 256
	// spoolMarks is how many kinds of keys mayHave tells apart.
	spoolMarks = 1 << 20
)

// SpillFile is a temporary file, which is gone once it is closed.
type SpillFile interface {
	io.ReaderAt
	io.WriteCloser
}

// spool keeps the steps of a Merger in a file, so that all those of one key are in one bucket, in their order.
type spool struct {
	file       SpillFile
	size       int64
	chunkBytes int
	buckets    [spoolBuckets]bucket
	// renamed has the keys to which a value was renamed. They go on in the bucket that has its patches.
	renamed map[place]int
	marks   [spoolMarks / 8]byte
	buf     []byte
}

// bucket is chunks of the file, and then what has yet to be written.
type bucket struct {
	chunks []chunk
	rest   []byte
}

type chunk struct {
	offset int64
	size   int
}

func newSpool(file SpillFile, chunkBytes int) *spool {
	return &spool{file: file, chunkBytes: chunkBytes, renamed: map[place]int{}}
}

func (s *spool) close() { _ = s.file.Close() } // nothing in it is wanted any more

func (s *spool) bucketOf(slot int, key []byte) int {
	if bucket, found := s.renamed[place{slot, string(key)}]; found {
		return bucket
	}
	return int(table.Hash(key) >> 24 % spoolBuckets)
}

func markOf(key []byte) (index int, bit byte) {
	mark := table.Hash(key) % spoolMarks
	return int(mark / 8), 1 << (mark % 8)
}

// mayHave returns false only if no step of the key has been added.
func (s *spool) mayHave(key []byte) bool {
	index, bit := markOf(key)
	return s.marks[index]&bit != 0
}

func (s *spool) add(st step) error {
	if st.kind == stepClear {
		for bucket := range s.buckets {
			if err := s.addTo(bucket, st); err != nil {
				return err
			}
		}
		return nil
	}
	bucket := s.bucketOf(st.slot, st.key)
	if st.kind == stepRename {
		if err := s.add(step{slot: st.slot, kind: stepDelete, key: st.to, fields: wire.AppendBytes(nil, st.to)}); err != nil {
			return err
		}
		s.renamed[place{st.slot, string(st.to)}] = bucket
	}
	index, bit := markOf(st.key)
	s.marks[index] |= bit
	return s.addTo(bucket, st)
}

func (s *spool) addTo(bucket int, st step) error {
	b := &s.buckets[bucket]
	if b.rest = st.appendTo(b.rest); len(b.rest) < s.chunkBytes {
		return nil
	}
	n, err := s.file.Write(b.rest)
	b.chunks, s.size = append(b.chunks, chunk{s.size, n}), s.size+int64(n)
	b.rest = trimmed(b.rest, 2*s.chunkBytes)
	return err
}

// read hands a bucket's steps to take, a few at a time.
func (s *spool) read(bucket int, take func(steps []byte) error) error {
	b := &s.buckets[bucket]
	for _, c := range b.chunks {
		s.buf = slices.Grow(s.buf[:0], c.size)[:c.size]
		if n, err := s.file.ReadAt(s.buf, c.offset); n < c.size {
			return err
		}
		if err := take(s.buf); err != nil {
			return err
		}
	}
	return take(b.rest)
}
