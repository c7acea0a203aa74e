package store_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// The walk over a stripe begins at slots 0 to 63, and used to end there if the slot took several steps.
func TestManyKeysExpireInSlotZero(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.fill("{06S}", 5000, "PX", "5000")
	c.env.Now += 10_000
	c.maintain()
	assert.Zero(t, c.store.Len())
}

// expiryModel writes keys and fields with deadlines, and knows which must be left.
type expiryModel struct {
	*client
	random *rand.Rand
	tags   []string
	// The deadlines of strings, and of the fields of hashes. 0 is none.
	strings map[string]int64
	hashes  map[string]map[string]int64
}

// tagOf returns a hash tag of a slot.
func tagOf(slot int) string {
	for i := 0; ; i++ {
		if tag := "{" + strconv.Itoa(i) + "}"; slots.Of([]byte(tag)) == slot {
			return tag
		}
	}
}

func (m *expiryModel) tag() string { return m.tags[m.random.IntN(len(m.tags))] }

// lifetimes returns a source of deadlines: all alike, or spread out with some that are none.
func (m *expiryModel) lifetimes() func() (deadline int64, option []string) {
	first, spread := m.env.Now+1+m.random.Int64N(3000), 1+m.random.Int64N(2)*5000
	return func() (int64, []string) {
		if spread > 1 && m.random.IntN(10) == 0 {
			return 0, nil
		}
		deadline := first + m.random.Int64N(spread)
		return deadline, []string{"PXAT", strconv.FormatInt(deadline, 10)}
	}
}

func (m *expiryModel) writeStrings(prefix string, count int) {
	next := m.lifetimes()
	for i := range count {
		key := prefix + strconv.Itoa(i)
		deadline, option := next()
		require.Equal(m.t, "+OK\r\n", m.call(append([]string{"SET", key, "v"}, option...)...))
		m.strings[key] = deadline
	}
}

func (m *expiryModel) writeFields(key string, count int) {
	if m.hashes[key] == nil {
		m.hashes[key] = map[string]int64{}
	}
	next := m.lifetimes()
	for i := range count {
		field := strconv.Itoa(i)
		deadline, option := next()
		require.Equal(m.t, ":1\r\n", m.call(append(append([]string{"HSETEX", key}, option...), "FIELDS", "1", field, "v")...))
		m.hashes[key][field] = deadline
	}
}

func (m *expiryModel) clearSlot(slot int) {
	_, err := m.store.ReplaceSlot(slot, nil, m.env)
	require.NoError(m.t, err)
	maps.DeleteFunc(m.strings, func(key string, _ int64) bool { return slots.Of([]byte(key)) == slot })
	maps.DeleteFunc(m.hashes, func(key string, _ map[string]int64) bool { return slots.Of([]byte(key)) == slot })
}

// upkeep calls Maintain too few times to finish, so that the next writes meet a walk under way.
func (m *expiryModel) upkeep() {
	env := m.env
	env.Replica = m.random.IntN(8) == 0
	if m.random.IntN(3) == 0 {
		env.Slots = new(slots.Set)
		for range 4 {
			slot := slots.Of([]byte(m.tag()))
			env.Slots.Add(slots.Range{First: slot, Last: slot})
		}
	}
	for range m.random.IntN(4) {
		m.store.Maintain(env)
	}
}

func (m *expiryModel) step() {
	count := 1 + m.random.IntN(1<<(2+m.random.IntN(12))) // up to several leaves of one slot
	switch n := m.random.IntN(40); {
	case n == 0:
		m.do("FLUSHALL")
		clear(m.strings)
		clear(m.hashes)
	case n < 3:
		m.clearSlot(slots.Of([]byte(m.tag())))
	case n < 8:
		m.writeStrings("anywhere", count)
	case n < 26:
		m.writeStrings(m.tag(), count)
	default:
		m.writeFields(fmt.Sprint(m.tag(), "hash", m.random.IntN(3)), count)
	}
	m.env.Now += m.random.Int64N(1500)
	m.upkeep()
}

// check has Maintain catch up, and counts what is left without touching it.
func (m *expiryModel) check() {
	for range 20 {
		m.maintain()
	}
	expired := func(_ string, deadline int64) bool { return deadline != 0 && deadline < m.env.Now }
	maps.DeleteFunc(m.strings, expired)
	past := connect(m.t, m.store, nil) // to which nothing has expired yet
	for key, fields := range m.hashes {
		maps.DeleteFunc(fields, expired)
		require.Equal(m.t, fmt.Sprint(":", len(fields)), past.do("HLEN %s", key), key)
		if len(fields) == 0 {
			delete(m.hashes, key)
		}
	}
	require.Equal(m.t, len(m.strings)+len(m.hashes), m.store.Len())
}

func TestAllThatExpiresIsReclaimed(t *testing.T) {
	t.Parallel()
	// The first, second and last slots of the first and last stripes, and one between.
	tags := []string{tagOf(0), tagOf(64), tagOf(16320), tagOf(63), tagOf(127), tagOf(16383), tagOf(7000)}
	for seed := range 5 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			m := expiryModel{
				client: connect(t, newStore(t, store.Options{}), nil), random: rand.New(rand.NewPCG(uint64(seed), 0)),
				tags: tags, strings: map[string]int64{}, hashes: map[string]map[string]int64{},
			}
			for range 3 {
				for range 15 {
					m.step()
				}
				m.check()
			}
			m.env.Now += 10_000
			m.check()
		})
	}
}
