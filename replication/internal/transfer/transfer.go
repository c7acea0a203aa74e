// Package transfer copies a live machine, part by part, to a joining replica or
// into a snapshot file. It forks nothing and holds one piece of a part at a time.
//
// Parts are finished at different moments, so the entries that commit meanwhile are sent
// between the pieces. Each part comes with its applied sequence number, and the machine
// skips the records up to that. The stream goes on until all those records have committed,
// and ends with snapshot metadata. The receiver then holds exactly the state that this describes.
package transfer

import "github.com/shoal-cache/shoal/replication/internal/frame"

// Version 1 has each part as one image, and version 2 in pieces.
var (
	wholeFormat     = frame.Format{Name: "shoal-copy", Version: 1}
	piecewiseFormat = frame.Format{Name: "shoal-copy", Version: 2}
)

// chunkSize is both the most of an image or piece in a frame, and how much is written at once.
const chunkSize = 256 << 10

// The first field of each frame.
const (
	kindStart = iota + 1 // the start of an image or piece that goes on
	kindImage            // part, applied sequence number, and the rest of its image
	kindEntry
	kindSnapshotMeta
	kindPiece // part, applied sequence number, 1 if it is the part's last, percent of the whole copy, and the rest of the piece
)

// Machine is the state that a group replicates, in parts that are copied one at a time.
type Machine interface {
	// Parts returns how many parts there are.
	Parts() int
	// Apply applies a record to the parts whose applied sequence number is below seq, and raises that to seq.
	// It must copy what it keeps of the record.
	Apply(seq uint64, record []byte) error
	// Expect is a hint that these records will be applied next.
	Expect(records [][]byte)
	// Dump appends a part's image to dst. appliedSeq is the number of the last record in it.
	Dump(part int, dst []byte) (image []byte, appliedSeq uint64)
	// BeginLoad empties the machine, and has Apply skip each part until it is loaded.
	BeginLoad()
	// Load replaces a part with what Dump returned.
	Load(part int, image []byte, appliedSeq uint64) error
	// Reset empties the machine and sets every applied sequence number to 0.
	Reset()
}

// Piecewise is a Machine whose parts may be too large to be dumped at once.
type Piecewise interface {
	Machine
	// Size returns about how much all parts hold, in the unit of Piece.Covered.
	Size() int64
	// Cut begins to cut a part into pieces. It may be written meanwhile.
	Cut(part int) Cutter
	// LoadPiece is Load for a part's pieces, in their order.
	LoadPiece(part int, data []byte, piece Piece) error
}

// Cutter makes the pieces of a part.
type Cutter interface {
	// Next appends a piece to dst.
	Next(dst []byte) ([]byte, Piece)
	// Close may be called more than once.
	Close()
}

// Piece describes a piece.
type Piece struct {
	// Last says that the pieces so far add up to the part as it was after record AppliedSeq.
	Last       bool
	AppliedSeq uint64
	// Covered is about how much of the part they stand for. Only the sender knows it.
	Covered int64
}

// Nothing is the machine of a witness.
type Nothing struct{}

// Parts implements Machine.
func (Nothing) Parts() int { return 0 }

// Apply implements Machine.
func (Nothing) Apply(uint64, []byte) error { return nil }

// Expect implements Machine.
func (Nothing) Expect([][]byte) {}

// Dump implements Machine.
func (Nothing) Dump(_ int, dst []byte) ([]byte, uint64) { return dst, 0 }

// BeginLoad implements Machine.
func (Nothing) BeginLoad() {}

// Load implements Machine.
func (Nothing) Load(int, []byte, uint64) error { return nil }

// Reset implements Machine.
func (Nothing) Reset() {}
