package gossip

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"
)

const fileVersion = 1

type file struct {
	Version int    `json:"version"`
	Self    string `json:"self"`
	records
}

func load(storage Storage, path string) (file, error) {
	f := file{records: newRecords()}
	data, err := storage.ReadFile(path)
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

func (g *Gossip) save(r records) error {
	path := g.opts.File
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(file{Version: fileVersion, Self: g.self, records: r}, "", "\t")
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

// keepSaved saves the records soon after they change.
func (g *Gossip) keepSaved() {
	const pause = 100 * time.Millisecond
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
			g.opts.OnFailure(err)
		}
		g.sleep(pause)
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
