package transfer

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

const parts = 4

// texts is a machine on which a record that is lost or repeated shows: each is appended to
// the part that its first byte names.
type texts struct {
	text        [parts]string
	appliedSeqs [parts]uint64
	onDump      func(part int)
}

func (*texts) Parts() int { return parts }
func (m *texts) Reset()   { *m = texts{} }

func (m *texts) BeginLoad() {
	for part := range parts {
		m.text[part], m.appliedSeqs[part] = "", math.MaxUint64
	}
}

func (*texts) Expect([][]byte) {}

func (m *texts) Apply(seq uint64, record []byte) error {
	if part := record[0]; m.appliedSeqs[part] < seq {
		m.text[part], m.appliedSeqs[part] = m.text[part]+string(record), seq
	}
	return nil
}

func (m *texts) Dump(part int, dst []byte) ([]byte, uint64) {
	m.onDump(part)
	return append(dst, m.text[part]...), m.appliedSeqs[part]
}

func (m *texts) Load(part int, image []byte, appliedSeq uint64) error {
	m.text[part], m.appliedSeqs[part] = string(image), appliedSeq
	return nil
}

// cutTexts sends each text in pieces, and calls onDump before each of them.
type cutTexts struct{ *texts }

const textPiece = chunkSize + 100

func (m cutTexts) Size() int64 { return int64(len(strings.Join(m.text[:], ""))) }

func (m cutTexts) Cut(part int) Cutter { return &textCutter{texts: m.texts, part: part} }

func (m cutTexts) LoadPiece(part int, data []byte, piece Piece) error {
	if m.text[part] += string(data); piece.Last {
		m.appliedSeqs[part] = piece.AppliedSeq
	}
	return nil
}

type textCutter struct {
	*texts
	part, sent int
}

func (c *textCutter) Next(dst []byte) ([]byte, Piece) {
	c.onDump(c.part)
	text, from := c.text[c.part], c.sent
	c.sent = min(from+textPiece, len(text))
	return append(dst, text[from:c.sent]...), Piece{Last: c.sent == len(text), AppliedSeq: c.appliedSeqs[c.part], Covered: int64(c.sent)}
}

func (*textCutter) Close() {}

// master executes writes at once and commits them later.
type master struct {
	texts
	t   *testing.T
	log *raftlog.Log
}

func newMaster(t *testing.T) *master {
	m := &master{t: t, log: raftlog.New(roster.SnapshotMeta{GroupState: roster.GroupState{Term: 1}})}
	m.onDump = func(int) {}
	return m
}

// write puts each record into an entry of its own, so its index is its sequence number.
func (m *master) write(part, size int) {
	seq := m.log.Last().Index + 1
	record := append([]byte{byte(part)}, bytes.Repeat([]byte{byte(seq)}, size)...)
	data := frame.AppendBytes(frame.AppendUints(entry.Header(nil, entry.Records, 1), seq), record)
	require.NoError(m.t, m.Apply(seq, record))
	require.NoError(m.t, m.log.StoreLog(&raft.Log{Index: seq, Term: 1, Data: data}))
}

func (m *master) commit() {
	last := m.log.Last().Index
	m.log.SetApplied(last, last)
	m.log.Trim(last)
}

func (m *master) send(w io.Writer) (roster.SnapshotMeta, error) {
	pin, from := m.log.Pin()
	defer pin.Release()
	return Send(m.t.Context(), w, Source{Machine: &m.texts, Log: m.log, Pin: pin, From: from})
}

func TestCopyUnderWritesEqualsTheStateAtItsEnd(t *testing.T) {
	for seed := range uint64(50) {
		random, m := rand.New(rand.NewPCG(seed, 0)), newMaster(t)
		m.onDump = func(part int) {
			for range random.IntN(6) {
				m.write(random.IntN(parts), []int{1, 10, chunkSize - 1}[random.IntN(3)])
				if random.IntN(3) == 0 {
					m.commit()
				}
			}
			if part == parts-1 {
				m.write(part, 1)
				go m.commit() // the copy must wait for it
			}
		}
		var stream bytes.Buffer
		sent, err := m.send(&stream)
		require.NoError(t, err)
		stream.WriteString("what follows")

		replica := texts{text: [parts]string{"left over"}}
		received, err := Receive(&stream, &replica, nil)
		require.NoError(t, err)
		require.Equal(t, sent, received)
		require.Equal(t, m.log.Last().Index, received.Seq, "seed %d", seed)
		require.True(t, m.text == replica.text, "seed %d", seed)
		require.Equal(t, "what follows", stream.String())
	}
}

