// Package replica is the replica's side of Redis's replication: it asks a master for a snapshot, and then receives its writes.
//
// Both go to temporary files as fast as they come. A master drops a replica that falls far behind, and the snapshot
// must be checked before any of it is used.
package replica

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
	"github.com/shoal-cache/shoal/protocol"
)

const (
	// markSize is the length of the random text that ends a snapshot of unknown size.
	markSize = 40
	// valkeyVersion is the latest whose files can be read. Told none, Valkey leaves out what Redis 7.2 lacks, or fails.
	valkeyVersion = "9.1.0"
)

var (
	// ErrForbidden says that the server takes no replicas, or none with this user.
	ErrForbidden = errors.New("replication is not allowed")
	// ErrFullResync says that the master no longer has the writes that come next.
	ErrFullResync = errors.New("the source demands a full resync")
	// ErrCutOff says that the server is itself a replica, and cannot know what it is missing.
	ErrCutOff = errors.New("the source is a replica that has lost its master")
)

// position is a place in a master's stream of writes.
type position struct {
	history string // the master's replication id
	offset  int64  // counts the bytes of the stream
}

// psync begins a replication. With no history in from, or if the master cannot go on from there, a snapshot comes next.
func psync(conn *remote.Conn, from position, snapshotOnly bool) (at position, full bool, err error) {
	options := [][]string{{"REPLCONF", "capa", "eof", "capa", "psync2"}, {"REPLCONF", "version", valkeyVersion}}
	if snapshotOnly {
		options = append(options, []string{"REPLCONF", "rdb-only", "1"})
	}
	for _, option := range options {
		// A master refuses the options that it does not know, and needs none. But it drops a replica that may not acknowledge.
		_, err := conn.Do(option...)
		linkFailed := err != nil && remote.Code(err) == ""
		wouldBeDropped := remote.Code(err) == "NOPERM" && !snapshotOnly
		if linkFailed || wouldBeDropped {
			return at, false, err
		}
	}
	command := []string{"PSYNC", "?", "-1"}
	if from.history != "" {
		command = []string{"PSYNC", from.history, strconv.FormatInt(from.offset+1, 10)}
	}
	if err := conn.Send(command...); err != nil {
		return at, false, err
	}
	line, err := nextLine(conn)
	if err != nil {
		return at, false, err
	}
	switch words := strings.Fields(line); {
	case words[0] == "+FULLRESYNC" && len(words) == 3:
		offset, err := strconv.ParseInt(words[2], 10, 64)
		return position{words[1], offset}, true, err
	case words[0] == "+CONTINUE" && from.history != "":
		if len(words) > 1 { // a new master carries on the stream under a new id
			from.history = words[1]
		}
		return from, false, nil
	}
	return at, false, unexpected(line)
}

// nextLine passes over the empty lines with which a master keeps a waiting replica's link alive.
func nextLine(conn *remote.Conn) (string, error) {
	for {
		line, err := conn.In.ReadSlice('\n')
		if text := strings.TrimSpace(string(line)); text != "" || err != nil {
			return text, err
		}
	}
}

func unexpected(line string) error {
	if refusal, isError := strings.CutPrefix(line, "-"); isError {
		return protocol.Error(refusal)
	}
	return fmt.Errorf("%w: %.60q", remote.ErrProtocol, line)
}

// forbids reports whether an answer to PSYNC is final. A proxy in front of the server may just hang up.
func forbids(err error) bool {
	code := remote.Code(err)
	return code != "" && code != "NOMASTERLINK" && !remote.Passing(err) || errors.Is(err, io.EOF)
}

// Sync fetches a snapshot from a master, and counts its bytes in received as they come. With follow it also
// returns the Link on which the later writes come, which lasts until ctx ends. The caller must close both.
func Sync(ctx context.Context, source *remote.Server, master remote.Master, follow bool, received *atomic.Int64) (*spool.File, *Link, error) {
	conn, err := remote.Dial(ctx, source.Endpoint.At(master.Addr))
	if err != nil {
		return nil, nil, err
	}
	at, _, err := psync(conn, position{}, !follow)
	if forbids(err) {
		err = fmt.Errorf("%w (%w)", ErrForbidden, err)
	}
	var snapshot *spool.File
	if err == nil {
		snapshot, err = download(conn, received)
	}
	if err != nil || !follow {
		conn.Close()
		return snapshot, nil, err
	}
	return snapshot, newLink(source, master, conn, at), nil
}

func download(conn *remote.Conn, received *atomic.Int64) (*spool.File, error) {
	head, err := nextLine(conn)
	if err != nil {
		return nil, err
	}
	file, err := spool.NewFile()
	if err != nil {
		return nil, err
	}
	to := counted{file, received}
	if mark, unsized := strings.CutPrefix(head, "$EOF:"); unsized && len(mark) == markSize {
		err = copyUntil(to, conn.In, []byte(mark))
	} else if size, ok := protocol.ParseInt([]byte(head[1:])); head[0] == '$' && ok {
		_, err = io.CopyN(to, conn.In, size)
	} else {
		err = unexpected(head)
	}
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("the snapshot broke off: %w", err)
	}
	return file, nil
}

// copyUntil copies all that comes before mark. The master sends nothing after that until it is acknowledged.
func copyUntil(to io.Writer, from io.Reader, mark []byte) error {
	buf, held := make([]byte, 256<<10), 0
	for {
		n, err := from.Read(buf[held:])
		if err != nil {
			return err
		}
		held += n
		sure := max(held-len(mark), 0) // the rest may be the mark, or its start
		if _, err := to.Write(buf[:sure]); err != nil || bytes.Equal(buf[sure:held], mark) {
			return err
		}
		held = copy(buf, buf[sure:held])
	}
}

type counted struct {
	io.Writer
	total *atomic.Int64
}

func (c counted) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return c.Writer.Write(p)
}
