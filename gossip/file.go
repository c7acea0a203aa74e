package gossip

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"syscall"
	"time"
)

// This file keeps the node's id and all records on disk.
//
// Only the id must be there. Peers can tell a node the rest again, so one that cannot
// save goes on from memory, and keeps trying.

const fileVersion = 1

type file struct {
	Version int    `json:"version"`
	Self    string `json:"self"`
	records
	FinishedChange string `json:"finished_change_of_secret,omitempty"`
	// Attachment has a version of its own. The first release drops it.
	Attachment json.RawMessage `json:"attachment,omitempty"`
}

// Attach has a JSON value saved with the records: soon, or by the next Commit. Peers are not sent it.
func (g *Gossip) Attach(value json.RawMessage) {
	g.attachment.Store(&value)
	signal(g.unsaved)
}

// Attachment returns what was last attached, also before a restart, or nil.
func (g *Gossip) Attachment() json.RawMessage { return *g.attachment.Load() }

func load(storage Storage, path string) (file, error) {
	f := file{records: newRecords()}
	var data []byte
	err := awaitDescriptors(func() (err error) {
		data, err = storage.ReadFile(path)
		return err
	})
	if errors.Is(err, os.ErrNotExist) {
		f.Self = NewID()
		return f, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &f)
	}
	switch {
	case err != nil:
	case f.Version != fileVersion:
		err = fmt.Errorf("it has version %d, and this build reads version %d", f.Version, fileVersion)
	case !validID(f.Self) || f.Nodes[f.Self].ID != f.Self:
		err = errors.New("it does not hold this node's record")
	default:
		err = f.validate()
	}
	if err != nil {
		return f, fmt.Errorf("cannot read %s: %w", path, err)
	}
	return f, nil
}

// awaitDescriptors repeats a step of the start while descriptors are short, for a few seconds.
func awaitDescriptors(step func() error) error {
	const timeout, pause = 5 * time.Second, 100 * time.Millisecond
	for began := time.Now(); ; time.Sleep(pause) {
		err := step()
		if !outOfDescriptors(err) || time.Since(began) > timeout {
			return err
		}
	}
}

func outOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// SaveError says why the last save of the records failed. It is nil once one has succeeded.
func (g *Gossip) SaveError() error {
	if err := g.saveError.Load(); err != nil {
		return *err
	}
	return nil
}

// save writes the records, and has keepSaved try again if that fails. It needs the file's lock.
func (g *Gossip) save(r records) error {
	err := g.write(r)
	wasFailing := g.SaveError() != nil
	g.saveError.Store(&err)
	switch {
	case err != nil && !wasFailing:
		g.opts.Logger.Error("cannot save the list of nodes; going on from memory, and trying again", "error", err)
	case err == nil && wasFailing:
		g.opts.Logger.Info("the list of nodes is saved again", "file", g.opts.File)
	}
	if err != nil {
		signal(g.unsaved)
	}
	return err
}

func (g *Gossip) write(r records) error {
	path := g.opts.File
	if path == "" {
		return nil
	}
	if !g.claimed.Load() && g.former.BusPort != 0 {
		// A refused copy must still know where its original is when it is started again.
		self := r.Nodes[g.self]
		self.IP, self.BusPort = g.former.IP, g.former.BusPort
		r.Nodes = maps.Clone(r.Nodes)
		r.Nodes[g.self] = self
	}
	f := file{Version: fileVersion, Self: g.self, records: r, FinishedChange: *g.finishedChange.Load(), Attachment: g.Attachment()}
	data, err := json.MarshalIndent(f, "", "\t")
	if err == nil {
		err = g.opts.Storage.ReplaceFile(path, data)
	}
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", path, err)
	}
	return nil
}

func (g *Gossip) lockFile()   { g.saving <- struct{}{} }
func (g *Gossip) unlockFile() { <-g.saving }

// isWorthSaving reports whether records have changed in more than who is Electing. That is out of date by
// the next start, and comes and goes all the time on a starved machine, where each save adds to the hunger.
func isWorthSaving(before, after records) bool {
	sameButForElecting := func(a, b Node) bool {
		a.Revision, a.Electing = b.Revision, b.Electing
		return sameRecord(a, b)
	}
	if !maps.EqualFunc(before.Nodes, after.Nodes, sameButForElecting) {
		return true
	}
	before.Nodes, after.Nodes = nil, nil
	return !reflect.DeepEqual(before, after)
}

// keepSaved saves the records soon after they change.
func (g *Gossip) keepSaved() {
	const pause, retryPause = 100 * time.Millisecond, time.Second
	for {
		select {
		case <-g.unsaved:
		case <-g.ctx.Done():
			return
		}
		g.lockFile()
		err := g.save(g.Topology().records)
		g.unlockFile()
		if err != nil {
			g.sleep(retryPause)
		} else {
			g.sleep(pause)
		}
	}
}

// sleep waits for d, and reports whether the Gossip is still open.
func (g *Gossip) sleep(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-g.ctx.Done():
		return false
	}
}
