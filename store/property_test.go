package store_test

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, seed)) }

// text returns letters, mostly few, and now and then too many for a size class.
func text(random *rand.Rand) string {
	n := random.IntN(1 << random.IntN(11))
	if random.IntN(5000) == 0 {
		n += 1 << 20
	}
	return strings.Repeat(string(rune('a'+random.IntN(26))), n)
}

func (c *client) call(args ...string) string {
	raw := make([][]byte, len(args))
	for i, arg := range args {
		raw[i] = []byte(arg)
	}
	return string(c.exec(raw...))
}

func bulk(s string) string { return "$" + strconv.Itoa(len(s)) + "\r\n" + s + "\r\n" }

// quoted returns the strings of a rendered reply, none of which has a quote in it.
func quoted(reply string) (all []string) {
	for i, part := range strings.Split(reply, `"`) {
		if i%2 == 1 {
			all = append(all, part)
		}
	}
	return all
}

// scanAll runs a scan to its end, and calls between after each step.
func (c *client) scanAll(format string, between func()) (found []string) {
	for cursor, more := "0", true; more; more = cursor != "0" {
		reply := quoted(c.do(format, cursor))
		cursor, found = reply[0], append(found, reply[1:]...)
		between()
	}
	return found
}

// Half of the keys share a slot, whose index so splits and shrinks, while
// Maintain expires keys and moves blocks.
func TestStringsAgainstPlainMap(t *testing.T) {
	t.Parallel()
	type value struct {
		text     string
		deadline int64
	}
	random, model := seeded(1), map[string]value{}
	c := connect(t, newStore(t, store.Options{}), nil)
	for _, setsInTen := range []int{8, 1, 5, 0} {
		for step := range 30_000 {
			n := random.IntN(12_000)
			key := []string{"{one}", "{one}", "", strings.Repeat("k", 252)}[n%4] + strconv.Itoa(n)
			old, had := model[key]
			if had && old.deadline != 0 && old.deadline < c.env.Now {
				old, had = value{}, false
				delete(model, key)
			}
			switch fresh := text(random); {
			case random.IntN(10) < setsInTen:
				c.call("SET", key, fresh)
				model[key] = value{text: fresh}
			case step%4 == 0:
				c.call("APPEND", key, fresh)
				model[key] = value{old.text + fresh, old.deadline}
			case step%4 == 1 && had:
				c.call("PEXPIRE", key, strconv.Itoa(1+n))
				model[key] = value{old.text, c.env.Now + int64(1+n)}
			case had:
				require.True(t, bulk(old.text) == c.call("GETDEL", key), key)
				delete(model, key)
			default:
				require.Equal(t, "$-1\r\n", c.call("GET", key))
			}
			if step%500 == 0 {
				c.env.Now += 100
				c.store.Maintain(c.env)
			}
		}
		maps.DeleteFunc(model, func(_ string, v value) bool { return v.deadline != 0 && v.deadline < c.env.Now })
		require.Equal(t, slices.Sorted(maps.Keys(model)), slices.Sorted(slices.Values(quoted(c.do("KEYS *")))))
		for key, v := range model {
			require.True(t, bulk(v.text) == c.call("GET", key), key)
		}
	}
	c.env.Now += 20_000
	for key := range model {
		c.call("DEL", key)
	}
	c.maintain()
	stats := c.store.Stats()
	assert.Equal(t, [3]int64{}, [3]int64{stats.Keys, stats.Expires, stats.UsedMemory})
}

