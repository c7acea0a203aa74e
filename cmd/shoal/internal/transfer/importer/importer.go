// Package importer is "shoal import".
//
// An import fetches a snapshot of the source, checks all of it, and only then loads it. If it is to follow the source, it
// goes on with the writes that came after the snapshot. When those cannot be had, it makes another attempt: it fetches
// and checks a new snapshot, removes what it has imported so far, and loads that.
package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/console"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replay"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replica"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/snapshot"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/verify"
)

const (
	// attemptPause lies between two attempts.
	attemptPause = time.Second
	// closeLimit is how long a failed import tries to end itself in the target, which otherwise waits for lanes.Hold.
	closeLimit = 10 * time.Second
)

var errInterrupted = errors.New("interrupted")

// Options say what to import.
type Options struct {
	// Path is an RDB file or a backup's folder. If it is "", the source is the server at Source.
	Path           string
	Source, Target remote.Endpoint

	Follow, Merge, SkipUnsupported, AllowEviction bool

	*console.Console
}

// job is what lasts through all attempts of an import.
type job struct {
	Options
	source *remote.Server // nil for a Path
	target *target

	libraries *libraries
	ledger    *ledger       // nil unless it follows into a target with other keys
	last      *lanes.Writer // that of the latest attempt that has written
	// leftover are the lanes that may hold keys of earlier attempts.
	leftover map[lanes.Lane]bool

	loaded          atomic.Bool  // the attempt's snapshot is in the target
	skipped, failed atomic.Int64 // writes that were left out
}

func open(ctx context.Context, opts Options) (j *job, err error) {
	j = &job{Options: opts, leftover: map[lanes.Lane]bool{}}
	if j.target, err = openTarget(ctx, opts.Target); err != nil {
		return nil, err
	}
	if opts.Path == "" {
		if j.source, err = remote.Open(ctx, opts.Source); err != nil {
			j.target.Close()
			return nil, fmt.Errorf("cannot use the source at %s: %w", opts.Source, err)
		}
	}
	j.libraries = newLibraries(j.target.Server)
	return j, nil
}

func (j *job) close() {
	j.target.Close()
	j.libraries.close()
	if j.source != nil {
		j.source.Close()
	}
	if j.ledger != nil {
		j.ledger.close()
	}
}

// Run imports. If it follows the source, the end of ctx has it apply the source's last writes, and return nil.
func Run(ctx context.Context, opts Options) error {
	j, err := open(ctx, opts)
	if err != nil {
		return err
	}
	defer j.close()
	if !j.Merge {
		if err := j.target.checkEmpty(ctx); err != nil {
			return err
		}
	} else if j.Follow {
		if j.ledger, err = newLedger(); err != nil {
			return err
		}
	}

	err = j.attempt(ctx)
	for ; j.Follow && ctx.Err() == nil && j.mayStartAgain(err); err = j.attempt(ctx) {
		j.Say("Starting again, because %v. Do not switch yet.", err)
		_ = remote.Pause(ctx, attemptPause) // if ctx has ended, so will the attempt
	}
	return j.finish(ctx, err)
}

func (j *job) mayStartAgain(err error) bool {
	if _, fetching := errors.AsType[fetchError](err); fetching && j.last != nil {
		return true // the source has worked before, and may be restarting
	}
	return errors.Is(err, replica.ErrFullResync) || errors.Is(err, replay.ErrStartAgain) || errors.Is(err, lanes.ErrLost)
}

// finish ends the import in the target, and says what became of it.
func (j *job) finish(ctx context.Context, err error) error {
	if errors.Is(err, context.Canceled) {
		err = errInterrupted
	}
	if j.last == nil {
		return fmt.Errorf("%w\nNothing was written", err)
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeLimit)
	defer cancel()
	if err := j.last.Close(ctx); err != nil && !errors.Is(err, context.Canceled) {
		j.Say("Some expired keys may keep their memory for up to %v: %v", lanes.Hold, err)
	}
	if n := j.skipped.Load(); n > 0 {
		j.Say("Skipped %d writes to keys of types that Shoal lacks.", n)
	}
	if n := j.failed.Load(); n > 0 {
		j.Say("%d writes failed, as those do that need a skipped or evicted key.", n)
	}
	if err != nil && !errors.Is(err, errNotFollowed) {
		return fmt.Errorf("%w\nThe target may hold only a part of the data. To import again, empty it or pass --merge", err)
	}
	return err
}

// attempt imports one snapshot, and follows the source from there.
func (j *job) attempt(interrupt context.Context) (err error) {
	// What ends the work. An interruption does so only until the snapshot is loaded.
	ctx, abort := context.WithCancelCause(context.WithoutCancel(interrupt))
	stayOnInterrupt := context.AfterFunc(interrupt, func() { abort(errInterrupted) })
	defer stayOnInterrupt()
	var in input
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		abort(nil)
		in.close()
	}()

	if err := j.fetch(ctx, abort, &in); err != nil {
		return err
	}
	began := time.Now()
	summary, err := j.check(ctx, &in)
	if err != nil {
		return err
	}
	at := in.timeOfWrites(summary)
	writer, err := j.begin(ctx, at)
	if err != nil {
		return err
	}
	context.AfterFunc(writer.Context(), func() { abort(context.Cause(writer.Context())) })
	keys, err := j.load(ctx, writer, in.files, at)
	if err != nil {
		return err
	}
	in.closeFiles()
	j.Say("Imported %d keys and %d libraries of functions in %.1f s.", keys, j.libraries.count(), time.Since(began).Seconds())
	switch {
	case !j.Follow:
		return nil
	case len(in.links) == 0:
		return errNotFollowed
	}
	stayOnInterrupt()
	f := &follower{job: j, Writer: writer, ctx: ctx, in: &in}
	return f.follow(interrupt, abort, summary.Facts, at)
}

