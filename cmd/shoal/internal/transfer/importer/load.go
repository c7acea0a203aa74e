package importer

import (
	"bytes"
	"cmp"
	"context"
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
	wordSet, wordAppend, wordDel, wordPXAT = []byte("SET"), []byte("APPEND"), []byte("DEL"), []byte("PXAT")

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
	l := &loader{to: writer.NewLoader(), at: at}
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
	return j.target.evictions.Check(ctx, j.target.Server)
}

// loader turns keys into writes.
type loader struct {
	to *lanes.Loader
	at int64

	// These concern the key that is being loaded.
	lane  lanes.Lane
	key   []byte
	value []byte
}

func (l *loader) loadKey(e *rdb.Entry, r *rdb.Reader) (err error) {
	l.lane, l.key = lanes.Of(e.Database, e.Name), e.Name
	if cap(l.value) > 4*partSize {
		l.value = nil
	}
	limit := partSize
	if e.Type == rdb.Stream { // no commands can rebuild all that its groups may hold
		limit = snapshot.MaxStream
	}
	var fits bool
	switch l.value, fits, err = r.Payload(l.value[:0], limit); {
	case err != nil:
		return err
	case fits:
		return l.to.Restore(l.lane, l.key, e.Deadline, l.value)
	case e.Type == rdb.String:
		err = l.loadString(r.Elements())
	default:
		err = l.loadInParts(e.Type, r.Elements())
	}
	if err != nil || e.Deadline == 0 {
		return err
	}
	return l.to.Add(l.lane, []byte("PEXPIREAT"), l.key, remote.Number(e.Deadline))
}

func (l *loader) loadString(parts rdb.Elements) error {
	command := wordSet
	for e, err := range parts {
		if err == nil {
			err = l.to.Add(l.lane, command, l.key, e.Value)
		}
		if err != nil {
			return err
		}
		command = wordAppend
	}
	return nil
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
			err = l.to.Add(l.lane, []byte("HSETEX"), l.key, wordPXAT, remote.Number(min(e.Deadline, protocol.MaxFieldDeadline)), []byte("FIELDS"), []byte("1"), e.Name, e.Value)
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
