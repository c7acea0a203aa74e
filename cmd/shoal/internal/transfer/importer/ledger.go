package importer

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/cespare/xxhash/v2"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/written"
)

// recentKeys is how many keys a ledger remembers, so as not to write a busy one down again and again.
const recentKeys = 1 << 20

// ledger lists on disk the keys that an import has written among other people's. When the source
// is flushed, or the import starts again, only those may be removed. It is safe for concurrent use.
type ledger struct {
	// present are those of them that the source has not deleted since.
	present *written.Keys

	mu     sync.Mutex
	file   *spool.File // for each key its database and its length, 4 bytes each, and its name
	out    *bufio.Writer
	recent []uint64
}

func newLedger() (*ledger, error) {
	l := &ledger{present: written.New(), recent: make([]uint64, recentKeys)}
	return l, l.startFile()
}

func (l *ledger) startFile() error {
	file, err := spool.NewFile()
	if err == nil {
		l.file, l.out = file, bufio.NewWriter(file)
		clear(l.recent)
	}
	return err
}

func (l *ledger) close() {
	if l.file != nil {
		l.file.Close()
	}
}

func (l *ledger) add(database int, key []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.present.Add(database, key)
	return l.write(database, key)
}

// claim notes the keys of the source's writes, and returns what to send for them. A key that is new to the source may be
// one of the target's own. A write to it must not build on that value, and a DEL that merely names it must spare it.
func (l *ledger) claim(writes []lanes.Write) (claimed []lanes.Write, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range writes {
		database, name := w.Lane.Database(), scratch.Find(w.Args).Name
		del := func(key []byte) { claimed = append(claimed, lanes.Write{Lane: w.Lane, Args: [][]byte{wordDel, key}}) }
		if name == "del" || name == "unlink" {
			for _, key := range scratch.Keys(w.Args) {
				if wasImported := l.present.Remove(database, key); wasImported {
					del(key)
				}
			}
			continue
		}
		for _, key := range scratch.Keys(w.Args) {
			if isNew := l.present.Add(database, key); !isNew {
				continue
			}
			if err := l.write(database, key); err != nil {
				return nil, err
			}
			del(key)
		}
		claimed = append(claimed, w)
	}
	return claimed, nil
}

func (l *ledger) write(database int, key []byte) error {
	hash := xxhash.Sum64(key) + uint64(database)
	if l.recent[hash%recentKeys] == hash {
		return nil
	}
	l.recent[hash%recentKeys] = hash
	entry := binary.LittleEndian.AppendUint32(l.out.AvailableBuffer(), uint32(database))
	entry = binary.LittleEndian.AppendUint32(entry, uint32(len(key)))
	_, err := l.out.Write(append(entry, key...))
	return err
}

// remove deletes the chosen keys from the target, and waits until they are gone.
func (l *ledger) remove(writer *lanes.Writer, chosen func(database int, key []byte) bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.out.Flush(); err != nil {
		return err
	}
	// The ledger forgets them only after that, or the next attempt would miss what a failure has left.
	deletions := writer.NewLoader()
	err := eachKey(l.file, func(database int, key []byte) error {
		if !chosen(database, key) {
			return nil
		}
		return deletions.Add(lanes.Of(database, key), wordDel, key)
	})
	old := l.file
	if err := cmp.Or(err, deletions.Flush(), writer.Sync()); err != nil {
		return err
	}
	if err := l.startFile(); err != nil {
		return err
	}
	defer old.Close()
	return eachKey(old, func(database int, key []byte) error {
		if chosen(database, key) {
			l.present.Remove(database, key)
			return nil
		}
		return l.write(database, key)
	})
}

func eachKey(file *spool.File, visit func(database int, key []byte) error) error {
	in := bufio.NewReader(io.NewSectionReader(file, 0, file.Size()))
	var head [8]byte
	for {
		if _, err := io.ReadFull(in, head[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return spool.Error{Err: err}
		}
		key := make([]byte, binary.LittleEndian.Uint32(head[4:]))
		if _, err := io.ReadFull(in, key); err != nil {
			return spool.Error{Err: err}
		}
		if err := visit(int(binary.LittleEndian.Uint32(head[:4])), key); err != nil {
			return err
		}
	}
}
