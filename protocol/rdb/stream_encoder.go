package rdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/shoal-cache/shoal/protocol/rdb/internal/packed"
)

// A node takes no more entries once it has this many, which is Redis's default, or is this large.
const (
	nodeEntries = 100
	nodeBytes   = 1 << 20
)

var errStreamOrder = errors.New("rdb: the parts of a stream are out of order")

// mayFollow has, for each part of a stream, those that may come next.
var mayFollow = [...][]Part{
	StreamEntry: {StreamEntry, StreamInfo},
	StreamInfo:  {Group, Producer, Idempotency},
	Group:       {Pending, Consumer, Nacked, Group, Producer, Idempotency},
	Pending:     {Pending, Consumer, Nacked},
	Consumer:    {Owned, Consumer, Nacked, Group, Producer, Idempotency},
	Owned:       {Owned, Consumer, Nacked, Group, Producer, Idempotency},
	Nacked:      {Nacked, Group, Producer, Idempotency},
	Producer:    {Receipt, Producer, Idempotency},
	Receipt:     {Receipt, Producer, Idempotency},
	Idempotency: {},
}

// splitter decides where nodes begin, in the same way in both passes.
type splitter struct{ entries, bytes int }

func (s *splitter) startsNode(e *Element) bool {
	starts := s.entries == 0 || e.Count != 0 || s.entries == nodeEntries || s.bytes >= nodeBytes
	if starts {
		*s = splitter{}
	}
	s.entries++
	for _, text := range e.Fields {
		s.bytes += len(text)
	}
	return starts
}

// streamOutline has the counts that the format puts before what they count.
type streamOutline struct {
	extent
	nodes       uint64
	groups      []groupOutline
	receipts    []uint64 // of each producer
	idempotency Element
}

type groupOutline struct {
	pending, nacked uint64
	owned           []uint64 // by each consumer
}

func surveyStream(value Elements) (outline, error) {
	s := &streamOutline{idempotency: Element{Seconds: defaultIdempotency, MaxSize: defaultIdempotency}}
	shape := outline{form: formStream, stream: s}
	var split splitter
	last := StreamEntry
	for e, err := range value {
		if err != nil {
			return shape, err
		}
		if !slices.Contains(mayFollow[last], e.Part) {
			return shape, errStreamOrder
		}
		if last = e.Part; e.Part == StreamEntry && split.startsNode(e) {
			s.nodes++
		}
		s.count(e)
		shape.count++
		shape.form = max(shape.form, s.oldestForm(e))
	}
	if last != Idempotency && !slices.Contains(mayFollow[last], Group) {
		return shape, errStreamOrder
	}
	return shape, nil
}

func (s *streamOutline) count(e *Element) {
	var group *groupOutline
	if len(s.groups) > 0 {
		group = &s.groups[len(s.groups)-1]
	}
	switch e.Part {
	case StreamEntry:
		s.add(e.ID)
	case StreamInfo:
		s.last = e.ID
	case Group:
		s.groups = append(s.groups, groupOutline{})
	case Pending:
		group.pending++
	case Consumer:
		group.owned = append(group.owned, 0)
	case Owned:
		group.owned[len(group.owned)-1]++
	case Nacked:
		group.nacked++
	case Producer:
		s.receipts = append(s.receipts, 0)
	case Receipt:
		s.receipts[len(s.receipts)-1]++
	case Idempotency:
		s.idempotency = *e
	}
}

// oldestForm returns the first form from which a reader gets this part back.
func (s *streamOutline) oldestForm(e *Element) form {
	switch {
	case e.Part == StreamInfo && (e.Count != s.entries || e.MaxDeleted != ID{}):
		return formStreamCounted
	case e.Part == Group && e.Count != s.entriesRead(e.ID):
		return formStreamCounted
	case e.Part == Consumer && e.Active != e.Time:
		return formStreamActive
	case e.Part == Idempotency:
		return formStreamIdmp
	case e.Part == Nacked:
		return formStreamNacked
	case e.Part == StreamEntry && slices.ContainsFunc(e.Fields, func(text []byte) bool { return packed.IsDisputed(len(text)) }):
		return formStreamNacked // so that the servers which would misread it refuse it
	}
	return formStream
}

type streamEncoder struct {
	*output
	*streamOutline
	form form

	split splitter
	node  packed.Builder
	base  ID
	names [][]byte // of the node's first entry
}

// dueCount is a number that the format has between two parts: as a rule, the length of a list that begins there.
type dueCount struct {
	count  uint64
	before uint64 // how many parts of the value come before it
}

