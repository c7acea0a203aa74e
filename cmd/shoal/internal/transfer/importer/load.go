package importer

import (
	"bytes"
	"cmp"
	"context"
	"strconv"
	"sync/atomic"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/snapshot"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// partSize is the length beyond which a value is sent in parts, so that it fills no memory and holds no lock for long.
const partSize = 128 << 10

var (
	wordSet, wordAppend, wordRestore, wordDel = []byte("SET"), []byte("APPEND"), []byte("RESTORE"), []byte("DEL")
	wordPXAT, wordReplace, wordAbsTTL         = []byte("PXAT"), []byte("REPLACE"), []byte("ABSTTL")

	addCommands = map[rdb.Type][]byte{rdb.List: []byte("RPUSH"), rdb.Set: []byte("SADD"), rdb.SortedSet: []byte("ZADD"), rdb.Hash: []byte("HSET")}
)

// load writes a snapshot that has been checked, and returns the number of its keys.
func (j *job) load(ctx context.Context, writer *lanes.Writer, files snapshot.Files, at int64) (keys int64, err error) {
	var read atomic.Int64
	defer j.Show(func() string { return share("Importing", read.Load(), files.Size()) })()
	j.loaded.Store(false)
	if err := j.libraries.publish(ctx); err != nil {
		return 0, err
	}
	l := newLoader(writer.NewLoader(), at)
	for _, f := range files {
		err := f.Each(ctx, &read, func(e *rdb.Entry, r *rdb.Reader) error {
			if e.Kind != rdb.Key || e.Type == rdb.Other || snapshot.Expired(e.Deadline, at) {
				return nil
			}
			if keys++; j.ledger != nil {
				if err := j.ledger.add(e.Database, e.Name); err != nil {
					return err
				}
			}
			return l.loadKey(e, r)
		})
		if err != nil {
			return 0, err
		}
	}
	if err := cmp.Or(l.to.Flush(), writer.Confirm()); err != nil {
		return 0, err
	}
	j.loaded.Store(true)
	return keys, j.checkEvictions(ctx)
}

func (j *job) checkEvictions(ctx context.Context) error {
	if j.AllowEviction {
		return nil
	}
	return j.target.checkEvictions(ctx)
}

// loader turns keys into commands.
type loader struct {
	to *lanes.Loader
	at int64

	// These concern the key that is being loaded.
	lane     lanes.Lane
	key      []byte
	deadline []byte
	value    []byte
	timed    bool
	begun    bool // a part of the string has been sent
	err      error

	onText func(*rdb.Element, error) bool // takeText, made once: a loop's body would be allocated for each key
}

func newLoader(to *lanes.Loader, at int64) *loader {
	l := &loader{to: to, at: at}
	l.onText = l.takeText
	return l
}

func (l *loader) loadKey(e *rdb.Entry, r *rdb.Reader) (err error) {
	l.lane, l.key, l.deadline = lanes.Of(e.Database, e.Name), e.Name, strconv.AppendInt(l.deadline[:0], e.Deadline, 10)
	if cap(l.value) > 4*partSize {
		l.value = nil
	}
	if e.Type == rdb.String {
		return l.loadString(e, r)
	}
	limit := partSize
	if e.Type == rdb.Stream { // no commands can rebuild all that its groups may hold
		limit = snapshot.MaxStream
	}
	var fits bool
	if l.value, fits, err = r.Payload(l.value[:0], limit); err != nil {
		return err
	} else if fits {
		return l.to.Add(l.lane, wordRestore, l.key, l.deadline, l.value, wordReplace, wordAbsTTL)
	}
	if err := l.loadInParts(e.Type, r.Elements()); err != nil || e.Deadline == 0 {
		return err
	}
	return l.to.Add(l.lane, []byte("PEXPIREAT"), l.key, l.deadline)
}

func (l *loader) loadString(e *rdb.Entry, r *rdb.Reader) error {
	l.value, l.timed, l.begun = l.value[:0], e.Deadline != 0, false
	if r.Elements()(l.onText); l.err != nil {
		return l.err
	}
	return l.sendText()
}

func (l *loader) takeText(e *rdb.Element, err error) (more bool) {
	if err == nil && len(l.value) >= partSize {
		err = l.sendText()
		l.begun, l.value = true, l.value[:0]
	}
	if l.err = err; err == nil {
		l.value = append(l.value, e.Value...)
	}
	return err == nil
}

func (l *loader) sendText() error {
	switch {
	case l.begun:
		return l.to.Add(l.lane, wordAppend, l.key, l.value)
	case l.timed:
		return l.to.Add(l.lane, wordSet, l.key, l.value, wordPXAT, l.deadline)
	}
	return l.to.Add(l.lane, wordSet, l.key, l.value)
}

// loadInParts builds a collection with one command for many elements.
func (l *loader) loadInParts(t rdb.Type, elements rdb.Elements) error {
	const perWord = 24 // about what an argument costs besides its bytes
	args, size := [][]byte{addCommands[t], l.key}, 0
	add := func(word []byte) { args, size = append(args, bytes.Clone(word)), size+len(word)+perWord }
	send := func() (err error) {
		if size > 0 {
			err = l.to.Add(l.lane, args...)
		}
		args, size = args[:2], 0
		return err
	}
	if err := l.to.Add(l.lane, wordDel, l.key); err != nil {
		return err
	}
	for e, err := range elements {
		switch {
		case err != nil:
		case snapshot.Expired(e.Deadline, l.at):
		case e.Deadline != 0:
			err = l.to.Add(l.lane, []byte("HSETEX"), l.key, wordPXAT, remote.Number(e.Deadline), []byte("FIELDS"), []byte("1"), e.Name, e.Value)
		case t == rdb.Hash:
			add(e.Name)
			add(e.Value)
		case t == rdb.SortedSet:
			add(protocol.AppendFloat(nil, e.Score))
			add(e.Value)
		default:
			add(e.Value)
		}
		if err == nil && size >= partSize {
			err = send()
		}
		if err != nil {
			return err
		}
	}
	return send()
}