// check reads all of a snapshot, and refuses it unless the target can take it.
func (j *job) check(ctx context.Context, in *input) (*snapshot.Summary, error) {
	var read atomic.Int64
	stop := j.Show(func() string { return share("Checking", read.Load(), in.files.Size()) })
	defer stop()
	summary, err := snapshot.Check(ctx, in.files, time.Now().UnixMilli(), &read)
	if err != nil {
		return nil, err
	}
	if summary.Facts[0].BaseOfAOF && j.Path != "" {
		j.Say("This is the base of an append-only file. The later writes, in the .incr.aof files beside it, are not imported.")
	}
	for _, unsupported := range []snapshot.Unsupported{summary.Unsupported, in.unsupported} {
		if unsupported.Count > 0 && !j.SkipUnsupported {
			return nil, fmt.Errorf("%d keys have types that Shoal lacks. Pass --skip-unsupported to leave them out:\n%v", unsupported.Count, unsupported)
		} else if unsupported.Count > 0 {
			j.Say("Skipping %d keys of types that Shoal lacks:\n%v", unsupported.Count, unsupported)
		}
	}
	if summary.LastDatabase >= j.target.databases {
		return nil, fmt.Errorf("the source has keys in database %d, and the target has only %d databases: raise its directive databases", summary.LastDatabase, j.target.databases)
	}
	if err := j.libraries.start(summary.Libraries); err != nil {
		return nil, err
	}
	if j.last != nil { // the target now holds the earlier attempt, which says nothing of its room
		return summary, nil
	}
	if !j.Merge {
		if err := j.libraries.checkUnclaimed(ctx); err != nil {
			return nil, err
		}
	}
	if !j.AllowEviction {
		err = j.target.checkRoom(ctx, &summary.Memory)
	}
	return summary, err
}

// begin returns the Writer of a new attempt, after removing what the earlier ones wrote.
func (j *job) begin(ctx context.Context, at int64) (*lanes.Writer, error) {
	if j.last != nil {
		for _, lane := range j.last.Used() {
			j.leftover[lane] = true
		}
		if err := j.last.Close(ctx); err != nil {
			return nil, err
		}
	}
	writer := lanes.NewWriter(ctx, j.target.Server, lanes.Options{At: at, Failed: j.noteFailures})
	// A shard that cannot take an import says so before any has been sent a key.
	for _, m := range j.target.Layout().Masters {
		writer.Touch(lanes.Lane(m.Slots.Ranges()[0].First))
	}
	if err := writer.Sync(); err != nil {
		_ = writer.Close(ctx) // what it fails to end will lapse
		return nil, err
	}
	j.last = writer
	if j.ledger != nil {
		return writer, j.ledger.remove(writer, func(int, []byte) bool { return true })
	}
	var flushes []lanes.Write
	for lane := range j.leftover {
		flushes = append(flushes, lanes.Write{Lane: lane, Args: flushLane})
	}
	return writer, writer.Apply(0, flushes)
}

var flushLane = remote.Words("FLUSHDB")

// noteFailures stops the import, unless the target was allowed to lack keys that writes may need.
func (j *job) noteFailures(count int64, first error) error {
	if !j.SkipUnsupported && !j.AllowEviction || !j.loaded.Load() {
		return fmt.Errorf("the target could not apply a write of the source: %w", first)
	}
	if j.failed.Add(count) == count {
		j.Say("A write has failed, and further ones are only counted: %v", first)
	}
	return nil
}

func share(doing string, done, total int64) string {
	return fmt.Sprintf("%s: %d%% of %s", doing, 100*done/max(total, 1), humanize.IBytes(uint64(total)))
}

// Verify compares the source with the target, and lists what differs. It returns an error if anything does.
func Verify(ctx context.Context, opts Options) error {
	j, err := open(ctx, opts)
	if err != nil {
		return err
	}
	defer j.close()
	var compared atomic.Int64
	stop := j.Show(func() string { return fmt.Sprintf("Comparing: %d keys so far", compared.Load()) })
	result, err := j.compare(ctx, verify.Options{Out: opts.Console, Merged: j.Merge, SkipUnsupported: j.SkipUnsupported, Progress: &compared})
	stop()
	if errors.Is(err, context.Canceled) {
		return errInterrupted
	}
	if err := cmp.Or(err, result.Err()); err != nil {
		return err
	}
	j.Say("%v", result)
	return nil
}

func (j *job) compare(ctx context.Context, opts verify.Options) (verify.Result, error) {
	if j.source != nil {
		return verify.Servers(ctx, j.source, j.target.Server, opts)
	}
	files, err := snapshot.Open(ctx, j.Path)
	if err != nil {
		return verify.Result{}, err
	}
	defer files.Close()
	summary, err := snapshot.Check(ctx, files, 0, new(atomic.Int64))
	if err == nil {
		err = j.libraries.start(summary.Libraries)
	}
	if err != nil {
		return verify.Result{}, err
	}
	return verify.Files(ctx, files, j.libraries.wanted(), j.target.Server, opts)
}