// The hash grows out of its packed form, and its fields expire on a master and a replica.
func TestHashAgainstPlainMap(t *testing.T) {
	t.Parallel()
	for seed, fieldCount := range []int{20, 400, 3000} {
		random, log, applied := seeded(uint64(seed)), new(journal), 0
		values, deadlines := map[string]string{}, map[string]int64{}
		c, replica := connect(t, newStore(t, store.Options{}), log), connect(t, newStore(t, store.Options{}), nil)
		replica.env.Replica = true
		for step := range 8000 {
			name := strconv.Itoa(random.IntN(fieldCount))
			switch _, had := values[name]; random.IntN(5) {
			case 0:
				c.call("HDEL", "h", name)
				delete(values, name)
			case 1:
				if c.call("HPEXPIRE", "h", strconv.Itoa(1+step%300), "FIELDS", "1", name); had {
					deadlines[name] = c.env.Now + int64(1+step%300)
				}
			default:
				values[name], deadlines[name] = strings.Repeat("v", random.IntN(200)), 0
				c.call("HSET", "h", name, values[name])
			}
			if step%200 != 0 {
				continue
			}
			c.env.Now += 50
			replica.env.Now, applied = c.env.Now, log.feed(t, replica.store, applied)
			maps.DeleteFunc(values, func(name, _ string) bool { return deadlines[name] != 0 && deadlines[name] < c.env.Now })
			if step%400 == 0 {
				c.maintain()
			}
			for _, reader := range []*client{replica, c} {
				got := map[string]string{}
				for pair := range slices.Chunk(reader.scanAll("HSCAN h %s COUNT 100", func() {}), 2) {
					got[pair[0]] = pair[1]
				}
				require.Equal(t, values, got)
				require.Equal(t, fmt.Sprint(":", len(values)), reader.do("HLEN h"))
				require.Equal(t, slices.Sorted(maps.Keys(values)), slices.Sorted(slices.Values(quoted(reader.do("HRANDFIELD h 9999")))))
			}
		}
		log.feed(t, replica.store, applied)
		assert.Equal(t, c.store.Digest(0), replica.store.Digest(0))
		c.do("DEL h")
		assert.Zero(t, c.store.Stats().UsedMemory)
	}
}

func TestReplicaFollowsRandomCommands(t *testing.T) {
	t.Parallel()
	random, log, applied := seeded(2), new(journal), 0
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	for step := range 5000 {
		line := randomCommand(random)
		if step > 2500 && step%10 == 0 {
			line = betweenDatabases(c, random)
		}
		c.do("%s", line)
		if c.env.Now += random.Int64N(100_000); step%7 == 0 {
			c.maintain()
		}
		applied = log.feed(t, replica, applied)
		require.Equal(t, c.store.Digest(0), replica.Digest(0), "step %d: %s", step, line)
	}
}

// betweenDatabases selects one of a few databases, and returns a command that concerns others too.
func betweenDatabases(c *client, random *rand.Rand) string {
	keys := append(quoted(c.in(random.IntN(3)).do("KEYS *")), "none")
	slices.Sort(keys)
	key, other := strconv.Quote(pick(random, keys)), strconv.Itoa(random.IntN(3))
	if random.IntN(30) == 0 {
		return "FLUSHDB"
	}
	return pick(random, []string{"MOVE " + key + " " + other, "COPY " + key + " k DB " + other + " REPLACE", "SWAPDB 1 " + other})
}

// Slots are dumped while clients write, flush and evict, and the records arrive in between.
func TestCopyUnderWrites(t *testing.T) {
	t.Parallel()
	log := new(journal)
	master, copied := newStore(t, store.Options{MaxMemory: 64 << 10}), newStore(t, store.Options{})
	turns := make(chan int, 64)
	var writers sync.WaitGroup
	for seed := range uint64(3) {
		c, random := connect(t, master, log), seeded(seed)
		writers.Go(func() {
			for slot := range turns {
				c.in(max(random.IntN(8)-4, 0)).do("INCR n%d", random.IntN(2000))
				c.do("MOVE n%d %d", random.IntN(2000), random.IntN(4))
				c.do("HINCRBY h%d f 1", random.IntN(2000))
				c.do("%s", randomCommand(random))
				c.do("RENAME n%d n%d", random.IntN(2000), random.IntN(2000))
				if c.env.Now += 1000; slot == 4000 {
					c.do("FLUSHALL")
				} else if slot == 8000 || slot == 12000 {
					c.in(slot / 12000 * 2).do("FLUSHDB")
				}
				master.Maintain(c.env)
			}
		})
	}
	copied.BeginLoad()
	applied := 0
	for slot := range slots.Count {
		if slot%4 == 0 {
			turns <- slot
		}
		image, appliedSeq := master.DumpSlot(slot, nil)
		require.NoError(t, copied.LoadSlot(slot, image, appliedSeq))
		if slot%300 == 0 {
			applied = log.feed(t, copied, applied)
		}
	}
	close(turns)
	writers.Wait()
	log.feed(t, copied, applied)
	assert.Positive(t, master.Stats().Evicted)
	assert.Equal(t, master.Digest(0), copied.Digest(0))
}

