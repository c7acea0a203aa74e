package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// Patience is how long a node may be away, or a slot without a master, before the work is given up.
	Patience = time.Minute
	// RetryPause is the time between two tries meanwhile.
	RetryPause = 50 * time.Millisecond
	// surveyTimeout is how long one node gets to describe the cluster, before the next is asked.
	surveyTimeout = 2 * time.Second
)

// ErrOldShoal says that some node of a Shoal predates what is asked of it.
var ErrOldShoal = errors.New("a node runs a version of Shoal that cannot hand out its data; upgrade every node first")

// Server is a standalone server or a whole cluster. It is safe for concurrent use.
type Server struct {
	Endpoint Endpoint
	// Info is what the node at Endpoint said when it was opened.
	Info      Info
	Clustered bool

	layout atomic.Pointer[Layout]

	mu   sync.Mutex
	idle map[string][]*Conn
}

// Open finds out what is at an Endpoint. It tries once, so that a wrong address fails quickly.
func Open(ctx context.Context, e Endpoint) (*Server, error) {
	s := &Server{Endpoint: e, idle: map[string][]*Conn{}}
	var err error
	if s.Info, err = s.InfoOf(ctx, e.Addr, "default"); err != nil {
		s.Close()
		return nil, withTLSHint(err, e)
	}
	if cmp.Or(s.Info["redis_mode"], s.Info["server_mode"]) == "sentinel" { // the second is Valkey's
		s.Close()
		return nil, errors.New("it is a Sentinel, which holds no keys. Name the master, which SENTINEL GET-MASTER-ADDR-BY-NAME gives")
	}
	s.layout.Store(standalone(e.Addr))
	if s.Clustered = s.Info["cluster_enabled"] == "1"; s.Clustered {
		layout, err := s.LayoutAt(ctx, e.Addr)
		if err == nil {
			err = s.checkAnnounced(ctx, layout.self)
		}
		if err != nil {
			s.Close()
			return nil, err
		}
		s.layout.Store(layout)
	}
	return s, nil
}

// withTLSHint explains a server that has taken the connection, and then hung up or said nothing.
func withTLSHint(err error, e Endpoint) error {
	failure, _ := errors.AsType[*net.OpError](err)
	switch {
	case failure != nil && failure.Op == "dial":
		return err
	case failure == nil && !errors.Is(err, io.EOF) && !errors.Is(err, context.DeadlineExceeded):
		return err
	case e.TLS == nil:
		return fmt.Errorf("%w (the port may need TLS)", err)
	}
	return fmt.Errorf("%w (the port may not speak TLS, or may need a certificate of the client)", err)
}

// checkAnnounced tries the address by which the node that was asked is known in its cluster. If that
// is of no use, neither are those of the others, and each request would be repeated for all of Patience.
func (s *Server) checkAnnounced(ctx context.Context, addr string) error {
	if addr == "" || addr == s.Endpoint.Addr {
		return nil
	}
	if err := s.use(ctx, addr, func(*Conn) error { return nil }); err != nil {
		return fmt.Errorf("it announces itself as %s, which does not work from here: %w", addr, withTLSHint(err, s.Endpoint))
	}
	return nil
}

// Close closes the connections that are not in use.
func (s *Server) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conns := range s.idle {
		for _, c := range conns {
			c.Close()
		}
	}
	clear(s.idle)
}

// IsShoal reports whether the server is a Shoal.
func (s *Server) IsShoal() bool { return s.Info["server_name"] == "shoal" }

// Release returns the version of Redis that the server is, or stands in for.
func (s *Server) Release() (major, minor int) {
	_, _ = fmt.Sscanf(s.Info["redis_version"], "%d.%d", &major, &minor) // without one, it is taken for the oldest
	return major, minor
}

// Layout returns the last one that was seen.
func (s *Server) Layout() *Layout { return s.layout.Load() }

