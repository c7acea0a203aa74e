// Package scan walks over all keys of a cluster, and misses none while slots move and masters change.
//
// Shoal walks the slots in order, and its cursor names the slot that it has reached. So each step is
// an ordinary request for that slot, and is held or redirected like any other. Redis and the first
// release of Shoal have no such cursor: they are scanned node by node, with an account of the slots.
package scan

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// count is about how many keys a node looks at in one step.
const count = "1000"

// ErrStopped means that Yield has returned false.
var ErrStopped = errors.New("the loop over Scan ended")

// Scanner is one scan.
type Scanner struct {
	Router  *route.Router
	Timeout time.Duration
	Failure func(*route.Request) error // the caller's error for a request that has run, or nil
	Pattern string
	Yield   func(key string) (more bool)
}

// Run yields the keys.
func (s *Scanner) Run(ctx context.Context) error {
	for cursor := uint64(0); ; {
		slot := int(cursor % slots.Count)
		req := route.Request{Wire: resp.Command("SCAN", strconv.FormatUint(cursor, 10), "MATCH", s.Pattern, "COUNT", count, "BYSLOT"), Slot: slot}
		s.Router.Do(ctx, &req)
		if req.Reply.Kind == resp.Error && strings.HasPrefix(req.Reply.String(), "ERR syntax error") {
			if s.Router.Standalone() {
				slot = 0 // the cursor of a numbered database names no slot
			}
			return s.byNode(ctx, slot)
		}
		err := s.Failure(&req)
		if err != nil {
			return err
		}
		for _, key := range req.Reply.At(1).Elems {
			if !s.Yield(key.String()) {
				return ErrStopped
			}
		}
		if cursor, err = strconv.ParseUint(req.Reply.At(0).String(), 10, 64); err != nil {
			return fmt.Errorf("shoal: %w to SCAN", resp.ErrProtocol)
		}
		if cursor == 0 {
			return nil
		}
	}
}
