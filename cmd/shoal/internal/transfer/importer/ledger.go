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
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
)

// recentKeys is how many keys a ledger remembers, so as not to write a busy one down again and again.
const recentKeys = 1 << 20

// ledger lists on disk the keys that an import has written among other people's. When the source
// is flushed, or the import starts again, only those may be removed. It is safe for concurrent use.
type ledger struct {
	mu     sync.Mutex
	file   *spool.File // for each key its database and its length, 4 bytes each, and its name
	out    *bufio.Writer
	recent []uint64
}

func newLedger() (*ledger, error) {
	l := &ledger{recent: make([]uint64, recentKeys)}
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
	return l.write(database, key)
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
