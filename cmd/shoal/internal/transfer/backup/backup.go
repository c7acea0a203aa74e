// Package backup is shoal backup. It writes an RDB file for each shard, and then their manifest.
package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/manifest"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/console"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/feeds"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store"
)

// A master's clients wait while it makes a batch, and the tool may share their processors. So batches
// are small, and the backup pauses for most of the time, unless it is to be fast.
const (
	batchBytes     = 16 << 10
	fastBatchBytes = 256 << 10
	duty           = 0.12
)

type backup struct {
	folder *folder

	mu     sync.Mutex
	drafts map[string]*draft // by shard
}

// Run replaces the backup in a folder. After an error the folder has the backup that it had.
func Run(ctx context.Context, source *remote.Server, dir string, fast bool, out *console.Console) error {
	folder, err := openFolder(dir)
	if err != nil {
		return err
	}
	defer folder.close()
	b := &backup{folder: folder, drafts: map[string]*draft{}}
	defer func() {
		for _, d := range b.drafts {
			d.file.Close()
		}
	}()
	m := &manifest.Manifest{Began: time.Now().UTC()}
	opts := feeds.Options{Source: source, NewSink: b.draftOf, SpillDir: dir, BatchBytes: batchBytes, Duty: duty}
	if fast {
		opts.BatchBytes, opts.Duty = fastBatchBytes, 0
	}
	reader := feeds.NewReader(opts)
	stop := out.Show(func() string { return reader.Status().String() })
	err = reader.Run(ctx)
	stop()
	m.Finished = time.Now().UTC()
	if err == nil {
		err = b.finish(m, reader.Shards())
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("it was interrupted")
	}
	if err != nil {
		return fmt.Errorf("no backup was made: %w", err)
	}
	var keys, bytes int64
	for _, file := range m.Files {
		keys, bytes = keys+file.Keys, bytes+file.Bytes
	}
	out.Say("Backed up %d keys to %s: %s, in %s.", keys, dir, humanize.IBytes(uint64(bytes)), english.Plural(len(m.Files), "file", ""))
	return nil
}

func (b *backup) draftOf(shard string) (feeds.Sink, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.drafts[shard] == nil {
		file, err := b.folder.newDraft()
		if err != nil {
			return nil, err
		}
		hash := xxhash.New()
		b.drafts[shard] = &draft{file: file, hash: hash, writer: rdb.NewWriter(io.MultiWriter(file, hash))}
	}
	return b.drafts[shard], nil
}

// finish ends the files, and adds them to m and to the folder.
func (b *backup) finish(m *manifest.Manifest, shards []feeds.Shard) (err error) {
	var paths []string
	for i, shard := range shards {
		d := b.drafts[shard.ID]
		if err := d.end(shard.Libraries); err != nil {
			return err
		}
		// The time keeps the names apart from those of the backup that is being replaced.
		name := fmt.Sprintf("shard-%d-%s.rdb", i+1, m.Began.Format("20060102T150405.000Z"))
		file := manifest.File{Name: name, Shard: shard.ID, Keys: d.keys, XXH64: manifest.Sum(d.hash)}
		for _, r := range shard.Slots.Ranges() {
			file.Slots = append(file.Slots, [2]int{r.First, r.Last})
		}
		if file.Bytes, err = d.file.Seek(0, io.SeekCurrent); err != nil {
			return err
		}
		m.Files, paths = append(m.Files, file), append(paths, d.file.Name())
	}
	return b.folder.adopt(m, paths)
}

// draft is the file of one shard, while it is written. It implements feeds.Sink.
type draft struct {
	mu     sync.Mutex // an old master's link may not have ended when a new one's begins
	file   *os.File
	hash   *xxhash.Digest
	writer *rdb.Writer
	keys   int64
}

func (d *draft) Put(ctx context.Context, key store.MergedKey) error {
	if key.Deleted {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keys++
	return cmp.Or(key.Save(d.writer), ctx.Err())
}

func (*draft) Flush(context.Context) error { return nil }

func (d *draft) end(libraries []store.Library) error {
	for _, l := range libraries {
		if err := d.writer.Write(&rdb.Entry{Kind: rdb.Library, Text: []byte(l.Source)}, nil); err != nil {
			return err
		}
	}
	if err := d.writer.Close(); err != nil {
		return err
	}
	return d.file.Sync()
}