// sendPieces copies a master whose parts applyFrame several pieces each, and are written between them.
func sendPieces(t *testing.T, seed uint64, source Source) (*master, *bytes.Buffer) {
	random, m := rand.New(rand.NewPCG(seed, 0)), newMaster(t)
	for part := range parts {
		m.write(part, random.IntN(3*textPiece))
	}
	m.commit()
	m.onDump = func(int) {
		m.write(random.IntN(parts), random.IntN(textPiece/4))
		m.commit()
	}
	source.Machine, source.Log = cutTexts{&m.texts}, m.log
	source.Pin, source.From = m.log.Pin()
	defer source.Pin.Release()
	var stream bytes.Buffer
	_, err := Send(t.Context(), &stream, source)
	require.NoError(t, err)
	return m, &stream
}

func TestPiecesUnderWritesAddUpToTheStateAtItsEnd(t *testing.T) {
	for seed := range uint64(10) {
		var board Board
		m, stream := sendPieces(t, seed, Source{Progress: board.Begin(Status{})})
		size, replica := int64(stream.Len()), texts{text: [parts]string{"left over"}}
		at, err := Receive(stream, cutTexts{&replica}, board.Begin(Status{}))
		require.NoError(t, err)
		require.Equal(t, m.log.Last().Index, at.Seq)
		require.True(t, m.text == replica.text, "seed %d", seed)
		for _, end := range board.List() {
			assert.InDelta(t, size, end.Bytes, 100) // the receiver leaves out the header
			assert.Equal(t, 99, end.Percent)
			assert.Equal(t, parts-1, end.Part)
		}
	}
}

func TestVersionOneIsWrittenOnRequestAndStillRead(t *testing.T) {
	m, stream := sendPieces(t, 1, Source{Whole: true})
	var older, newer texts
	_, err := Receive(bytes.NewReader(stream.Bytes()), &older, nil)
	require.NoError(t, err)
	_, err = Receive(stream, cutTexts{&newer}, nil)
	require.NoError(t, err)
	assert.True(t, m.text == older.text, "from version 1")
	assert.True(t, m.text == newer.text, "from version 2")

	_, stream = sendPieces(t, 1, Source{})
	_, err = Receive(stream, &older, nil)
	assert.ErrorIs(t, err, errOutOfPlace, "pieces, for a machine that takes none")
}

func TestCopyFailsOnceItsPinIsBroken(t *testing.T) {
	m := newMaster(t)
	m.onDump = func(part int) {
		m.write(part, 1)
		m.write(part, 1)
		m.commit()
		m.log.BreakPins(0, 0)
		m.commit()
	}
	_, err := m.send(io.Discard)
	assert.ErrorContains(t, err, "too far behind")
}

func TestCopyThatIsCutDamagedOrOfAnotherShapeIsRefused(t *testing.T) {
	m := newMaster(t)
	m.onDump = func(part int) { m.write(part, 3); m.commit() }
	var stream bytes.Buffer
	_, err := m.send(&stream)
	require.NoError(t, err)
	whole := stream.Bytes()
	for at := range whole {
		_, err := Receive(bytes.NewReader(whole[:at]), &texts{}, nil)
		require.Error(t, err, "cut to %d bytes", at)
		damaged := slices.Clone(whole)
		damaged[at] ^= 1
		_, err = Receive(bytes.NewReader(damaged), &texts{}, nil)
		require.ErrorIs(t, err, frame.ErrDamaged, "byte %d", at)
	}
	_, err = Receive(bytes.NewReader(whole), Nothing{}, nil)
	assert.ErrorIs(t, err, frame.ErrDamaged)

	stream.Reset()
	require.NoError(t, frame.WriteJSON(&stream, frame.Format{Name: piecewiseFormat.Name, Version: piecewiseFormat.Version + 1}))
	_, err = Receive(&stream, &m.texts, nil)
	assert.ErrorContains(t, err, "version 3")
	assert.NotEmpty(t, m.text[0], "the machine was not emptied for it")
}
