package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
	"github.com/shoal-cache/shoal/protocol"
)

const (
	ackPeriod      = time.Second
	reconnectPause = 200 * time.Millisecond
	readSize       = 64 << 10
	// arrivalStep is how finely it is known when a write came.
	arrivalStep = 100 * time.Millisecond
)

// Link is the stream of one shard's writes, through broken connections and the shard's failovers.
type Link struct {
	// Master is as it was at the snapshot.
	Master remote.Master
	// Start is the offset of the snapshot.
	Start int64

	source    *remote.Server
	conn      *remote.Conn // that of the snapshot
	queue     *spool.Queue
	confirmed chan struct{}

	mu       sync.Mutex
	received position
	applied  int64
	arrivals []arrival // of what is in the queue
}

// arrival says when the bytes from an offset on began to come.
type arrival struct {
	offset int64
	time   time.Time
}

func newLink(source *remote.Server, master remote.Master, conn *remote.Conn, at position) *Link {
	return &Link{
		Master: master, Start: at.offset, source: source, conn: conn, queue: spool.NewQueue(),
		confirmed: make(chan struct{}, 1), received: at, applied: at.offset,
	}
}

// Close must come after Receive and Commands have returned.
func (l *Link) Close() {
	l.conn.Close()
	l.queue.Close()
}

func (l *Link) position() position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.received
}

// Received returns the offset of the last byte that has come.
func (l *Link) Received() int64 { return l.position().offset }

// addr returns the shard's present master.
func (l *Link) addr() string { return l.source.Layout().Owner(l.Master.Slots.Ranges()[0].First) }

// Head asks the master for the offset of its latest write.
func (l *Link) Head(ctx context.Context) (int64, error) {
	info, err := l.source.InfoOf(ctx, l.addr(), "replication")
	if err != nil {
		return 0, err
	}
	if info["master_replid"] != l.position().history {
		return 0, errors.New("the source has restarted or failed over")
	}
	if info["master_link_status"] == "down" {
		return 0, ErrCutOff
	}
	return info.Int("master_repl_offset"), nil
}

// Confirm tells the master that its writes up to an offset are in the target. Its WAIT and SHUTDOWN heed that.
func (l *Link) Confirm(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if offset > l.applied {
		l.applied = offset
		select {
		case l.confirmed <- struct{}{}:
		default:
		}
	}
}

// Receive takes in writes until ctx ends, or it cannot go on. It tells changed why the link broke, and nil when it is back.
func (l *Link) Receive(ctx context.Context, changed func(broken error)) error {
	for conn := l.conn; ; {
		err := l.receiveOn(ctx, conn)
		if _, local := errors.AsType[spool.Error](err); local || ctx.Err() != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		changed(err)
		if conn, err = l.reconnect(ctx); err != nil {
			return err
		}
		changed(nil)
	}
}

func (l *Link) receiveOn(ctx context.Context, conn *remote.Conn) error {
	var acknowledging sync.WaitGroup
	defer acknowledging.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, conn.Close)
	acknowledging.Go(func() { l.acknowledge(ctx, conn) })

	buf := make([]byte, readSize)
	for {
		n, err := conn.In.Read(buf)
		if err != nil {
			return err
		}
		l.noteArrival(n)
		if _, err := l.queue.Write(buf[:n]); err != nil {
			return err
		}
	}
}

func (l *Link) noteArrival(n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.arrivals) - 1; last < 0 || time.Since(l.arrivals[last].time) > arrivalStep {
		l.arrivals = append(l.arrivals, arrival{l.received.offset, time.Now()})
	}
	l.received.offset += int64(n)
}

// arrivalOf returns when the byte before an offset came, and forgets what came earlier.
func (l *Link) arrivalOf(offset int64) time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.arrivals) > 1 && l.arrivals[1].offset < offset {
		l.arrivals = l.arrivals[1:]
	}
	return l.arrivals[0].time
}

func (l *Link) acknowledge(ctx context.Context, conn *remote.Conn) {
	for ctx.Err() == nil {
		l.mu.Lock()
		applied := l.applied
		l.mu.Unlock()
		if conn.Send("REPLCONF", "ACK", strconv.FormatInt(applied, 10)) != nil {
			conn.Close()
			return
		}
		select {
		case <-l.confirmed:
		case <-time.After(ackPeriod):
		case <-ctx.Done():
		}
	}
}

// reconnect tries until the shard's master goes on where the stream broke off, or says that it cannot.
func (l *Link) reconnect(ctx context.Context) (*remote.Conn, error) {
	for ; remote.Pause(ctx, reconnectPause) == nil; l.source.Refresh(ctx) {
		conn, err := remote.Dial(ctx, l.source.Endpoint.At(l.addr()))
		if code := remote.Code(err); code == "WRONGPASS" || code == "NOAUTH" {
			return nil, fmt.Errorf("the source at %s: %w", l.addr(), err)
		} else if err != nil {
			continue
		}
		at, full, err := psync(conn, l.position(), false)
		if err == nil && !full {
			l.mu.Lock()
			l.received = at
			l.mu.Unlock()
			return conn, nil
		}
		conn.Close()
		if full {
			return nil, ErrFullResync
		}
		if remote.Code(err) == "NOPERM" {
			return nil, fmt.Errorf("the source at %s: %w", l.addr(), err)
		}
	}
	return nil, context.Cause(ctx)
}

// Command is one command of the stream.
type Command struct {
	Args    [][]byte // valid until the next
	Offset  int64    // after it
	Arrived time.Time
}

// Commands passes each command to take, in order, until ctx ends or take fails.
func (l *Link) Commands(ctx context.Context, take func(Command) error) error {
	parser := protocol.Parser{MaxBulk: math.MaxInt32}
	var buf []byte
	for c := (Command{Offset: l.Start}); ; {
		if len(buf) == 0 && cap(buf) > 4*readSize {
			buf = nil
		}
		buf = slices.Grow(buf, readSize)
		n, err := l.queue.Read(ctx, buf[len(buf):cap(buf)])
		if err != nil {
			return err
		}
		buf = buf[:len(buf)+n]
		rest := buf
		for len(rest) > 0 {
			args, size, err := parser.Next(rest, c.Args)
			if err != nil {
				return fmt.Errorf("the source's stream is damaged at offset %d: %w", c.Offset, err)
			} else if size == 0 {
				break
			}
			c.Args, c.Offset, rest = args, c.Offset+int64(size), rest[size:]
			c.Arrived = l.arrivalOf(c.Offset)
			if err := take(c); err != nil {
				return err
			}
		}
		if len(rest) < len(buf) {
			buf = buf[:copy(buf, rest)]
		}
	}
}
