package snapshot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// Scan copies a server key by key into a temporary File, and counts the bytes in progress. It is for a server
// that gives no snapshot. It also returns the keys that are not in the File, since Shoal lacks their types.
func Scan(ctx context.Context, source *remote.Server, progress *atomic.Int64) (*File, Unsupported, error) {
	data, err := spool.NewFile()
	if err != nil {
		return nil, Unsupported{}, err
	}
	s := scanner{source: source, to: rdb.NewWriter(data), progress: progress}
	if err := s.copyAll(ctx); err != nil {
		data.Close()
		return nil, s.unsupported, err
	}
	return Spooled("the copy of "+source.Endpoint.Addr, data, nil), s.unsupported, nil
}

type scanner struct {
	source      *remote.Server
	to          *rdb.Writer
	progress    *atomic.Int64
	unsupported Unsupported
}

func (s *scanner) copyAll(ctx context.Context) error {
	libraries, err := s.source.Libraries(ctx)
	if err != nil {
		return fmt.Errorf("cannot list the source's functions: %w", err)
	}
	for _, code := range libraries {
		if err := s.to.Write(&rdb.Entry{Kind: rdb.Library, Text: []byte(code)}, nil); err != nil {
			return err
		}
	}
	databases, err := s.source.Databases(ctx)
	if err != nil {
		return err
	}
	layout := s.source.Refresh(ctx)
	for _, database := range slices.Sorted(maps.Keys(databases)) {
		if err := s.source.Scan(ctx, database, func(keys [][]byte) error { return s.copyKeys(ctx, database, keys) }); err != nil {
			return err
		}
	}
	if !s.source.Refresh(ctx).SameShards(layout) {
		return errors.New("slots of the source have moved during the SCAN, which may have missed their keys")
	}
	return s.to.Close()
}

func (s *scanner) copyKeys(ctx context.Context, database int, keys [][]byte) error {
	values, err := s.source.Fetch(ctx, database, keys)
	if err != nil {
		return err
	}
	for i, v := range values {
		if v.Err == nil && v.Payload != nil {
			v.Err = s.copyKey(ctx, &rdb.Entry{Name: keys[i], Database: database, Deadline: v.Deadline}, v.Payload)
		}
		if v.Err != nil {
			return fmt.Errorf("cannot copy %.200q from the source: %w", keys[i], v.Err)
		}
	}
	return nil
}

func (s *scanner) copyKey(ctx context.Context, e *rdb.Entry, payload []byte) error {
	s.progress.Add(int64(len(e.Name) + len(payload)))
	if !IsUnsupported(payload) {
		return s.to.WritePayload(e, payload)
	}
	replies, err := s.source.Do(ctx, []remote.Request{remote.On(e.Database, "TYPE", e.Name)})
	if err == nil {
		s.unsupported.Add(e.Database, e.Name, string(replies[0].Text))
	}
	return err
}

// IsUnsupported reports whether a payload has a type that Shoal lacks.
func IsUnsupported(payload []byte) bool {
	t, _, err := rdb.ParsePayload(payload)
	return err == nil && t == rdb.Other || errors.Is(err, rdb.ErrUnsupported)
}
