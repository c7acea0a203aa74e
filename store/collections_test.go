package store_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func bulks(texts []string) string {
	var b strings.Builder
	b.WriteString("*" + strconv.Itoa(len(texts)) + "\r\n")
	for _, s := range texts {
		b.WriteString(bulk(s))
	}
	return b.String()
}

// followed is a master with a replica, which about every other check replaces with a new copy of one key.
type followed struct {
	*client
	key     string
	log     *journal
	replica *store.Store
	applied int
}

func follow(t *testing.T, key string) *followed {
	log := new(journal)
	return &followed{client: connect(t, newStore(t, store.Options{}), log), key: key, log: log, replica: newStore(t, store.Options{})}
}

func (f *followed) checkReplica() {
	f.log.feed(f.t, f.replica, f.applied)
	require.Equal(f.t, f.store.Digest(0), f.replica.Digest(0))
	if f.applied = len(f.log.records); f.applied%2 == 0 {
		image, appliedSeq := f.store.DumpSlot(slots.Of(f.key), nil)
		require.NoError(f.t, f.replica.LoadSlot(slots.Of(f.key), image, appliedSeq))
	}
}

func (f *followed) finish() {
	f.checkReplica()
	f.call("DEL", f.key)
	assert.Zero(f.t, f.store.Stats().UsedMemory)
}

// The list grows to many chunks and shrinks until it is packed, twice.
func TestListAgainstSlice(t *testing.T) {
	t.Parallel()
	random, c := seeded(1), follow(t, "l")
	var model []string
	itoa, encodings := strconv.Itoa, ""
	for _, addsInTen := range []int{8, 1, 7, 2} {
		for step := range 3000 {
			v := strings.Repeat(string(rune('a'+random.IntN(4))), []int{0, 1, 30, 127, 128, 200, 1500, 20_000}[random.IntN(6+step%16/14*2)])
			i, n := random.IntN(max(len(model), 1)), min(1+random.IntN(4), len(model))
			switch adds, kind := random.IntN(10) < addsInTen || n == 0, random.IntN(5); {
			case adds && kind < 2:
				c.call("LPUSH", "l", v)
				model = slices.Insert(model, 0, v)
			case adds && (kind < 4 || n == 0):
				c.call("RPUSH", "l", v)
				model = append(model, v)
			case adds:
				c.call("LINSERT", "l", "AFTER", model[i], v)
				model = slices.Insert(model, slices.Index(model, model[i])+1, v)
			case kind == 0:
				require.True(t, bulks(model[:n]) == c.call("LPOP", "l", itoa(n)))
				model = model[n:]
			case kind == 1:
				c.call("LTRIM", "l", "0", itoa(-n-1))
				model = model[:len(model)-n]
			case kind == 2:
				c.call("LSET", "l", itoa(i), v)
				c.call("RPOPLPUSH", "l", "l")
				model[i] = v
				model = slices.Insert(model[:len(model)-1], 0, model[len(model)-1])
			default:
				left, backward := n*n, kind == 3
				c.call("LREM", "l", itoa(left*(2*kind-7)), v)
				if backward {
					slices.Reverse(model)
				}
				model = slices.DeleteFunc(model, func(s string) bool {
					if s == v {
						left--
					}
					return s == v && left >= 0
				})
				if backward {
					slices.Reverse(model)
				}
			}
			if i < len(model) {
				require.True(t, bulk(model[i]) == c.call("LINDEX", "l", itoa(i)), "step %d", step)
			}
			if step%150 == 0 {
				require.True(t, bulks(model) == c.call("LRANGE", "l", "0", "-1"), "step %d", step)
				c.checkReplica()
			}
		}
		c.call("RPUSH", "l", "end")
		model = append(model, "end")
		encodings += c.do("OBJECT ENCODING l")
	}
	assert.Equal(t, strings.Repeat(`"quicklist""listpack"`, 2), encodings)
	c.finish()
}

