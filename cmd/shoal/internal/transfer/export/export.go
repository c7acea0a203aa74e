// Package export is shoal export. It copies a Shoal to a Redis or a Redis Cluster, and may keep that up to date.
//
// It sends values, not commands. So the target needs no offsets, and nothing depends on the target's clock or
// on how it would run a command. The price is that a key is sent whole whenever it has changed.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/console"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/feeds"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/verify"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/written"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	batchBytes = 256 << 10
	// tendPause is the time between two looks at what the keys' own stream does not carry.
	tendPause = 100 * time.Millisecond
	// safeLag is the lag under which the target has caught up.
	safeLag = time.Second
)

// Options say what is exported, and where to.
type Options struct {
	Source, Target       *remote.Server
	Follow               bool
	Merge, AllowEviction bool
	*console.Console
}

type exporter struct {
	Options
	reader    *feeds.Reader
	written   *written.Keys // it deletes no others
	databases databases
	libraries map[string]string // that the target was given, by name
	processes processes
	evictions remote.Evictions
	// tended is feeds.Status.Reached, once the libraries are as new and no slot is stale.
	tended atomic.Pointer[time.Time]
}

// Run copies the source. With Follow it goes on until ctx ends, and then until the
// target has every write from before that.
func Run(ctx context.Context, opts Options) (err error) {
	e := &exporter{Options: opts, databases: databases{target: opts.Target}, libraries: map[string]string{}}
	if err := e.checkBeforehand(ctx); err != nil {
		return err
	}
	if e.Merge && e.Follow {
		e.written = written.New()
	}
	e.reader = feeds.NewReader(feeds.Options{
		Source: e.Source, Follow: e.Follow, BatchBytes: batchBytes,
		NewSink: func(string) (feeds.Sink, error) { return e.newSink(), nil },
	})
	e.tended.Store(new(time.Time))
	stop := e.Show(e.progress)
	if e.Follow {
		err = e.follow(ctx)
	} else {
		err = e.copyOnce(ctx)
	}
	stop()
	if errors.Is(err, context.Canceled) {
		err = errors.New("the export was interrupted")
	}
	switch keys := e.reader.Status().Keys; {
	case err != nil && keys > 0:
		return fmt.Errorf("%w\nThe target may lack keys, or have old ones. Export again, after emptying it or with --merge", err)
	case err == nil && e.Follow:
		e.Say("Exported every write that was acknowledged before Ctrl-C.")
	case err == nil:
		e.Say("Exported %d keys to %s.", keys, e.Target.Endpoint)
	}
	return err
}

func (e *exporter) progress() string {
	switch status, tended := e.reader.Status(), *e.tended.Load(); {
	case status.Slots < slots.Count || !e.Follow:
		return status.String()
	case tended.IsZero():
		return "Sweeping: looking for keys in the target that were deleted meanwhile"
	default:
		return fmt.Sprintf("Following: %d keys sent, lag %v", status.Keys, time.Since(status.Reached).Round(time.Millisecond))
	}
}

// Verify compares the source with the target, and lists what differs. It returns an error if anything does.
func Verify(ctx context.Context, opts Options) error {
	var compared atomic.Int64
	stop := opts.Show(func() string { return fmt.Sprintf("Comparing: %d keys so far", compared.Load()) })
	result, err := verify.Servers(ctx, opts.Source, opts.Target, verify.Options{Out: opts.Console, Merged: opts.Merge, Progress: &compared})
	stop()
	if err := cmp.Or(err, result.Err()); err != nil {
		return err
	}
	opts.Say("%v", result)
	return nil
}

func (e *exporter) copyOnce(ctx context.Context) error {
	if err := e.reader.Run(ctx); err != nil {
		return err
	}
	if err := e.sendLibraries(ctx); err != nil {
		return err
	}
	lost, err := e.targetHasLost(ctx)
	if lost {
		return errors.New("a master of the target has restarted or been replaced meanwhile, and may have lost keys")
	}
	return err
}

