// Package hll holds the HyperLogLog commands. A sketch is a string in Redis's own
// format, so GET and SET carry it between the two, and both count the same.
//
// Redis's PFCOUNT saves its answer in the sketch. Here a read must not write, since
// it also runs on replicas, so recent counts are kept beside the keyspace.
package hll

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const writes = core.Write | core.DenyOOM

// Family is the HyperLogLog commands.
var Family = core.Family{
	Group: "hyperloglog",
	Commands: []*core.Command{
		{Name: "pfadd", Arity: -2, Flags: writes | core.Fast, Keys: core.FirstArg, Use: use.Inserts, Run: pfAdd, Summary: "Adds elements to a HyperLogLog."},
		{Name: "pfcount", Arity: -2, Flags: core.ReadOnly, Keys: core.AllArgs, Use: use.Keys{First: use.RW | use.Access}, Run: pfCount, Summary: "Estimates how many different elements HyperLogLogs have seen."},
		{Name: "pfdebug", Arity: 3, Flags: writes | core.Admin, Keys: core.KeyRange{First: 2, Last: 2, Step: 1}, Use: use.Keys{First: use.RW | use.Access}, Run: pfDebug, Summary: "Shows or changes how a HyperLogLog is encoded."},
		{Name: "pfmerge", Arity: -2, Flags: writes | core.ByValue, Keys: core.AllArgs, Use: use.Keys{First: use.RW | use.Access | use.Insert, Rest: use.RO | use.Access}, Run: pfMerge, Summary: "Adds HyperLogLogs to another."},
		{Name: "pfselftest", Arity: 1, Flags: core.Admin, Run: pfSelfTest, Summary: "Checks the accuracy of a HyperLogLog."},
	},
}

// open returns a nil sketch if the key is missing.
func open(tx *core.Tx, key []byte) (*core.Item, sketch, error) {
	it, err := tx.Open(key, core.String)
	if err != nil || !it.Exists() {
		return it, nil, err
	}
	s, err := asSketch(it.Bytes())
	return it, s, err
}

// draft returns a copy of s, or an empty sketch for nil, on which a command may still fail.
func draft(tx *core.Tx, s sketch) sketch {
	scratch := tx.Scratch(max(len(s), maxSparseSize))
	if s == nil {
		return appendEmpty(scratch)
	}
	return append(scratch, s...)
}

func pfAdd(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[1])
	if err != nil {
		return err
	}
	changed, inPlace := s == nil, s != nil && s.isDense()
	if !inPlace {
		s = draft(tx, s)
	}
	for _, element := range args[2:] {
		var raised bool
		if s, raised, err = s.raise(place(element)); err != nil {
			return err
		}
		changed = changed || raised
	}
	if !changed {
		tx.Out.Int(0)
		return nil
	}
	if s.markStale(); !inPlace {
		it.SetBytes(core.String, s)
	}
	it.Changed(core.StringEvent, "pfadd")
	tx.Out.Int(1)
	return nil
}

// union merges the sketches under keys into regs, and reports whether one is dense.
func union(tx *core.Tx, keys [][]byte, regs *registers) (someDense bool, err error) {
	for _, key := range keys {
		it, s, err := open(tx, key)
		if s != nil {
			someDense, err = someDense || s.isDense(), s.mergeInto(regs)
		}
		if err != nil {
			return false, err
		}
		it.CountRead()
	}
	return someDense, nil
}

func pfCount(tx *core.Tx, args [][]byte) error {
	if len(args) > 2 {
		var regs registers
		_, err := union(tx, args[1:], &regs)
		h := regs.histogram()
		tx.Out.Int(h.estimate())
		return err
	}
	var count int64
	_, s, err := open(tx, args[1])
	if s != nil {
		count, err = s.count()
	}
	tx.Out.Int(count)
	return err
}

func pfMerge(tx *core.Tx, args [][]byte) error {
	var regs registers
	someDense, err := union(tx, args[1:], &regs)
	if err != nil {
		return err
	}
	it := tx.Find(args[1])
	s := draft(tx, it.Bytes())
	// Each raise walks over a sparse sketch, so one that a client made too long turns dense.
	if someDense = someDense || len(s) > maxSparseSize; someDense {
		s = s.pack(&regs)
	}
	for index := 0; index < registerCount && !someDense; index++ {
		if regs[index] == 0 {
			continue
		}
		if s, _, err = s.raise(index, regs[index]); err != nil {
			return err
		}
	}
	s.markStale()
	it.SetBytes(core.String, s)
	it.Announce(core.StringEvent, "pfadd")
	tx.Out.OK()
	return nil
}

func pfDebug(tx *core.Tx, args [][]byte) error {
	it, s, err := open(tx, args[2])
	switch what := args[1]; {
	case err != nil:
		return err
	case s == nil:
		return protocol.Error("ERR The specified key does not exist")
	case core.Is(what, "encoding"):
		tx.Out.Simple([...]string{dense: "dense", sparse: "sparse"}[s[encodingAt]])
	case core.Is(what, "decode"):
		return decode(tx.Out, s)
	case core.Is(what, "todense"), core.Is(what, "getreg"):
		return unpack(tx.Out, it, s, core.Is(what, "getreg"))
	default:
		return core.Errorf("Unknown PFDEBUG subcommand '%s'", what)
	}
	return nil
}

func decode(out *protocol.Writer, s sketch) error {
	if s.isDense() {
		return protocol.Error("ERR HLL encoding is not sparse")
	}
	var runs []string
	err := s.eachRun(func(_ int, r run) {
		switch {
		case r.rank > 0:
			runs = append(runs, fmt.Sprintf("v:%d,%d", r.rank, r.length))
		case r.length <= maxShortZeros:
			runs = append(runs, fmt.Sprintf("z:%d", r.length))
		default:
			runs = append(runs, fmt.Sprintf("Z:%d", r.length))
		}
	})
	out.BulkString(strings.Join(runs, " "))
	return err
}

// unpack makes a sketch dense, and answers with its registers or with whether it was sparse.
func unpack(out *protocol.Writer, it *core.Item, s sketch, show bool) error {
	var regs registers
	if err := s.mergeInto(&regs); err != nil {
		return err
	}
	var converted int64
	if !s.isDense() {
		converted = 1
		it.SetBytes(core.String, s.pack(&regs))
	}
	if !show {
		out.Int(converted)
		return nil
	}
	out.Array(registerCount)
	for _, rank := range regs {
		out.Int(int64(rank))
	}
	return nil
}

// pfSelfTest counts through both encodings, and allows five standard errors.
func pfSelfTest(tx *core.Tx, _ [][]byte) (err error) {
	const elements, tolerance = 1 << 17, 5 * 1.04 / 128
	s := appendEmpty(nil)
	s.markStale()
	for n := uint64(1); n <= elements; n++ {
		var element [8]byte
		binary.LittleEndian.PutUint64(element[:], n)
		if s, _, err = s.raise(place(element[:])); err != nil {
			return err
		}
		if n&(n-1) != 0 {
			continue
		}
		if count, _ := s.count(); math.Abs(float64(count)/float64(n)-1) > tolerance {
			return protocol.Error(fmt.Sprintf("TESTFAILED %d elements were counted as %d", n, count))
		}
	}
	tx.Out.OK()
	return nil
}