func TestSetAgainstPlainMap(t *testing.T) {
	t.Parallel()
	for encoding, member := range map[string]func(n int) string{
		"intset":    func(n int) string { return strconv.Itoa((n%300 - 150) << (n % 300 % 3 * 20)) },
		"listpack":  func(n int) string { return strings.Repeat("0", n%60) + strconv.Itoa(n%120) },
		"hashtable": strconv.Itoa,
	} {
		random, c, model := seeded(2), follow(t, "s"), map[string]bool{}
		for step := range 6000 {
			m := member(random.IntN(3000))
			switch random.IntN(12) {
			case 0:
				for _, popped := range quoted(c.do("SPOP s %d", random.IntN(4))) {
					require.True(t, model[popped], popped)
					delete(model, popped)
				}
			case 1, 2:
				require.Equal(t, model[m], c.call("SREM", "s", m) == ":1\r\n")
				delete(model, m)
			default:
				require.Equal(t, model[m], c.call("SADD", "s", m) == ":0\r\n")
				model[m] = true
			}
			if step%400 == 0 {
				members := slices.Sorted(maps.Keys(model))
				require.Equal(t, members, slices.Sorted(slices.Values(quoted(c.do("SMEMBERS s")))))
				picked := slices.Compact(slices.Sorted(slices.Values(quoted(c.do("SRANDMEMBER s %d", len(model)/2)))))
				require.Len(t, picked, len(model)/2)
				require.False(t, slices.ContainsFunc(picked, func(m string) bool { return !model[m] }))
				c.checkReplica()
			}
		}
		assert.Equal(t, strconv.Quote(encoding), c.do("OBJECT ENCODING s"))
		c.finish()
	}
}

type scored struct {
	score  int
	member string
}

func compareScored(a, b scored) int {
	return cmp.Or(cmp.Compare(a.score, b.score), cmp.Compare(a.member, b.member))
}

func withScores(entries []scored) string {
	var texts []string
	for _, e := range entries {
		texts = append(texts, e.member, strconv.Itoa(e.score))
	}
	return bulks(texts)
}

// The larger set's tree gains a third level, and loses it again.
func TestSortedSetAgainstSlice(t *testing.T) {
	t.Parallel()
	for _, size := range []int{100, 8000} {
		random, c, scores, itoa := seeded(3), follow(t, "z"), map[string]int{}, strconv.Itoa
		var model []scored
		rankOf := func(e scored) int {
			rank, _ := slices.BinarySearchFunc(model, e, compareScored)
			return rank
		}
		cut := func(from, to int) {
			for _, e := range model[from:to] {
				delete(scores, e.member)
			}
			model = slices.Delete(model, from, to)
		}
		for phase, addsInHundred := range []int{100, 97, 60, 100, 30} {
			for step := range 4000 {
				e := scored{random.IntN(size/4) - 10, itoa(random.IntN(size))}
				if phase == 3 {
					e.score = size + step // only ever at the end
				}
				old, had := scores[e.member]
				from, kind := rankOf(e), random.IntN(3)
				to := min(from+random.IntN(1<<random.IntN(8)), len(model))
				switch adds := random.IntN(100) < addsInHundred; {
				case adds || kind == 0:
					if rank := rankOf(scored{old, e.member}); had {
						require.Equal(t, fmt.Sprintf(":%d\r\n", rank), c.call("ZRANK", "z", e.member))
						cut(rank, rank+1)
					}
					if !adds {
						c.call("ZREM", "z", e.member)
						break
					}
					c.call("ZADD", "z", itoa(e.score), e.member)
					model, scores[e.member] = slices.Insert(model, rankOf(e), e), e.score
				case kind == 1 && from < to:
					c.call("ZREMRANGEBYRANK", "z", itoa(from), itoa(to-1))
					cut(from, to)
				default:
					require.Equal(t, withScores(model[:to-from]), c.call("ZPOPMIN", "z", itoa(to-from)))
					cut(0, to-from)
				}
				want := slices.Clone(model[rankOf(scored{score: e.score - 1}):rankOf(scored{score: e.score + 1})])
				slices.Reverse(want)
				require.Equal(t, withScores(want), c.call("ZREVRANGEBYSCORE", "z", itoa(e.score), "("+itoa(e.score-2), "WITHSCORES"))
				if step%800 == 0 {
					require.True(t, withScores(model) == c.call("ZRANGE", "z", "0", "-1", "WITHSCORES"), "step %d", step)
					c.checkReplica()
				}
			}
		}
		c.finish()
	}
}