func TestScanMissesNoKeyThatStays(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	var staying []string
	for i := range 3000 {
		staying = append(staying, []string{"{one}", ""}[i%2]+strconv.Itoa(i))
		c.call("SET", staying[i], "v")
	}
	added := 0
	found := c.scanAll("SCAN %s COUNT 20", func() {
		for range min(100, 20_000-added) {
			added++
			c.call("SET", "{one}new"+strconv.Itoa(added), "v")
		}
	})
	slices.Sort(found)
	for _, key := range staying {
		_, ok := slices.BinarySearch(found, key)
		require.True(t, ok, key)
	}
}

func TestCursorsAreAsSmallAsTheData(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		add, scan  string
		size, bits int
	}{
		{"SET k%d v", "SCAN %s", 500, 17},
		{"SET {one}%d v", "SCAN %s", 500, 21},
		{"SET {one}%d v", "SCAN %s COUNT 1", 500, 23},
		{"SET {one}%d v", "SCAN %s", 20_000, 26},
		{"HSET k f%d v", "HSCAN k %s NOVALUES", 2000, 11},
		{"SADD k m%d", "SSCAN k %s", 2000, 11},
		{"ZADD k 1 m%d", "ZSCAN k %s", 2000, 11},
	} {
		c := connect(t, newStore(t, store.Options{}), nil)
		for i := range test.size {
			c.do(test.add, i)
		}
		var found []string
		steps := 0
		for cursor, more := "0", true; more; more = cursor != "0" {
			reply := quoted(c.do(test.scan, cursor))
			cursor, found, steps = reply[0], append(found, reply[1:]...), steps+1
			_, err := strconv.ParseUint(cursor, 10, test.bits)
			require.NoError(t, err, "%+v", test)
		}
		found = slices.DeleteFunc(found, func(text string) bool { return text == "1" }) // the scores
		assert.Len(t, found, test.size, "%+v: data that stands still is returned once", test)
		assert.Greater(t, steps, test.size/20, "%+v: COUNT is heeded", test)
	}
}

// A payload with a good checksum and bad content is refused, or else makes a sound value.
func TestRestoreOfAlteredPayloads(t *testing.T) {
	t.Parallel()
	random := seeded(3)
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("SET string value")
	c.do("HSET table big %s", strings.Repeat("v", 40_000))
	for _, key := range []string{"packed", "table"} {
		c.do("HSETEX %s EX 100 FIELDS 2 a 1 b 2", key)
		c.do("HDEL %s big", key)
	}
	before := c.store.Digest(0)
	for _, key := range []string{"string", "packed", "table"} {
		for _, payload := range c.bothDumps(key) {
			require.Equal(t, "+OK\r\n", c.call("RESTORE", key, "0", string(payload), "REPLACE", "FREQ", "40"))
			require.Equal(t, ":40", c.do("OBJECT FREQ %s", key))
			for range 1000 {
				altered := bytes.Clone(payload[:len(payload)-8-random.IntN(2)])
				altered[random.IntN(len(altered))] = byte(random.IntN(1 << random.IntN(9)))
				if reply := c.call("RESTORE", "new", "0", sealed(altered)); reply == "+OK\r\n" {
					c.do("HGETALL new")
					c.do("HINCRBY new a 1")
					c.do("DEL new")
				}
				require.Equal(t, before, c.store.Digest(0))
			}
		}
	}
}

func TestDamagedRecordsAndImagesAreRefused(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	c.do("HSET key field value")
	slot := slots.Of("key")
	image, _ := c.store.DumpSlot(slot, nil)
	record := log.records[0]
	for n := 2; n < len(record); n++ {
		assert.Error(t, replica.Apply(1, record[:n]))
	}
	for n := 3; n < len(image); n++ {
		assert.Error(t, replica.LoadSlot(slot, image[:n], 0))
	}
	assert.Error(t, replica.LoadSlot(slot+1, image, 0))
	record[0], image[0] = 99, 99
	assert.ErrorContains(t, replica.Apply(1, record), "version 99")
	assert.ErrorContains(t, replica.LoadSlot(slot, image, 0), "version 99")
	assert.Zero(t, replica.Len())
}
