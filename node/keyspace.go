package node

import (
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func (n *Node) openStore() {
	n.store = store.New(store.Options{})
	n.closers = append(n.closers, func() error { n.store.Close(); return nil })
}

// keyspace has replication copy the store a slot at a time.
type keyspace struct {
	*store.Store
	platform *platform.Platform
}

var (
	_ replication.Piecewise = keyspace{}
	_ replication.Versioned = keyspace{}
)

func (keyspace) Features() []string { return store.Features() }

func (keyspace) Parts() int    { return slots.Count }
func (k keyspace) Empty() bool { return k.Len() == 0 }

func (k keyspace) Dump(slot int, dst []byte) ([]byte, uint64) { return k.DumpSlot(slot, dst) }

func (k keyspace) Load(slot int, image []byte, appliedSeq uint64) error {
	return k.LoadSlot(slot, image, appliedSeq)
}

// Apply heeds the pace as a client does, or a replica's snapshot might never end.
func (k keyspace) Apply(seq uint64, record []byte) error {
	if lifted := k.Pace(store.ManySlots); lifted != nil {
		<-lifted
	}
	return k.Store.Apply(seq, record)
}

func (k keyspace) Size() int64 { return k.Memory().Dataset }

func (k keyspace) Cut(slot int) replication.Cutter {
	return &cutter{Copy: k.CopySlot(slot, store.CopyOptions{PieceBytes: k.platform.PieceBytes, Whole: true}), onPiece: k.platform.OnPiece}
}

func (k keyspace) LoadPiece(slot int, data []byte, piece replication.Piece) error {
	return k.Store.LoadPiece(slot, data, store.Piece{Last: piece.Last, AppliedSeq: piece.AppliedSeq, Covered: piece.Covered})
}

type cutter struct {
	*store.Copy
	onPiece func()
	begun   bool
}

func (c *cutter) Next(dst []byte) ([]byte, replication.Piece) {
	if c.begun && c.onPiece != nil {
		c.onPiece()
	}
	c.begun = true
	data, piece := c.Copy.Next(dst)
	return data, replication.Piece{Last: piece.Last, AppliedSeq: piece.AppliedSeq, Covered: piece.Covered}
}