// Other members come and go during the scan, so that the table grows and then shrinks.
func TestCollectionScansMissNoMemberThatStays(t *testing.T) {
	t.Parallel()
	for _, kind := range []struct{ add, remove, scan string }{
		{"SADD k m%d", "SREM k m%d", "SSCAN k %s COUNT 20"},
		{"ZADD k 1 m%d", "ZREM k m%d", "ZSCAN k %s COUNT 20"},
	} {
		random, c := seeded(4), connect(t, newStore(t, store.Options{}), nil)
		const size = 3000
		for i := range size {
			c.do(kind.add, i)
		}
		steps := 0
		found := c.scanAll(kind.scan, func() {
			for range 100 {
				if visitor := 1 + 3*random.IntN(size); steps < 30 {
					c.do(kind.add, visitor)
				} else {
					c.do(kind.remove, visitor+random.IntN(2))
				}
			}
			steps++
		})
		slices.Sort(found)
		for i := 0; i < size; i += 3 {
			_, ok := slices.BinarySearch(found, "m"+strconv.Itoa(i))
			require.True(t, ok, "%s missed m%d", kind.scan, i)
		}
	}
}

// A search must find just what asking for every distance does, also at the edges of the map.
func TestGeoSearchAgainstAllDistances(t *testing.T) {
	t.Parallel()
	random := seeded(5)
	for _, centre := range [][2]float64{{10, 50}, {180, 0}, {0, 82}, {-180, -70}} {
		c := connect(t, newStore(t, store.Options{}), nil)
		const places = 200
		for i := range places {
			spread := math.Pow(2, 7*random.Float64()-2)
			lon := math.Remainder(centre[0]+random.NormFloat64()*spread, 360)
			c.do("GEOADD g %v %v %d", lon, max(-85, min(centre[1]+random.NormFloat64()*spread/4, 85)), i)
		}
		for from := range 40 {
			radius := math.Pow(2, 10+14*random.Float64())
			var want []string
			for to := range places {
				d, err := strconv.ParseFloat(quoted(c.do("GEODIST g %d %d", from, to))[0], 64)
				if require.NoError(t, err); d <= radius {
					want = append(want, strconv.Itoa(to))
				}
			}
			got := quoted(c.do("GEOSEARCH g FROMMEMBER %d BYRADIUS %v m", from, radius))
			require.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)), "%v m around %s", radius, c.do("GEOPOS g %d", from))
		}
	}
}

func TestGeoSearchThatReachesAPole(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("GEOADD g 1 79.8 here -1 79.8 beside 1 60 south")
	assert.Equal(t, `["here" "beside"]`, c.do("GEOSEARCH g FROMMEMBER here BYRADIUS 1200 km ASC"))
}

func TestRepeatedPicksHaveALimit(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do("SADD s a")
	c.do("ZADD z 1 %s", strings.Repeat("m", 1<<20))
	assert.Equal(t, "-ERR value is out of range", c.do("SRANDMEMBER s -9223372036854775807"))
	assert.Equal(t, "-ERR value is out of range", c.do("ZRANDMEMBER z -100000"))
}