// plan lists those that follow StreamInfo, in their order. A list may be empty, so no part of its own can write its length.
func (s *streamOutline) plan(f form) (due []dueCount) {
	parts := uint64(s.entries) + 1
	add := func(count, partsThatFollow uint64) {
		due = append(due, dueCount{count, parts})
		parts += partsThatFollow
	}
	add(uint64(len(s.groups)), 0)
	for _, g := range s.groups {
		parts++
		add(g.pending, g.pending)
		add(uint64(len(g.owned)), 0)
		for _, owned := range g.owned {
			parts++
			add(owned, owned)
		}
		if f >= formStreamNacked {
			add(g.nacked, g.nacked)
		}
	}
	if f >= formStreamIdmp {
		add(uint64(s.idempotency.Seconds), 0) // the limits are written as counts are
		add(uint64(s.idempotency.MaxSize), 0)
		add(uint64(len(s.receipts)), 0)
		for _, receipts := range s.receipts {
			parts++
			add(receipts, receipts)
		}
		add(uint64(s.idempotency.Count), 0)
		add(uint64(s.idempotency.Duplicates), 0)
	}
	return due
}

func (o *output) encodeStream(shape outline, value Elements) error {
	w := streamEncoder{output: o, streamOutline: shape.stream, form: shape.form}
	due := w.plan(w.form)
	w.length(w.nodes)
	var parts uint64
	for e, err := range value {
		if err != nil {
			return err
		}
		w.part(e)
		for parts++; len(due) > 0 && due[0].before == parts; due = due[1:] {
			w.length(due[0].count)
		}
		w.raw(nil) // lets a long run of ids spill
	}
	if parts != shape.count {
		return errChanged
	}
	return nil
}

func (w *streamEncoder) id(id ID) {
	w.length(id.Ms)
	w.length(id.Seq)
}

func (w *streamEncoder) rawID(id ID) {
	w.buf = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(w.buf, id.Ms), id.Seq)
}

func (w *streamEncoder) part(e *Element) {
	switch e.Part {
	case StreamEntry:
		w.entry(e)
	case StreamInfo:
		w.endNode(w.split.entries)
		w.length(uint64(w.entries))
		if w.id(e.ID); w.form >= formStreamCounted {
			w.id(w.first)
			w.id(e.MaxDeleted)
			w.length(uint64(e.Count))
		}
	case Group:
		w.text(e.Name)
		if w.id(e.ID); w.form >= formStreamCounted {
			w.length(uint64(e.Count))
		}
	case Pending:
		w.rawID(e.ID)
		w.little(uint64(e.Time))
		w.length(uint64(e.Count))
	case Consumer:
		w.text(e.Name)
		if w.little(uint64(e.Time)); w.form >= formStreamActive {
			w.little(uint64(e.Active))
		}
	case Owned, Nacked:
		w.rawID(e.ID)
	case Producer:
		w.text(e.Name)
	case Receipt:
		w.text(e.Name)
		w.id(e.ID)
	}
}

func (w *streamEncoder) entry(e *Element) {
	if entries := w.split.entries; w.split.startsNode(e) {
		w.endNode(entries)
		w.startNode(e)
	}
	const flagsAndID = 3
	flags, fields := int64(0), int64(len(e.Fields)/2)
	if w.hasSameNames(e) {
		flags = entrySameNames
	}
	w.node.Int(flags)
	w.node.Int(int64(e.ID.Ms - w.base.Ms))
	w.node.Int(int64(e.ID.Seq - w.base.Seq))
	if flags == entrySameNames {
		for i := range fields {
			w.node.Text(e.Fields[2*i+1])
		}
		w.node.Int(flagsAndID + fields)
		return
	}
	w.node.Int(fields)
	for _, text := range e.Fields[:2*fields] {
		w.node.Text(text)
	}
	w.node.Int(flagsAndID + 1 + 2*fields)
}

func (w *streamEncoder) hasSameNames(e *Element) bool {
	if len(e.Fields)/2 != len(w.names) {
		return false
	}
	for i, name := range w.names {
		if !bytes.Equal(name, e.Fields[2*i]) {
			return false
		}
	}
	return true
}

func (w *streamEncoder) startNode(e *Element) {
	w.base, w.names = e.ID, w.names[:0]
	w.node.Reset()
	w.node.Int(0) // its entries, which endNode sets
	w.node.Int(0) // none is deleted
	w.node.Int(int64(len(e.Fields) / 2))
	for i := range len(e.Fields) / 2 {
		w.names = append(w.names, bytes.Clone(e.Fields[2*i]))
		w.node.Text(w.names[i])
	}
	w.node.Int(0)
}

func (w *streamEncoder) endNode(entries int) {
	if entries == 0 {
		return
	}
	w.length(idSize)
	w.rawID(w.base)
	w.node.SetFirst(entries)
	w.text(w.node.Finish())
}
