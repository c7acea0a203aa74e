package grants

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"
)

// This file is what a holder and an owner say to each other: lines of JSON, on a connection that stays open.

const (
	// Service names the peer service. A change that an older node would misread needs a new name.
	Service = "grants-1"

	// MaxLength bounds a grant. Nodes wait that long for grants that they cannot know of, so it must never grow.
	MaxLength = 100 * time.Millisecond
	// MaxName bounds a key's name, and MaxWanted the keys in one Ask.
	MaxName   = 512
	MaxWanted = 256

	// maxValue bounds the memory that a key takes at its owner, and maxAnswer the values in one Answer.
	maxValue  = 256 << 10
	maxAnswer = 1 << 20
	maxLine   = 2 * maxAnswer
	// maxUnsent is room for a recall of every key, twice over.
	maxUnsent = 2 * MaxWanted
	// silenceLimit ends a connection on which nothing arrives, or nothing can be sent.
	silenceLimit = 3 * time.Second
)

// Name is a key's name. It may hold any bytes, which a JSON string cannot.
type Name string

// MarshalText implements encoding.TextMarshaler.
func (n Name) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, []byte(n)), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Name) UnmarshalText(text []byte) error {
	name, err := base64.StdEncoding.AppendDecode(nil, text)
	*n = Name(name)
	return err
}

// Key is a key of any database.
type Key struct {
	Database int `json:",omitempty"`
	Name     Name
}

// Message has one of its fields. A holder sends Ask and Dropped, and an owner the others.
type Message struct {
	Ask    *Ask    `json:",omitempty"`
	Answer *Answer `json:",omitempty"`
	Recall *Recall `json:",omitempty"`
	// Dropped is the ID of a Recall that has been obeyed.
	Dropped uint64 `json:",omitempty"`
}

// Ask asks for grants. The next may follow once it has its Answer.
type Ask struct {
	Wanted []Wanted
	// Room is how many more bytes of values the holder takes.
	Room int
}

// Wanted is a key in an Ask.
type Wanted struct {
	Key
	// Version is that of the holder's copy, or 0 if it has none.
	Version uint64 `json:",omitempty"`
	// Reads is how many the holder has answered since it last asked, and Bytes is their traffic.
	Reads, Bytes int `json:",omitempty"`
}

// Answer has a Grant for each key of an Ask, in order.
type Answer struct{ Grants []Grant }

// Grant lets a holder answer reads of a key. The zero Grant is a refusal.
type Grant struct {
	// Length counts from when the holder asked, by the owner's clock.
	Length  time.Duration `json:",omitempty"`
	Version uint64        `json:",omitempty"`
	// Value is a payload for RESTORE, or nil for a key that is missing. It is left out if the holder has that Version.
	Value []byte `json:",omitempty"`
}

// Recall ends the holder's grant for a key. It also voids one in the Answer that the holder is waiting for.
type Recall struct {
	Key
	ID uint64
}

// Conn carries Messages. Any goroutine may send, and one receives.
type Conn struct {
	socket net.Conn
	lines  *bufio.Scanner
	unsent chan Message
	closed chan struct{}
	close  sync.Once
}

// NewConn takes over a socket. The Conn must be closed.
func NewConn(socket net.Conn) *Conn {
	c := &Conn{socket: socket, lines: bufio.NewScanner(socket), unsent: make(chan Message, maxUnsent), closed: make(chan struct{})}
	c.lines.Buffer(nil, maxLine)
	go c.write()
	return c
}

// Send queues a Message, and never waits. If the other end is too far behind, it ends the connection.
func (c *Conn) Send(m Message) {
	select {
	case c.unsent <- m:
	default:
		c.Close()
	}
}

func (c *Conn) write() {
	defer c.socket.Close()
	for lines := json.NewEncoder(c.socket); ; {
		select {
		case m := <-c.unsent:
			c.socket.SetWriteDeadline(time.Now().Add(silenceLimit))
			if lines.Encode(m) != nil {
				return
			}
		case <-c.closed:
			return
		}
	}
}

// Receive waits for the next Message. After an error there is no other.
func (c *Conn) Receive() (m Message, err error) {
	c.socket.SetReadDeadline(time.Now().Add(silenceLimit))
	if !c.lines.Scan() {
		return m, cmp.Or(c.lines.Err(), io.EOF)
	}
	err = json.Unmarshal(c.lines.Bytes(), &m)
	return m, err
}

// Close ends the connection, and never waits.
func (c *Conn) Close() {
	c.close.Do(func() {
		close(c.closed)
		go c.socket.Close() // the writer may be stuck, and TLS has last words to send
	})
}

// Closed returns a channel that Close closes.
func (c *Conn) Closed() <-chan struct{} { return c.closed }