// LayoutAt asks one node of a cluster.
func (s *Server) LayoutAt(ctx context.Context, addr string) (*Layout, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	reply, err := s.Ask(ctx, addr, "CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	return parseNodes(string(reply.Text), addr, s.Endpoint.TLS != nil)
}

// Refresh asks for the Layout again, and returns the old one if no node answers. It asks
// the nodes in turns, so that one which is cut off from the rest does not mislead it for long.
func (s *Server) Refresh(ctx context.Context) *Layout {
	if !s.Clustered {
		return s.Layout()
	}
	nodes := s.Layout().Nodes
	for _, i := range rand.Perm(len(nodes)) {
		// A node that has lost its directory knows of no slots.
		if layout, err := s.LayoutAt(ctx, nodes[i]); err == nil && len(layout.Masters) > 0 {
			s.layout.Store(layout)
			break
		}
	}
	return s.Layout()
}

// use lends a connection in database 0, which work must leave so. It is dropped if work fails.
func (s *Server) use(ctx context.Context, addr string, work func(*Conn) error) (err error) {
	if addr == "" {
		return protocol.Error("CLUSTERDOWN a slot has no master")
	}
	c := s.takeIdle(addr)
	if c == nil {
		if c, err = Dial(ctx, s.Endpoint.At(addr)); err != nil {
			return err
		}
		c.unhook() // it outlives ctx
	}
	stop := context.AfterFunc(ctx, c.Close)
	err = work(c)
	if interrupted := !stop(); interrupted || err != nil && Code(err) == "" {
		c.Close()
		return cmp.Or(context.Cause(ctx), err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle[addr] = append(s.idle[addr], c)
	return err
}

func (s *Server) takeIdle(addr string) *Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	conns := s.idle[addr]
	if len(conns) == 0 {
		return nil
	}
	s.idle[addr] = conns[:len(conns)-1]
	return conns[len(conns)-1]
}

// Ask runs a command on one node, once. An error reply is returned as a protocol.Error.
func (s *Server) Ask(ctx context.Context, addr string, words ...string) (reply Reply, err error) {
	err = s.use(ctx, addr, func(c *Conn) error {
		reply, err = c.Do(words...)
		return err
	})
	return reply, err
}

// InfoOf asks one node for a section of INFO.
func (s *Server) InfoOf(ctx context.Context, addr, section string) (Info, error) {
	reply, err := s.Ask(ctx, addr, "INFO", section)
	return ParseInfo(reply.Text), err
}

// Retry runs try until it succeeds, or is refused for good, or Patience has passed. Each time it gets the latest Layout.
func (s *Server) Retry(ctx context.Context, try func(*Layout) error) error {
	var giveUp time.Time
	for layout := s.Layout(); ; layout = s.Refresh(ctx) {
		err := try(layout)
		if giveUp.IsZero() {
			giveUp = time.Now().Add(Patience)
		}
		lasting := Code(err) != "" && !Passing(err) || errors.Is(err, ErrProtocol)
		if err == nil || lasting || time.Now().After(giveUp) {
			return err
		}
		if err := Pause(ctx, RetryPause); err != nil {
			return err
		}
	}
}

// Pause sleeps, unless ctx ends first.
func Pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// AskMasters runs a command, which must do no harm if repeated, on every master. The replies are in the order of the Layout's Masters.
func (s *Server) AskMasters(ctx context.Context, words ...string) (layout *Layout, replies []Reply, err error) {
	err = s.Retry(ctx, func(l *Layout) error {
		layout, replies = l, nil
		for _, m := range l.Masters {
			reply, err := s.Ask(ctx, m.Addr, words...)
			if err != nil {
				return fmt.Errorf("%s: %w", m.Addr, err)
			}
			replies = append(replies, reply)
		}
		return nil
	})
	return layout, replies, err
}

// Libraries returns the source of each library of functions, by its name. A server before Redis 7 has none.
func (s *Server) Libraries(ctx context.Context) (map[string]string, error) {
	libraries := map[string]string{}
	_, replies, err := s.AskMasters(ctx, "FUNCTION", "LIST", "WITHCODE")
	if IsUnknownCommand(err) {
		return libraries, nil
	}
	for _, reply := range replies {
		maps.Copy(libraries, ParseLibraries(reply))
	}
	return libraries, err
}

// ParseLibraries reads the reply to FUNCTION LIST WITHCODE.
func ParseLibraries(list Reply) map[string]string {
	libraries := map[string]string{}
	for _, library := range list.Elems {
		libraries[string(library.Field("library_name").Text)] = string(library.Field("library_code").Text)
	}
	return libraries
}

// IsUnknownCommand reports whether an error says that the server lacks the command.
func IsUnknownCommand(err error) bool {
	return Code(err) == "ERR" && strings.Contains(strings.ToLower(err.Error()), "unknown command")
}

// Databases returns how many keys each database has, if it has any.
func (s *Server) Databases(ctx context.Context) (map[int]int64, error) {
	_, replies, err := s.AskMasters(ctx, "INFO", "keyspace")
	if err != nil {
		return nil, err
	}
	sizes := map[int]int64{}
	for _, reply := range replies {
		for name, value := range ParseInfo(reply.Text) {
			var database int
			var keys int64
			if _, err := fmt.Sscanf(name+" "+value, "db%d keys=%d", &database, &keys); err == nil && keys > 0 {
				sizes[database] += keys
			}
		}
	}
	if s.hidesDatabases() {
		return sizes, s.countHidden(ctx, sizes)
	}
	return sizes, nil
}

// hidesDatabases is true of a Shoal cluster, whose ordinary port reaches the numbered ones only through IMPORT.READ.
func (s *Server) hidesDatabases() bool { return s.Clustered && s.IsShoal() }

func (s *Server) countHidden(ctx context.Context, sizes map[int]int64) error {
	var requests []Request
	for database := 1; database < store.MaxDatabases; database++ {
		requests = append(requests, Request{Database: database, Args: Words("DBSIZE")})
	}
	replies, err := s.Do(ctx, requests)
	for i, reply := range replies {
		if IsUnknownCommand(reply.Err) {
			return ErrOldShoal
		} else if reply.Err != nil {
			return reply.Err
		}
		if reply.Int > 0 {
			sizes[requests[i].Database] = reply.Int
		}
	}
	return err
}