// A payload with a good checksum and bad content is refused, or else makes a sound collection.
func TestRestoreOfAlteredCollections(t *testing.T) {
	t.Parallel()
	random, c := seeded(6), connect(t, newStore(t, store.Options{}), nil)
	long := strings.Repeat("x", 130)
	uses := map[byte][]string{
		'R': {"LINSERT new AFTER a b", "LREM new -1 a", "RPOP new 100000"},
		'S': {"SADD new 7 x", "SREM new 1 a", "SPOP new 1", "SPOP new 100000"},
		'Z': {"ZADD new 2 a 3 x", "ZREM new b", "ZPOPMAX new 1", "ZPOPMAX new 100000"},
	}
	for _, line := range []string{
		"RPUSH k a bc a " + long, "RPUSH k a " + strings.Repeat(long+" a ", 70),
		"SADD k 1 2 70000", "SADD k a b cd", "SADD k a b " + long,
		"ZADD k 1 a 1 b inf c", "ZADD k 1 a 1 b inf " + long,
	} {
		c.do("DEL k")
		c.do("%s", line)
		payloads, restored := c.bothDumps("k"), 0
		for i := range 1500 {
			payload := payloads[i%2]
			altered := bytes.Clone(payload[:len(payload)-8-random.IntN(4)/3*random.IntN(4)])
			altered[random.IntN(min(len(altered), 1<<(4+random.IntN(6))))] = byte(random.IntN(1 << random.IntN(9)))
			if c.call("RESTORE", "new", "0", sealed(altered), "REPLACE") != "+OK\r\n" || c.do("TYPE new") != c.do("TYPE k") {
				continue
			}
			restored++
			for _, use := range uses[line[0]] {
				c.exec(c.split(use)...)
			}
			require.Equal(t, ":0", c.do("EXISTS new"), "%q", altered)
		}
		assert.Positive(t, restored, line)
	}
}

// It reads the whole process's heap, so it does not run in parallel.
func TestLargeCollectionsAreAccountedFor(t *testing.T) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // the second empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	const size = 30_000
	for _, kind := range []struct{ add, shrink string }{
		{"LPUSH k %0100d", "LTRIM k 0 9999"}, {"SADD k member:%d", "SPOP k 20000"}, {"ZADD k 1 member:%d", "ZPOPMIN k 20000"},
	} {
		c := connect(t, newStore(t, store.Options{}), nil)
		before := heap()
		for i := range size {
			c.do(kind.add, i)
		}
		assert.InEpsilon(t, heap()-before, float64(c.store.Stats().UsedMemory), 0.15, kind.add)
		c.do("%s", kind.shrink)
		c.out.Buf = nil
		assert.InEpsilon(t, heap()-before, float64(c.store.Stats().UsedMemory), 0.15, kind.shrink)
		runtime.KeepAlive(c)
	}
}

func TestCollectionEvents(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	var events []string
	require.NoError(t, c.store.Subscribe("Am", func(event string, key []byte, _ store.Journal, _ uint64) {
		events = append(events, event+":"+string(key))
	}))
	for _, step := range []struct{ command, want string }{
		{"RPUSH l a b c", "rpush:l"},
		{"LSET l 0 x", "lset:l"},
		{"LINSERT l AFTER x y", "linsert:l"},
		{"LREM l 0 y", "lrem:l"},
		{"LTRIM l 0 -1", "ltrim:l"},
		{"LMOVE l l LEFT RIGHT", "rpush:l lpop:l"},
		{"LMPOP 1 l RIGHT COUNT 2", "rpop:l"},
		{"SORT l ALPHA BY w* STORE sorted", "keymiss:wb sortstore:sorted"},
		{"BLMOVE l m LEFT LEFT 0", "lpush:m lpop:l del:l"},
		{"SADD s a", "sadd:s"},
		{"SADD s a", ""},
		{"SMOVE s t a", "srem:s del:s sadd:t"},
		{"SUNIONSTORE s t none", "keymiss:none sunionstore:s"},
		{"SPOP s 5", "spop:s del:s"},
		{"SINTERSTORE t t none", "keymiss:none del:t"},
		{"ZADD z 1 a 2 b 3 c", "zadd:z"},
		{"ZINCRBY z 1 a", "zincr:z"},
		{"ZUNIONSTORE y 2 z none", "keymiss:none zunionstore:y"},
		{"ZRANGESTORE y none 0 -1", "keymiss:none del:y"},
		{"ZREMRANGEBYRANK z 0 0", "zremrangebyrank:z"},
		{"BZPOPMAX z 0", "zpopmax:z"},
		{"ZREM z b", "zrem:z del:z"},
		{"GEOADD g 1 1 a", "zadd:g"},
		{"GEOSEARCHSTORE h g FROMMEMBER a BYRADIUS 1 m", "geosearchstore:h"},
		{"GEORADIUS none 1 1 1 m STORE h", "keymiss:none del:h"},
	} {
		events = nil
		c.do("%s", step.command)
		assert.Equal(t, step.want, strings.Join(events, " "), step.command)
	}
}
