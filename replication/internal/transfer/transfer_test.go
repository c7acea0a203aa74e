package transfer

import (
	"bytes"
	"io"
	"math"
	"math/rand/v2"
	"slices"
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
	text   [parts]string
	stamps [parts]uint64
	onDump func(part int)
}

func (*texts) Parts() int { return parts }
func (m *texts) Reset()   { *m = texts{} }

func (m *texts) BeginLoad() {
	for part := range parts {
		m.text[part], m.stamps[part] = "", math.MaxUint64
	}
}

func (*texts) Expect([][]byte) {}

func (m *texts) Apply(seq uint64, record []byte) error {
	if part := record[0]; m.stamps[part] < seq {
		m.text[part], m.stamps[part] = m.text[part]+string(record), seq
	}
	return nil
}

func (m *texts) Dump(part int, dst []byte) ([]byte, uint64) {
	m.onDump(part)
	return append(dst, m.text[part]...), m.stamps[part]
}

func (m *texts) Load(part int, image []byte, stamp uint64) error {
	m.text[part], m.stamps[part] = string(image), stamp
	return nil
}

// master executes writes at once and commits them later.
type master struct {
	texts
	t   *testing.T
	log *raftlog.Log
}

func newMaster(t *testing.T) *master {
	m := &master{t: t, log: raftlog.New(roster.Marker{Facts: roster.Facts{Term: 1}})}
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

func (m *master) send(w io.Writer) (roster.Marker, error) {
	pin, from := m.log.Pin()
	defer pin.Release()
	return Send(m.t.Context(), w, &m.texts, m.log, pin, from)
}

func TestCopyUnderWritesEqualsTheStateAtItsMarker(t *testing.T) {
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
		received, err := Receive(&stream, &replica)
		require.NoError(t, err)
		require.Equal(t, sent, received)
		require.Equal(t, m.log.Last().Index, received.Seq, "seed %d", seed)
		require.True(t, m.text == replica.text, "seed %d", seed)
		require.Equal(t, "what follows", stream.String())
	}
}

func TestCopyFailsOnceItsPinIsBroken(t *testing.T) {
	m := newMaster(t)
	m.onDump = func(part int) {
		m.write(part, 1)
		m.write(part, 1)
		m.commit()
		m.log.BreakPins(0)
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
		_, err := Receive(bytes.NewReader(whole[:at]), &texts{})
		require.Error(t, err, "cut to %d bytes", at)
		damaged := slices.Clone(whole)
		damaged[at] ^= 1
		_, err = Receive(bytes.NewReader(damaged), &texts{})
		require.ErrorIs(t, err, frame.ErrDamaged, "byte %d", at)
	}
	_, err = Receive(bytes.NewReader(whole), Nothing{})
	assert.ErrorIs(t, err, frame.ErrDamaged)

	stream.Reset()
	require.NoError(t, frame.WriteJSON(&stream, frame.Format{Name: format.Name, Version: format.Version + 1}))
	_, err = Receive(&stream, &m.texts)
	assert.ErrorContains(t, err, "version 2")
	assert.NotEmpty(t, m.text[0], "the machine was not emptied for it")
}
