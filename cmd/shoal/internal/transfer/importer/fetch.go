package importer

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replay"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replica"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/snapshot"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
)

// snapshotSlack is how long before a snapshot's time, in milliseconds, the writes that follow it may have run.
// They have if the source is itself a replica.
const snapshotSlack = 10_000

var errNotFollowed = errors.New("the keys were copied, but --follow needs replication. Stop the writers, empty the target and import again, or use the provider's own export")

// fetchError says that the source gave no snapshot.
type fetchError struct{ error }

func (e fetchError) Unwrap() error { return e.error }

// input is what one attempt gets from the source.
type input struct {
	files       snapshot.Files
	unsupported snapshot.Unsupported // the keys that a SCAN has left out of the files

	layout    *remote.Layout  // of the source, at the snapshot
	links     []*replica.Link // one for each file, if the source is followed
	receiving sync.WaitGroup
	hangUp    context.CancelCauseFunc // ends the links; may be nil
}

func (in *input) closeFiles() {
	in.files.Close()
	in.files = nil
}

func (in *input) close() {
	if in.hangUp != nil {
		in.hangUp(nil)
	}
	in.closeFiles()
	in.receiving.Wait()
	for _, link := range in.links {
		if link != nil {
			link.Close()
		}
	}
}

// timeOfWrites returns the time at which the target is to run all writes. A key whose deadline is later has not
// expired there until the source says so. That matters only if it is followed, and then goes by the source's clock.
func (in *input) timeOfWrites(summary *snapshot.Summary) int64 {
	at := time.Now().UnixMilli()
	if len(in.links) == 0 {
		return at
	}
	for _, facts := range summary.Facts {
		if facts.Taken > 0 {
			at = min(at, facts.Taken)
		}
	}
	return max(at-snapshotSlack, 1)
}

// fetch fills in. Its links call abort if they cannot go on.
func (j *job) fetch(ctx context.Context, abort context.CancelCauseFunc, in *input) (err error) {
	if j.source == nil {
		in.files, err = snapshot.Open(ctx, j.Path)
		return err
	}
	var received atomic.Int64
	defer j.Show(func() string {
		return "Fetching the source's data: " + humanize.IBytes(uint64(received.Load())) + " so far"
	})()

	if j.source.IsShoal() {
		err = fmt.Errorf("%w (it is a Shoal)", replica.ErrForbidden)
	} else {
		err = j.replicate(ctx, abort, in, &received)
	}
	_, local := errors.AsType[spool.Error](err)
	switch {
	case err == nil || local:
		return err
	case !errors.Is(err, replica.ErrForbidden) || j.last != nil:
		return fetchError{fmt.Errorf("the source gave no snapshot: %w", err)}
	}
	j.Say("The source says that %v, so its keys are copied by SCAN.\n"+
		"That is no snapshot: each key is as it was when it was read, and a transaction may show in part.\n"+
		"Keys that are written, renamed or deleted meanwhile may be missing, stale or left over, and later writes are not followed.\n"+
		"For an exact copy, stop the writers first.", err)
	file, unsupported, err := snapshot.Scan(ctx, j.source, &received)
	in.files, in.unsupported = snapshot.Files{file}, unsupported
	return err
}

// replicate asks each master of the source for a snapshot, all at once. If one refuses, it leaves in empty.
func (j *job) replicate(ctx context.Context, abort context.CancelCauseFunc, in *input, received *atomic.Int64) (err error) {
	if in.layout, err = j.awaitSettled(ctx); err != nil {
		return err
	}
	masters := in.layout.Masters
	j.Say("Asking %s for a snapshot.", describe(j.source, len(masters)))
	in.files, in.links = make(snapshot.Files, len(masters)), make([]*replica.Link, len(masters))
	var linkCtx context.Context
	linkCtx, in.hangUp = context.WithCancelCause(ctx)
	var fetching sync.WaitGroup
	for i, m := range masters {
		fetching.Go(func() {
			data, link, err := replica.Sync(linkCtx, j.source, m, j.Follow, received)
			if err != nil {
				in.hangUp(fmt.Errorf("%w, at %s", err, m.Addr))
				return
			}
			in.files[i], in.links[i] = snapshot.Spooled("the snapshot of "+m.Addr, data, &m.Slots), link
			if link != nil {
				in.receiving.Go(func() {
					if err := link.Receive(linkCtx, j.linkChanged(m.Addr)); linkCtx.Err() == nil {
						abort(err)
					}
				})
			}
		})
	}
	fetching.Wait()
	if err = context.Cause(linkCtx); err != nil {
		in.close()
		in.links = nil
		return err
	}
	if !j.Follow {
		in.links = nil
	}
	// The snapshots are not from one instant, so a key that moved meanwhile may be in none.
	if now, settled, err := j.survey(ctx); err != nil {
		return err
	} else if !settled || !now.SameShards(in.layout) {
		return errSlotsMoved
	}
	return nil
}

var errSlotsMoved = fmt.Errorf("%w: its slots have moved", replay.ErrStartAgain)

func describe(source *remote.Server, masters int) string {
	if source.Clustered {
		return fmt.Sprintf("each of the %d masters of the cluster at %s", masters, source.Endpoint)
	}
	return source.Endpoint.Addr
}

func (j *job) linkChanged(addr string) func(error) {
	return func(broken error) {
		if broken != nil {
			j.Say("The link to %s has dropped (%v). Reconnecting.", addr, broken)
		} else {
			j.Say("The link is back, and goes on where it broke off.")
		}
	}
}

// survey returns the source's Layout, and whether all its masters agree on it and move no slot.
func (j *job) survey(ctx context.Context) (layout *remote.Layout, settled bool, err error) {
	if layout = j.source.Refresh(ctx); !j.source.Clustered {
		return layout, true, nil
	}
	if !layout.Whole() {
		return nil, false, errors.New("some of its slots have no master")
	}
	for _, m := range layout.Masters {
		own, err := j.source.LayoutAt(ctx, m.Addr)
		if err != nil {
			return nil, false, fmt.Errorf("%s: %w", m.Addr, err)
		}
		if own.Moving || !own.SameShards(layout) {
			return layout, false, nil
		}
	}
	return layout, true, nil
}

func (j *job) awaitSettled(ctx context.Context) (*remote.Layout, error) {
	for waited := false; ; waited = true {
		layout, settled, err := j.survey(ctx)
		if settled || err != nil {
			return layout, err
		}
		if !waited {
			j.Say("Waiting until the source has finished moving slots. redis-cli --cluster check shows any that are stuck.")
		}
		if err := remote.Pause(ctx, attemptPause); err != nil {
			return nil, err
		}
	}
}
