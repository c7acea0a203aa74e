package export

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store"
)

// A sink sends what it has gathered once that is so many keys, or so many bytes.
const (
	maxKeys  = 4096
	maxBytes = 1 << 20
)

var replace, absoluteTime = []byte("REPLACE"), []byte("ABSTTL")

// sink writes keys to the target, each with its whole value. It implements feeds.Sink.
//
// Such a write does no harm if it is repeated, as it is when a connection breaks. But a repeated
// one may overtake another. So the requests that are sent together have each key once.
type sink struct {
	*exporter
	requests []remote.Request
	places   map[keyName]int // in requests
	bytes    int

	major, minor int  // of the target's release
	valkey       bool // it has a form of its own for the deadlines of fields, if any
}

type keyName struct {
	database int
	name     string
}

func (e *exporter) newSink() *sink {
	major, minor := e.Target.Release()
	return &sink{exporter: e, places: map[keyName]int{}, major: major, minor: minor, valkey: e.Target.Info["valkey_version"] != ""}
}

func (s *sink) Put(ctx context.Context, key store.MergedKey) error {
	if err := s.databases.require(ctx, key.Database); err != nil {
		return err
	}
	name := bytes.Clone(key.Name)
	var request remote.Request
	switch {
	case key.Deleted && (!s.Follow || !s.written.Remove(key.Database, name)):
		return nil // it was never sent, so what the target has under that name is its own
	case key.Deleted:
		request = remote.On(key.Database, "UNLINK", name)
	default:
		payload, err := rdb.ForRedis(key.Payload(), s.major, s.minor)
		if err == nil && s.valkey {
			payload, err = rdb.ForValkey(payload)
		}
		if err != nil {
			return err
		}
		s.bytes += cap(payload)
		s.written.Add(key.Database, name)
		request = remote.On(key.Database, "RESTORE", name, remote.Number(key.Deadline), payload, replace, absoluteTime)
	}
	if at, again := s.places[keyName{key.Database, string(name)}]; again {
		s.requests[at] = request
	} else {
		s.places[keyName{key.Database, string(name)}] = len(s.requests)
		s.requests = append(s.requests, request)
	}
	if s.bytes += len(name); s.bytes >= maxBytes || len(s.requests) >= maxKeys {
		return s.Flush(ctx)
	}
	return nil
}

func (s *sink) Flush(ctx context.Context) error {
	if len(s.requests) == 0 {
		return nil
	}
	replies, err := s.Target.Do(ctx, s.requests)
	if err != nil {
		return fmt.Errorf("cannot write to the target: %w", err)
	}
	for i, reply := range replies {
		if reply.Err != nil {
			return refused(s.requests[i], reply.Err)
		}
	}
	clear(s.requests)
	clear(s.places)
	s.requests, s.bytes = s.requests[:0], 0
	return nil
}

func refused(r remote.Request, err error) error {
	var hint string
	if text := err.Error(); strings.Contains(text, "payload version") || strings.Contains(text, "Bad data format") {
		hint = "\nThe value may use something that the target lacks, such as deadlines of fields (Redis 7.4, Valkey 9), or a stream's idempotency (8.6) or nacked entries (8.8)"
	}
	return fmt.Errorf("the target refuses the key %.200q of database %d: %w%s", r.Args[1], r.Database, err, hint)
}
