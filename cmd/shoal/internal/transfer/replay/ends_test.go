package replay

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replica"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
	"github.com/shoal-cache/shoal/slots"
)

// pair is a source whose writes are replayed to a target. It is that Target.
type pair struct {
	Target
	t              *testing.T
	source, target *scratch.Keyspace
	replayer       *Replayer
	reads          int
}

func newPair(t *testing.T) *pair {
	p := &pair{t: t, source: scratch.New(1), target: scratch.New(1)}
	var all slots.Set
	all.Add(slots.Range{First: 0, Last: slots.Count - 1})
	p.replayer = New(p, Options{Slots: &all, Databases: 1, At: 1})
	t.Cleanup(func() { p.source.Close(); p.target.Close(); p.replayer.Close() })
	return p
}

func (p *pair) Apply(_ int64, writes []lanes.Write) error {
	for _, w := range writes {
		if _, err := p.target.Do(0, w.Args...); err != nil {
			return err
		}
	}
	return nil
}

func (p *pair) Read(_ lanes.Lane, commands ...[][]byte) (replies []remote.Reply, err error) {
	p.reads++
	for _, args := range commands {
		reply, _ := p.target.Do(0, args...) // an error is in the reply
		replies = append(replies, reply)
	}
	return replies, nil
}

func (*pair) Imported(int, []byte) bool { return true }

// Flush returns no writes, as with --merge.
func (p *pair) Flush(int, *slots.Set) ([]lanes.Write, error) {
	_, err := p.target.Do(0, remote.Words("FLUSHALL")...)
	return nil, err
}

func (*pair) Failed(_ int64, first error) error { return first }

func (p *pair) replay(args [][]byte) {
	_, err := p.replayer.Do(replica.Command{Args: args})
	require.NoError(p.t, err)
}

// write passes a command on, unless it has failed or answered null.
func (p *pair) write(format string, values ...any) {
	args := remote.Words(strings.Fields(fmt.Sprintf(format, values...))...)
	if reply, err := p.source.Do(0, args...); err == nil && (reply.Text != nil || reply.Elems != nil || reply.Int != 0) {
		p.replay(args)
	}
}

func (p *pair) requireSame(lists ...string) {
	for _, list := range lists {
		want, _ := p.source.Do(0, remote.Words("LRANGE", list, "0", "-1")...)
		got, _ := p.target.Do(0, remote.Words("LRANGE", list, "0", "-1")...)
		require.Equal(p.t, want, got, list)
	}
}

func TestMovesBetweenListsHaveTheirEffectAmongAnyOtherWrites(t *testing.T) {
	p, random := newPair(t), rand.New(rand.NewPCG(1, 2))
	lists := []string{"{a}1", "{a}2", "{b}1"}
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	for round := range 200 {
		// A round keeps to one direction for the most part, so that an end is remembered for a while.
		from, end, push := pick(lists...), pick("LEFT", "RIGHT"), pick("LPUSH", "RPUSH")
		if round%3 == 0 {
			p.replay(remote.Words("MULTI"))
		}
		for step := range 30 {
			element := fmt.Sprint(round, "/", step)
			if random.IntN(60) == 0 {
				element += strings.Repeat("x", maxEndBytes/2)
			}
			switch n := random.IntN(100); {
			case n < 45:
				p.write("LMOVE %s %s %s %s", from, pick(lists...), end, pick("LEFT", "RIGHT"))
			case n < 70:
				p.write("%s %s %s %s'", push, from, element, element)
			case n < 80:
				p.write("%s %s %s", pick("LPOP", "RPOP"), pick(lists...), pick("", "", "3"))
			case n < 86:
				p.write("RPOPLPUSH %s %s", pick(lists...), pick(lists...))
			case n < 90:
				p.write("%s %s %s", pick("LPUSH", "RPUSH", "LPUSHX"), pick(lists...), element)
			case n < 94:
				p.write("LSET %s %s %s", from, pick("0", "-1"), element)
			case n < 97:
				p.write("%s %s %s", pick("RENAME", "DEL"), pick(lists...), pick(lists...))
			case n < 98:
				p.write("FLUSHALL")
			}
		}
		p.replay(remote.Words("EXEC"))
		p.requireSame(lists...)
	}
}

func TestAQueueSeldomHoldsUpTheStream(t *testing.T) {
	const jobs = 1000
	p := newPair(t)
	for job := range jobs {
		p.write("LPUSH queue %d", job)
		p.write("RPOPLPUSH queue taken")
	}
	assert.Equal(t, 1, p.reads, "a short one")
	for job := range 10 * jobs {
		p.write("LPUSH queue %d", job)
	}
	assert.LessOrEqual(t, p.replayer.ends[lanes.Of(0, []byte("queue"))].bytes, maxEndBytes)
	for range 10 * jobs {
		p.write("RPOPLPUSH queue taken")
	}
	assert.Less(t, p.reads, 10*jobs/maxRead, "a long one")
	p.requireSame("queue", "taken")
}
