package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const retryPause = 50 * time.Millisecond

// byNode scans the slots from first on. It accounts by slot, because a cursor means nothing to another node.
func (s *Scanner) byNode(ctx context.Context, first int) error {
	done := slices.Concat(slices.Repeat([]bool{true}, first), make([]bool, slots.Count-first))
	var failingSince time.Time
	for {
		slot := slices.Index(done, false)
		if slot < 0 {
			return nil
		}
		err := s.scanOwner(ctx, slot, done)
		switch {
		case err == nil:
			failingSince = time.Time{}
			continue
		case !errors.Is(err, route.ErrUnavailable):
			return err
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= s.Timeout:
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// scanOwner scans the master of slot, and marks as done the slots that it owned both before and after.
func (s *Scanner) scanOwner(ctx context.Context, slot int, done []bool) error {
	addr := s.Router.Master(slot)
	if addr == "" {
		return fmt.Errorf("%w: slot %d has no owner", route.ErrUnavailable, slot)
	}
	wanted := make([]bool, slots.Count)
	for i := range wanted {
		wanted[i] = !done[i] && s.Router.Master(i) == addr
	}
	if err := s.scanNode(ctx, addr, wanted); err != nil {
		return err
	}
	if err := s.scanTargets(ctx, addr, wanted); err != nil {
		return err
	}
	if err := s.Router.Consult(ctx, addr); err != nil {
		return err
	}
	for i := range wanted {
		done[i] = done[i] || wanted[i] && s.Router.Master(i) == addr
	}
	if !done[slot] {
		return fmt.Errorf("%w: slot %d keeps moving", route.ErrUnavailable, slot)
	}
	return nil
}

// scanTargets follows a scan of the node at addr. Redis moves a slot key by key, and counts it
// as the source's until the end. So keys that the scan has missed may be on the target by now.
func (s *Scanner) scanTargets(ctx context.Context, addr string, wanted []bool) error {
	req := route.Request{Wire: resp.Command("CLUSTER", "NODES"), Addr: addr}
	if s.Router.Do(ctx, &req); req.Err != nil {
		return req.Err
	}
	for target, leaving := range migrating(req.Reply.String(), addr) { // none if the reply is an error, as from a standalone server
		moved := make([]bool, slots.Count)
		for _, slot := range leaving {
			moved[slot] = wanted[slot]
		}
		if err := s.scanNode(ctx, target, moved); err != nil {
			return err
		}
	}
	return nil
}

// migrating reads the CLUSTER NODES of the node at from, and returns the slots that it is giving away, by their target's address.
func migrating(nodes, from string) map[string][]int {
	addrs, byID := map[string]string{}, map[string][]int{}
	for line := range strings.Lines(nodes) {
		fields := strings.Fields(line) // id ip:port@peerport flags ... [slot->-id]
		if len(fields) < 2 {
			continue
		}
		addrs[fields[0]], _, _ = strings.Cut(fields[1], "@")
		for _, field := range fields[2:] {
			number, id, found := strings.Cut(strings.Trim(field, "[]"), "->-")
			if slot, err := strconv.Atoi(number); found && err == nil && 0 <= slot && slot < slots.Count {
				byID[id] = append(byID[id], slot)
			}
		}
	}
	byAddr := map[string][]int{}
	for id, leaving := range byID {
		if addr, valid := route.Address(addrs[id], from); valid {
			byAddr[addr] = leaving
		}
	}
	return byAddr
}

func (s *Scanner) scanNode(ctx context.Context, addr string, wanted []bool) error {
	for cursor := "0"; ; {
		req := route.Request{Wire: resp.Command("SCAN", cursor, "MATCH", s.Pattern, "COUNT", count), Addr: addr}
		s.Router.Do(ctx, &req)
		if err := s.Failure(&req); err != nil {
			return err
		}
		for _, key := range req.Reply.At(1).Elems {
			if wanted[slots.Of(key.Bytes)] && !s.Yield(key.String()) {
				return ErrStopped
			}
		}
		if cursor = req.Reply.At(0).String(); cursor == "0" {
			return nil
		}
	}
}
