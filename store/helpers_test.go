package store_test

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// epoch is when every test begins, in Unix milliseconds.
const epoch = 2_000_000_000_000

var commands = func() map[string]*store.Command {
	byName := map[string]*store.Command{}
	for _, cmd := range store.Commands() {
		byName[cmd.Name] = cmd
		for _, sub := range cmd.Subcommands {
			byName[sub.Name] = sub
		}
	}
	return byName
}()

// journal keeps records. That with sequence number n is records[n-1].
type journal struct {
	mu      sync.Mutex
	records [][]byte
}

func (*journal) Recording() bool { return true }

func (j *journal) Append(record []byte) uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, bytes.Clone(record))
	return uint64(len(j.records))
}

// feed applies the records after number from, and returns the last number.
func (j *journal) feed(t testing.TB, replica *store.Store, from int) int {
	j.mu.Lock()
	records := j.records
	j.mu.Unlock()
	for i := from; i < len(records); i++ {
		require.NoError(t, replica.Apply(uint64(i+1), records[i]))
	}
	return len(records)
}

// client does for a Store what a connection does.
type client struct {
	t       testing.TB
	store   *store.Store
	session *store.Session
	env     store.Env
	out     protocol.Writer
	result  store.Result
}

func newStore(t testing.TB, opts store.Options) *store.Store {
	s := store.New(opts)
	t.Cleanup(s.Close)
	return s
}

func connect(t testing.TB, s *store.Store, j store.Journal) *client {
	return &client{t: t, store: s, session: s.NewSession(), env: store.Env{Now: epoch, Journal: j, Databases: 16}}
}

// in selects a database.
func (c *client) in(database int) *client {
	c.session.Select(database)
	return c
}

func resolve(args [][]byte) (*store.Command, error) {
	name := strings.ToLower(string(args[0]))
	cmd := commands[name]
	if cmd != nil && cmd.Subcommands != nil && len(args) > 1 {
		cmd = commands[name+"|"+strings.ToLower(string(args[1]))]
	}
	if cmd == nil {
		return nil, protocol.Error("ERR unknown command")
	}
	if !cmd.Accepts(len(args)) {
		return nil, protocol.WrongArity(cmd.Name)
	}
	return cmd, nil
}

func slotOf(cmd *store.Command, args [][]byte) int {
	slot := store.NoSlot
	for _, i := range cmd.KeyIndexes(nil, args) {
		if of := slots.Of(args[i]); slot == store.NoSlot {
			slot = of
		} else if of != slot {
			return store.ManySlots
		}
	}
	return slot
}

// exec returns the reply as it is sent, valid until the next command.
func (c *client) exec(args ...[]byte) []byte {
	c.out.Buf = c.out.Buf[:0]
	if cmd, err := resolve(args); err != nil {
		c.out.Error(err.Error())
	} else {
		c.result = c.session.Exec(cmd, args, slotOf(cmd, args), c.env, &c.out)
	}
	return c.out.Buf
}

func (c *client) split(line string) [][]byte {
	args, ok := protocol.SplitLine(nil, []byte(line))
	require.True(c.t, ok, line)
	return args
}

// do runs a line as redis-cli would, and returns the reply on one line.
func (c *client) do(format string, values ...any) string {
	if len(values) > 0 {
		format = fmt.Sprintf(format, values...)
	}
	text, rest := render(c.exec(c.split(format)...))
	require.Empty(c.t, rest, "%s has more than one reply", format)
	return text
}

// maintain runs Maintain until it has nothing urgent left.
func (c *client) maintain() {
	for c.store.Maintain(c.env) {
		continue
	}
}

// render shows the first reply in b: strings quoted, arrays in [], maps in {},
// and everything else as it is sent.
func render(b []byte) (text string, rest []byte) {
	line, rest, _ := bytes.Cut(b, []byte("\r\n"))
	if len(line) == 0 {
		return "", rest
	}
	n, _ := strconv.Atoi(string(line[1:]))
	switch kind := line[0]; {
	case n < 0:
	case kind == '$' || kind == '=':
		return strconv.Quote(string(rest[:n])), rest[n+2:]
	case kind == '*' || kind == '~' || kind == '%':
		brackets := map[byte]string{'*': "[%s]", '~': "~[%s]", '%': "{%s}"}[kind]
		if kind == '%' {
			n *= 2
		}
		parts := make([]string, n)
		for i := range parts {
			parts[i], rest = render(rest)
		}
		return fmt.Sprintf(brackets, strings.Join(parts, " ")), rest
	}
	return string(line), rest
}
