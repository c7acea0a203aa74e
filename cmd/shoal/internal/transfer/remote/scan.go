package remote

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/store"
)

// keysAtOnce is how many keys one step of a Scan asks for.
const keysAtOnce = 256

// Scan passes the names of a database's keys to visit, some at a time. Every key that exists throughout comes at
// least once, unless its slot moves meanwhile. Since a cursor is good only on one process, it fails if a master does.
func (s *Server) Scan(ctx context.Context, database int, visit func(keys [][]byte) error) error {
	layout := s.Refresh(ctx)
	masters := layout.Masters
	if database != 0 && s.hidesDatabases() {
		masters = []Master{{Addr: layout.Owner(store.DatabaseSlot(database))}}
	}
	for _, m := range masters {
		for cursor, more := "0", true; more; more = cursor != "0" {
			args := Words("SCAN", cursor, "COUNT", fmt.Sprint(keysAtOnce))
			step, err := s.scanStep(ctx, m.Addr, Request{Database: database, Args: args})
			if err != nil {
				return fmt.Errorf("SCAN of database %d: %w", database, err)
			}
			cursor = string(step.Elems[0].Text)
			keys := make([][]byte, len(step.Elems[1].Elems))
			for i, key := range step.Elems[1].Elems {
				keys[i] = key.Text
			}
			if err := visit(keys); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Server) scanStep(ctx context.Context, addr string, r Request) (step Reply, err error) {
	err = s.sendTo(ctx, addr, []*routed{{Request: s.reaching(r), reply: &step}})
	if err == nil && step.Err == nil && len(step.Elems) != 2 {
		return step, ErrProtocol
	}
	return step, cmp.Or(err, step.Err)
}

// Value is what a key holds.
type Value struct {
	Payload []byte // as DUMP gives it; nil if the key is missing
	// Deadline is in Unix milliseconds, or 0. Rough says that it was worked out from the time to live, and this machine's clock.
	Deadline int64
	Rough    bool
	// Err is the server's reason, if it does not dump the key.
	Err error
}

// Fetch returns the values of some keys. Each is read just before its deadline, not at the same instant.
func (s *Server) Fetch(ctx context.Context, database int, keys [][]byte) ([]Value, error) {
	const noKey = -2
	const ownPayload = "SHOAL" // how Shoal's own format begins, and none of Redis's
	major, _ := s.Release()
	timeCommand, rough := "PEXPIRETIME", major < 7
	if rough {
		timeCommand = "PTTL"
	}
	requests := make([]Request, 0, 2*len(keys))
	for _, key := range keys {
		requests = append(requests, On(database, "DUMP", key), On(database, timeCommand, key))
	}
	replies, err := s.Do(ctx, requests)
	if err != nil {
		return nil, err
	}
	values, now := make([]Value, len(keys)), time.Now().UnixMilli()
	for i := range values {
		dump, timed := replies[2*i], replies[2*i+1]
		switch {
		case dump.Err != nil || timed.Err != nil:
			values[i].Err = cmp.Or(dump.Err, timed.Err)
		case bytes.HasPrefix(dump.Text, []byte(ownPayload)):
			return nil, fmt.Errorf("%s: %w", s.Endpoint, ErrOldShoal)
		case timed.Int == noKey:
		case timed.Int < 0:
			values[i] = Value{Payload: dump.Text}
		case rough:
			values[i] = Value{Payload: dump.Text, Deadline: now + timed.Int, Rough: true}
		default:
			values[i] = Value{Payload: dump.Text, Deadline: timed.Int}
		}
	}
	return values, nil
}
