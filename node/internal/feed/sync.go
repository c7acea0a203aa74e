package feed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store"
)

// This file is as much of Redis's replication as redis-cli --rdb uses. The node reads a feed itself, and sends one RDB file.

const (
	// stallLimit is how long SYNC waits for a client that reads nothing, or for its lease.
	stallLimit = time.Minute
	leasePause = 10 * time.Millisecond
	// markBytes is the length of the random text that stands before and after a file of unknown length.
	markBytes = 40
)

const (
	errNoReplica protocol.Error = "ERR Shoal sends an RDB file only to redis-cli --rdb, of version 6.2 or later; " +
		"to keep a Redis up to date, use shoal export --follow"
	errNoData protocol.Error = "LOADING This node has no copy of its shard's data now"
	errMoving protocol.Error = "TRYAGAIN Some slots of this shard are moving; shoal backup waits for those"
)

// wishes are what a caller has said with REPLCONF.
type wishes struct {
	takesMark, fileOnly bool
	noKeys, noLibraries bool
}

func (h *Hub) takeWishes(c *caller.Caller) wishes {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.wishes[c]
	delete(h.wishes, c)
	return w
}

func (h *Hub) replconf(c command.Call, args [][]byte) error {
	if len(args)%2 == 0 {
		return protocol.ErrSyntax
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	w := h.wishes[c.Caller()]
	for pair := range slices.Chunk(args[1:], 2) {
		switch option, value := pair[0], pair[1]; {
		case command.Is(option, "capa"):
			w.takesMark = w.takesMark || command.Is(value, "eof")
		case command.Is(option, "rdb-only"):
			w.fileOnly = string(value) == "1"
		case command.Is(option, "rdb-filter-only") && (len(value) == 0 || command.Is(value, "functions")):
			w.noKeys, w.noLibraries = true, len(value) == 0
		default:
			return fmt.Errorf("Unrecognized REPLCONF option: %.128s", option) //nolint:staticcheck // Redis's words
		}
	}
	if h.wishes == nil {
		h.wishes = map[*caller.Caller]wishes{}
	}
	h.wishes[c.Caller()] = w
	return command.OK(c, args)
}

func (h *Hub) sync(c command.Call, _ [][]byte) error {
	client := c.Caller()
	w := h.takeWishes(client)
	switch {
	case spansShards(c):
		return errProxied
	case !w.takesMark || !w.fileOnly:
		return errNoReplica
	}
	h.close(client)
	f, owed, err := h.openShard(client, w)
	if err != nil {
		return err
	}
	c.Block(func(ctx context.Context) error {
		// Once the file has begun, the only way to tell of a failure is to leave it without its end.
		defer client.Quit()
		defer h.close(client)
		if err := h.sendFile(ctx, f, owed, w); err != nil {
			h.Logger.Warn("could not finish an RDB file for a client", "client", client.ID, "error", err)
		}
		return nil
	})
	return nil
}

// openShard returns a feed of all the slots that are wished for, and their number.
func (h *Hub) openShard(client *caller.Caller, w wishes) (f *feed, owed int, err error) {
	view := h.Gate.Enter()
	defer h.Gate.Leave()
	switch {
	case view.Role == gate.Closed:
		return nil, 0, errNoData
	case view.Frozen && !w.noKeys:
		return nil, 0, errMoving
	}
	if f, err = h.open(client, view, false); err != nil || w.noKeys {
		return f, 0, err
	}
	for _, r := range view.Slots.Ranges() {
		f.add(r)
	}
	return f, view.Slots.Len(), nil
}

func (h *Hub) sendFile(ctx context.Context, f *feed, owed int, w wishes) error {
	out, mark := sender{ctx, f.caller}, (rand.Text() + rand.Text())[:markBytes]
	if _, err := io.WriteString(out, "$EOF:"+mark+"\r\n"); err != nil {
		return err
	}
	file := rdb.NewWriter(out)
	if err := h.writeKeys(ctx, f, owed, file); err != nil {
		return err
	}
	if !w.noLibraries {
		for _, l := range f.libraries {
			if err := file.Write(&rdb.Entry{Kind: rdb.Library, Text: []byte(l.Source)}, nil); err != nil {
				return err
			}
		}
	}
	if err := file.Close(); err != nil {
		return err
	}
	_, err := io.WriteString(out, mark)
	return err
}

// writeKeys reads the feed until so many slots have come, and at least once, for the libraries.
func (h *Hub) writeKeys(ctx context.Context, f *feed, owed int, file *rdb.Writer) error {
	merger := store.NewMerger(store.MergeOptions{Spill: h.spill})
	defer merger.Close()
	write := func(key store.MergedKey) error { return key.Save(file) }
	var b batch
	for more := true; more; more = owed > 0 {
		if err := f.awaitNext(ctx, &b); err != nil {
			return err
		}
		if len(b.lost) > 0 {
			return errors.New("slots have left the shard meanwhile; shoal backup follows those")
		}
		for _, p := range b.pieces {
			err := merger.Add(p.slot, b.data[p.from:p.to], nil)
			if err == nil && p.last {
				err = merger.Finish(write)
				owed--
			}
			if err != nil {
				return err
			}
		}
		runtime.Gosched() // other clients come first
	}
	return nil
}

// spill makes a file in the node's directory that has no name, and so outlives no crash.
func (h *Hub) spill() (store.SpillFile, error) {
	file, err := os.CreateTemp(h.Config.Current().Dir, ".shoal-spill-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// awaitNext is next, and returns once the batch may leave.
func (f *feed) awaitNext(ctx context.Context, b *batch) error {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(leasePause) {
		switch err := f.next(b, maxPieceBytes); {
		case err == nil:
			return f.awaitCommit(ctx, b)
		case !errors.Is(err, errNoLease) || time.Since(began) > stallLimit:
			return err
		}
	}
	return context.Cause(ctx)
}

// sender writes to a caller whose command blocks.
type sender struct {
	ctx    context.Context
	caller *caller.Caller
}

func (s sender) Write(p []byte) (written int, err error) {
	for part := range slices.Chunk(p, maxBatchBytes) {
		ctx, cancel := context.WithTimeoutCause(s.ctx, stallLimit, errors.New("the client has stopped reading"))
		err = s.caller.Send(ctx, part)
		if cancel(); err != nil {
			return written, err
		}
		written += len(part)
	}
	return written, nil
}
