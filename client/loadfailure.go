package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/lease"
	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// This file is ShareErrors. A loader that has failed leaves a note beside the key before
// it gives up its lease, and whoever gets that lease next looks for one. A note holds the
// error's text, and its TTL tells its age. Each client also remembers the error itself.
const (
	backOff = 250 * time.Millisecond
	// noteLingers is how long a note outlasts the back-off, for waiters that are slow to wake.
	noteLingers = 2 * time.Second
	maxNote     = 256 // bytes
)

// ErrLoadFailed is what [ShareErrors] makes of a loader's error in another
// client. It comes wrapped with the text of that error.
var ErrLoadFailed = errors.New("shoal: the load failed in another client")

// sharedFailure answers every job that began before until: those that waited, and those that back off.
type sharedFailure struct {
	err   error
	note  string
	until time.Time
}

func noteName(key string) string { return lease.Beside(key, "failed") }

func noteOf(err error) string {
	text := err.Error()
	return strings.ToValidUTF8(text[:min(len(text), maxNote)], "")
}

func (j *job) rememberFailure(_ context.Context, keys []string, err error) {
	f := sharedFailure{err: err, note: noteOf(err), until: time.Now().Add(backOff)}
	for _, key := range keys {
		j.failures().Set(key, f)
	}
}

// publishFailure does not mind a note that cannot be written: each client then tries for itself.
func (j *job) publishFailure(ctx context.Context, keys []string, err error) {
	j.rememberFailure(ctx, keys, err)
	reqs := make([]route.Request, len(keys))
	note := []byte(noteOf(err))
	for i, key := range keys {
		name := noteName(key)
		reqs[i] = route.Request{Wire: storeCommand(note, backOff+noteLingers, "SET", name), Slot: slots.Of(name), Write: true}
	}
	ctx, cancel := j.withDownTimeout(ctx)
	defer cancel()
	j.client.router.Batch(ctx, reqs)
}

// recentFailures returns the failures that this client knows of and that concern the job.
func (j *job) recentFailures(keys []string) outcomes {
	got := outcomes{}
	if !j.shareErrors {
		return got
	}
	for _, key := range keys {
		if f, ok := j.failures().GetIfPresent(key); ok && j.began.Before(f.until) {
			got[key] = outcome{err: f.err, failed: theLoader}
		}
	}
	return got
}

// sharedFailures is recentFailures, after reading the notes of other clients.
func (j *job) sharedFailures(ctx context.Context, keys []string) outcomes {
	known := j.recentFailures(keys)
	if !j.shareErrors {
		return known
	}
	unknown := known.pending(keys)
	var reqs []route.Request
	for _, key := range unknown {
		name := noteName(key)
		for _, command := range []string{"GET", "PTTL"} {
			reqs = append(reqs, route.Request{Wire: resp.Command(command, name), Slot: slots.Of(name)})
		}
	}
	ctx, cancel := j.withDownTimeout(ctx)
	defer cancel()
	asked := time.Now()
	j.client.router.Batch(ctx, reqs)

	for i, key := range unknown {
		note, pttl := reqs[2*i].Reply, reqs[2*i+1].Reply
		if note.Kind != resp.Text {
			continue
		}
		f, ok := j.failures().GetIfPresent(key)
		if !ok || f.note != note.String() {
			f = sharedFailure{err: fmt.Errorf("%w: %s", ErrLoadFailed, note.Bytes), note: note.String()}
		}
		f.until = asked.Add(fromMillis(pttl.Int) - noteLingers)
		j.failures().Set(key, f)
	}
	return j.recentFailures(keys)
}