// follow ends without an error once the target has every write from before the end of interrupt.
func (e *exporter) follow(interrupt context.Context) error {
	ctx, finish := context.WithCancel(context.WithoutCancel(interrupt))
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	var drained atomic.Bool
	group.Go(func() error {
		if err := e.reader.Run(ctx); !drained.Load() {
			return err
		}
		return nil
	})
	group.Go(func() error {
		if err := e.tendUntilDrained(ctx, interrupt); err != nil {
			return err
		}
		drained.Store(true)
		finish()
		return nil
	})
	return group.Wait()
}

func (e *exporter) tendUntilDrained(ctx, interrupt context.Context) error {
	var t tending
	var stopAt time.Time
	for {
		if interrupt.Err() != nil && stopAt.IsZero() {
			if !t.copiedOnce {
				return interrupt.Err()
			}
			stopAt = time.Now()
			e.Say("Sending the last writes. Ctrl-C again stops at once, without them.")
		}
		reached, err := e.tend(ctx, &t)
		if err != nil {
			return err
		}
		if e.tended.Store(&reached); !stopAt.IsZero() && reached.After(stopAt) {
			return nil
		}
		if !t.announced && stopAt.IsZero() && time.Since(reached) < safeLag {
			t.announced = true
			e.Say("The target has caught up, so it is safe to switch: stop the writers, press Ctrl-C, and start them on the target.")
		}
		if err := remote.Pause(ctx, tendPause); err != nil {
			return err
		}
	}
}

// tending is what tend remembers.
type tending struct {
	copiedOnce bool
	announced  bool      // the user has been told to switch, and nothing else since
	whole      bool      // all slots were copied, at the last look
	swept      time.Time // when the last sweep ended
}

// tend does what the feeds leave undone. It returns a time before which every write is on the target, or zero.
func (e *exporter) tend(ctx context.Context, t *tending) (reached time.Time, err error) {
	status := e.reader.Status()
	whole := status.Slots == slots.Count
	if t.whole && (!whole || status.Stale) {
		t.announced = false
		e.Say("The source has failed over, moved slots or been flushed, or the export has fallen behind. Copying those slots again.")
	}
	if t.whole, t.copiedOnce = whole && !status.Stale, t.copiedOnce || whole; !whole {
		return reached, nil
	}

	// This comes after the Status was taken, so that it vouches for the writes which that counts.
	if lost, err := e.targetHasLost(ctx); err != nil {
		return reached, err
	} else if lost {
		e.Say("A master of the target has restarted or been replaced, and may have lost keys. Copying everything again.")
		e.reader.StartAgain()
		e.forgetLibraries()
		t.whole, t.announced = false, false
		return reached, nil
	}
	if err := e.sendLibraries(ctx); err != nil {
		return reached, err
	}
	if status.Stale {
		e.tended.Store(new(time.Time))
		err = e.sweep(ctx, e.reader.TakeStale())
		t.swept = time.Now()
	}
	if status.Reached.Before(t.swept) {
		return reached, err
	}
	return status.Reached, nil
}

// sweep has the keys of some slots deleted from the target, if the source no longer has them.
func (e *exporter) sweep(ctx context.Context, stale slots.Set) error {
	for _, database := range e.databases.used() {
		if database != 0 && !stale.Has(store.DatabaseSlot(database)) {
			continue
		}
		err := e.Target.Retry(ctx, func(*remote.Layout) error {
			return e.Target.Scan(ctx, database, func(keys [][]byte) error {
				keys = slices.DeleteFunc(keys, func(key []byte) bool { return !stale.Has(store.SlotOf(database, key)) })
				return e.reader.Check(ctx, database, keys)
			})
		})
		if err != nil {
			return fmt.Errorf("cannot search the target for deleted keys: %w", err)
		}
	}
	return nil
}
