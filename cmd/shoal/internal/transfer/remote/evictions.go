package remote

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// ErrEvicting stops a copy that the estimate of its size had let pass, or whose source has grown.
var ErrEvicting = errors.New("the target is full, and has evicted keys. Raise its maxmemory, add shards, or pass --allow-eviction")

// Evictions watches a target. Its zero value is ready, and it is safe for concurrent use.
type Evictions struct {
	mu      sync.Mutex
	evicted map[string]int64 // by node, when it was last asked
}

// Check fails if a master has evicted keys since it was first asked.
func (e *Evictions) Check(ctx context.Context, target *Server) error {
	layout, replies, err := target.AskMasters(ctx, "INFO", "stats")
	if err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.evicted == nil {
		e.evicted = map[string]int64{}
	}
	for i, m := range layout.Masters {
		now := ParseInfo(replies[i].Text).Int("evicted_keys")
		if before, asked := e.evicted[m.Addr]; asked && now > before {
			return fmt.Errorf("%s: %w", m.Addr, ErrEvicting)
		}
		e.evicted[m.Addr] = now
	}
	return nil
}
