package importer

import (
	"bytes"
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
	l := loader{writer: writer, at: at}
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
	if err := writer.Confirm(); err != nil {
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
	writer *lanes.Writer
	at     int64

	// These concern the key that is being loaded.
	lane     lanes.Lane
	key      []byte
	deadline []byte
	value    []byte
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
		return l.writer.Load(l.lane, wordRestore, l.key, l.deadline, l.value, wordReplace, wordAbsTTL)
	}
	if err := l.loadInParts(e.Type, r.Elements()); err != nil || e.Deadline == 0 {
		return err
	}
	return l.writer.Load(l.lane, []byte("PEXPIREAT"), l.key, l.deadline)
}

func (l *loader) loadString(e *rdb.Entry, r *rdb.Reader) error {
	l.value = l.value[:0]
	begun := false
	for element, err := range r.Elements() {
		if err == nil && len(l.value) >= partSize {
			err = l.sendText(begun, e.Deadline != 0)
			begun, l.value = true, l.value[:0]
		}
		if err != nil {
			return err
		}
		l.value = append(l.value, element.Value...)
	}
	return l.sendText(begun, e.Deadline != 0)
}

func (l *loader) sendText(begun, timed bool) error {
	switch {
	case begun:
		return l.writer.Load(l.lane, wordAppend, l.key, l.value)
	case timed:
		return l.writer.Load(l.lane, wordSet, l.key, l.value, wordPXAT, l.deadline)
	}
	return l.writer.Load(l.lane, wordSet, l.key, l.value)
}

// loadInParts builds a collection with one command for many elements.
func (l *loader) loadInParts(t rdb.Type, elements rdb.Elements) error {
	const perWord = 24 // about what an argument costs besides its bytes
	args, size := [][]byte{addCommands[t], l.key}, 0
	add := func(word []byte) { args, size = append(args, bytes.Clone(word)), size+len(word)+perWord }
	send := func() (err error) {
		if size > 0 {
			err = l.writer.Load(l.lane, args...)
		}
		args, size = args[:2], 0
		return err
	}
	if err := l.writer.Load(l.lane, wordDel, l.key); err != nil {
		return err
	}
	for e, err := range elements {
		switch {
		case err != nil:
		case snapshot.Expired(e.Deadline, l.at):
		case e.Deadline != 0:
			err = l.writer.Load(l.lane, []byte("HSETEX"), l.key, wordPXAT, remote.Number(e.Deadline), []byte("FIELDS"), []byte("1"), e.Name, e.Value)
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
