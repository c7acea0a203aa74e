package importer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
)

// target is the Shoal that is imported into.
type target struct {
	*remote.Server
	databases int
	evictions remote.Evictions
}

func openTarget(ctx context.Context, e remote.Endpoint) (*target, error) {
	server, err := remote.Open(ctx, e)
	if err != nil {
		return nil, fmt.Errorf("cannot use the node at %s (see --addr): %w", e, err)
	}
	t := &target{Server: server}
	if err := t.inspect(ctx); err != nil {
		server.Close()
		return nil, fmt.Errorf("cannot import into %s (see --addr): %w", e, err)
	}
	return t, nil
}

func (t *target) inspect(ctx context.Context) error {
	switch {
	case !t.IsShoal():
		return errors.New("it is not a Shoal")
	case t.Info["via_proxy_port"] == "1":
		return errors.New("that is a proxy port. Give the node's ordinary port")
	case !t.Layout().Whole():
		return errors.New("some slots of its cluster have no master")
	}
	_, replies, err := t.AskMasters(ctx, "COMMAND", "INFO", "IMPORT.APPLY")
	if err != nil {
		return err
	}
	if slices.ContainsFunc(replies, func(r remote.Reply) bool { return len(r.Elems) == 0 || r.Elems[0].Elems == nil }) {
		return errors.New("one of its masters runs a version that cannot import; upgrade every node first")
	}
	reply, err := t.Ask(ctx, t.Endpoint.Addr, "CONFIG", "GET", "databases")
	if err != nil {
		return err
	}
	if t.databases, err = strconv.Atoi(string(reply.Field("databases").Text)); err != nil {
		return remote.ErrProtocol
	}
	return t.evictions.Check(ctx, t.Server) // which notes the counts so far
}

func (t *target) checkEmpty(ctx context.Context) error {
	databases, err := t.Databases(ctx)
	var keys int64
	for _, n := range databases {
		keys += n
	}
	if keys > 0 {
		return fmt.Errorf("the target is not empty: it has %d keys. Pass --merge to keep them, but for those that the source has too", keys)
	}
	return err
}

// checkRoom takes the memory that each slot is to gain.
func (t *target) checkRoom(ctx context.Context, memory *[slots.Count]int64) error {
	layout, replies, err := t.AskMasters(ctx, "INFO", "memory")
	if err != nil {
		return err
	}
	needs := map[string]int64{}
	for slot, bytes := range memory {
		needs[layout.Owner(slot)] += bytes
	}
	for i, m := range layout.Masters {
		info := remote.ParseInfo(replies[i].Text)
		if room := info.Int("maxmemory_room"); info.Int("maxmemory") > 0 && needs[m.Addr] > room {
			return fmt.Errorf("the target lacks the room: %s would get about %s, and has %s free under its maxmemory. Raise that, add shards, or pass --allow-eviction",
				m.Addr, humanize.IBytes(uint64(needs[m.Addr])), humanize.IBytes(uint64(room)))
		}
	}
	return nil
}
