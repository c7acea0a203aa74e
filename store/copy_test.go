package store_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

var taggedSlot = slots.Of("{t}")

// A slot that holds both a database and the keys of database 0 with a tag.
const sharedDatabase = 3

var sharedSlot, sharedTag = func() (int, string) {
	slot := store.DatabaseSlot(sharedDatabase)
	for n := 0; ; n++ {
		if tag := "{" + strconv.Itoa(n) + "}"; slots.Of(tag) == slot {
			return slot, tag
		}
	}
}()

// writesOf holds, for each type, a write that adds to a value and then all the others. In them % is
// a key of that type, # a member, ? a small number, ~ one that may be negative, and @ a stream id.
var writesOf = map[string]string{
	"string": `APPEND % #-#-#;SETRANGE % ?? #;SETBIT % ??? 1;SETBIT % ?? 0;BITFIELD % INCRBY u13 ??? ? SET i5 ?? 3;GETEX % PX 90000?
GETEX % PERSIST;SETRANGE % ??? #`,
	"hll":  `PFADD % # # # #;PFCOUNT %;PFMERGE % %`,
	"hash": `HSET % # # # #;HDEL % # # #;HINCRBY % # 1;HPEXPIRE % ?0 FIELDS 2 # #;HPERSIST % FIELDS 1 #;HGETDEL % FIELDS 1 #;HSETEX % PX ?00 FIELDS 1 # #`,
	"set":  `SADD % # #;SREM % # # #;SPOP % ?;SMOVE % % #;SADD % # # #`,
	"zset": `ZADD % ? # ? #;ZREM % # #;ZINCRBY % ~ #;ZPOPMIN % 3;ZPOPMAX %;ZREMRANGEBYRANK % ? ?;ZADD % ~ # ~ # ~ #`,
	"list": `RPUSH % ?-------------------- #;LPUSH % # ?--------------------;LPOP % 3;RPOP % 2;LSET % ~ #;LINSERT % BEFORE # #;LTRIM % 1 -2
LREM % ~ ?--------------------;LMOVE % % LEFT RIGHT;LMOVE % % RIGHT LEFT;RPUSH % # # # # # #`,
	"stream": `XADD % 1-* f # g #;XADD % 1-* h #;XADD % MAXLEN ?? 1-* f #;XDEL % @ @ @;XTRIM % MAXLEN ~ ??;XSETID % @;XGROUP CREATE % a 0;XGROUP CREATE % b $
XREADGROUP GROUP a c? COUNT ? STREAMS % >;XREADGROUP GROUP b c1 COUNT ? STREAMS % >;XREADGROUP GROUP a c? COUNT 3 STREAMS % 0;XACK % a @ @ @ @
XCLAIM % a c? 0 @ @ @ FORCE;XAUTOCLAIM % a c? 0 @ COUNT 3;XGROUP DELCONSUMER % a c?;XGROUP DESTROY % b;XGROUP SETID % a @;XGROUP CREATECONSUMER % a c?
XDELEX % DELREF IDS 3 @ @ @;XDELEX % ACKED IDS 2 @ @;XACKDEL % a IDS 3 @ @ @;XACKDEL % a DELREF IDS 3 @ @ @;XACKDEL % b ACKED IDS 2 @ @
XNACK % a SILENT IDS 3 @ @ @ FORCE;XNACK % a FAIL IDS 3 @ @ @;XREADGROUP GROUP a c? COUNT ? CLAIM ? STREAMS % >;XTRIM % MAXLEN ??? ACKED;XTRIM % MAXLEN ??? DELREF
XIDMPRECORD % p? # @;XIDMPRECORD % # # @`,
	"receipts": `XADD % IDMP p?? # * f v;XADD % IDMP p? ? * f v;XADD % IDMPAUTO # MAXLEN ?? * f #;XADD % IDMP p? # * f v`,
}

// rareWrites replace or remove whole values.
var rareWrites = map[string]string{
	"":         `RENAME % %;RENAME % %;RENAME % {t}aside;RENAME {t}aside %;COPY % % REPLACE;DEL %;PEXPIRE % ?00;PEXPIRE % 9999999;PERSIST %`,
	"string":   `SET % ?;BITOP NOT % %`,
	"set":      `SUNIONSTORE % % %`,
	"zset":     `ZUNIONSTORE % 2 % %;ZREMRANGEBYRANK % 0 ???`,
	"list":     `LTRIM % ??? -1;SORT % ALPHA STORE %`,
	"stream":   `XTRIM % MAXLEN 0`,
	"receipts": `XCFGSET % IDMP-MAXSIZE ?;XCFGSET % IDMP-DURATION 1 IDMP-MAXSIZE ??`,
}

// writer changes the values of one type, and some small keys beside them.
type writer struct {
	*client
	random       *rand.Rand
	kind         string
	common, rare []string
	tag          string // stands in place of {t}
}

func newWriter(c *client, kind string, seed uint64) *writer { return newWriterOf("{t}", c, kind, seed) }

func newWriterOf(tag string, c *client, kind string, seed uint64) *writer {
	split := func(text string) []string {
		return strings.FieldsFunc(text, func(r rune) bool { return r == ';' || r == '\n' })
	}
	w := &writer{c, seeded(seed), kind, split(writesOf[kind]), split(rareWrites[""] + ";" + rareWrites[kind]), tag}
	for range 1200 {
		w.run(w.common[0])
	}
	for range 100 {
		w.run("SET {t}small?? #")
	}
	return w
}

func (w *writer) run(shape string) {
	var line strings.Builder
	for i, r := range shape {
		switch {
		case r == '%':
			fmt.Fprint(&line, "{t}", w.kind, w.random.IntN(2))
		case r == '#':
			fmt.Fprint(&line, "member-", w.random.IntN(2000))
		case r == '?':
			fmt.Fprint(&line, 1+w.random.IntN(9))
		case r == '~' && !strings.HasSuffix(shape[:i], "MAXLEN "):
			fmt.Fprint(&line, w.random.IntN(400)-200)
		case r == '@':
			fmt.Fprint(&line, "1-", w.random.IntN(900))
		default:
			line.WriteRune(r)
		}
	}
	w.do("%s", strings.ReplaceAll(line.String(), "{t}", w.tag))
}

// step makes a write, and lets time pass.
func (w *writer) step() {
	switch n := w.random.IntN(1000); {
	case n == 0:
		w.do("%s", pick(w.random, []string{"FLUSHALL", "FLUSHDB"}))
	case n < 12:
		w.run(pick(w.random, w.rare))
	case n < 150:
		w.run(pick(w.random, []string{"SET {t}small?? #", "DEL {t}small??", "PEXPIRE {t}small?? ?"}))
	default:
		w.run(pick(w.random, w.common))
	}
	if w.kind == "receipts" {
		w.env.Now += 99 // they last 100 s
	}
	if w.env.Now++; w.env.Now%20 == 0 {
		w.maintain()
	}
}

// sending is a Copy of a slot into another Store.
type sending struct {
	*store.Copy
	slot int
	to   *store.Store
	done bool
}

func send(t *testing.T, from *store.Store, pieceBytes int) *sending {
	return sendSlot(t, from, taggedSlot, pieceBytes)
}

func sendSlot(t *testing.T, from *store.Store, slot, pieceBytes int) *sending {
	s := &sending{slot: slot, Copy: from.CopySlot(slot, store.CopyOptions{PieceBytes: pieceBytes}), to: newStore(t, store.Options{})}
	t.Cleanup(s.Close)
	s.to.BeginLoad()
	return s
}

func (s *sending) piece(t *testing.T) (size int) {
	data, piece := s.Next(nil)
	require.NoError(t, s.to.LoadPiece(s.slot, data, piece))
	s.done = piece.Last
	return len(data)
}

// A slot moves to a second master, whose replica follows its log, and which sends the slot on to a joining
// replica in the middle of it. Whenever the pieces come to an end, all four must be equal.
func TestPiecesUnderWrites(t *testing.T) {
	t.Parallel()
	for kind := range writesOf {
		t.Run(kind, func(t *testing.T) {
			for seed := range uint64(4) {
				checkPiecesUnderWrites(t, kind, seed)
			}
		})
	}
}

func checkPiecesUnderWrites(t *testing.T, kind string, seed uint64) {
	slot, tag := taggedSlot, "{t}"
	if seed%2 == 1 {
		slot, tag = sharedSlot, sharedTag
	}
	source := newWriterOf(tag, connect(t, newStore(t, store.Options{}), nil), kind, seed)
	writers := []*writer{source}
	if slot == sharedSlot { // the same names in two databases
		writers = append(writers, newWriterOf(tag, connect(t, source.store, nil).in(sharedDatabase), kind, seed+100))
	}
	log, applied := new(journal), 0
	target, replica := newStore(t, store.Options{}), newStore(t, store.Options{})
	moving := source.store.CopySlot(slot, store.CopyOptions{PieceBytes: 300 << (seed % 3)})
	defer moving.Close()
	joining := sendSlot(t, target, slot, 500)
	move := func() bool {
		data, piece := moving.Next(nil)
		_, err := target.PutPiece(slot, data, store.Env{Journal: log})
		require.NoError(t, err, "seed %d", seed)
		return piece.Last
	}
	for round := range 8 {
		for range 40 {
			for range source.random.IntN(8) {
				pick(source.random, writers).step()
			}
			move()
			joining.piece(t)
		}
		// What has arrived so far is sound, also as an image.
		image, _ := target.DumpSlot(slot, nil)
		whole := newStore(t, store.Options{})
		require.NoError(t, whole.LoadSlot(slot, image, 0), "seed %d", seed)
		require.Equal(t, target.Digest(0), whole.Digest(0), "seed %d", seed)
		if round%2 == 0 {
			continue
		}
		for last := false; !last; last = move() {
			joining.piece(t)
		}
		for joining.done = false; !joining.done; {
			joining.piece(t)
		}
		applied = log.feed(t, replica, applied)
		for name, s := range map[string]*store.Store{"target": target, "replica": replica, "joining": joining.to} {
			require.Equal(t, source.store.Digest(0), s.Digest(0), "the %s, seed %d, round %d", name, seed, round)
			require.Equal(t, source.store.Stats().Expires, s.Stats().Expires)
		}
		// Begin again, so that the next writes meet values that are half sent.
		moving.Close()
		moving = source.store.CopySlot(slot, store.CopyOptions{PieceBytes: 300 << (seed % 3)})
	}
	moving.Close()
}

// The index of the slot splits, shrinks and empties behind the cursor and before it.
func TestPiecesOfManyKeysUnderWrites(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		random, log := seeded(seed), new(journal)
		c := connect(t, newStore(t, store.Options{}), log)
		for i := range 6000 {
			c.call("SET", "{t}"+strconv.Itoa(i), "1")
		}
		s := send(t, c.store, 16<<10)
		for pieces := 0; !s.done; pieces++ {
			for i := range 1500 / (1 + pieces) {
				c.call(pick(random, []string{"INCR", "INCR", "INCR", "DEL"}), "{t}"+strconv.Itoa(random.IntN(6000+i*20)))
			}
			for i := 0; seed%3 == 0 && pieces == 4 && i < 40_000; i++ {
				c.call("DEL", "{t}"+strconv.Itoa(i))
			}
			log.feed(t, s.to, 0)
			s.piece(t)
		}
		c.call("INCR", "{t}1")
		log.feed(t, s.to, 0)
		require.Equal(t, c.store.Digest(0), s.to.Digest(0), "seed %d", seed)
	}
}

func TestPiecesAreSmallAndNothingIsSentTwice(t *testing.T) {
	t.Parallel()
	const pieceBytes = 1000
	for kind := range writesOf {
		w := newWriter(connect(t, newStore(t, store.Options{}), nil), kind, 1)
		w.run("XGROUP CREATE {t}stream0 a 0")
		w.run("XREADGROUP GROUP a c STREAMS {t}stream0 >")
		image, _ := w.store.DumpSlot(taggedSlot, nil)
		s, total := send(t, w.store, pieceBytes), 0
		for !s.done {
			// Neither a new name nor a new deadline has a value sent again.
			w.do("RENAME {t}%s0 {t}aside", kind)
			w.do("RENAME {t}aside {t}%s0", kind)
			w.do("EXPIRE {t}%s1 %d", kind, 1000+total)
			size := s.piece(t)
			total += size
			require.Less(t, size, pieceBytes+4500, kind) // a stream's block is not split
			require.Less(t, total, 2*len(image), kind)
		}
		assert.Equal(t, w.store.Digest(0), s.to.Digest(0), kind)
	}
}

// Each piece takes a millisecond to send, and a writer that heeds Pace is as fast as it likes.
func TestCopyOutrunsWritersThatHeedPace(t *testing.T) {
	t.Parallel()
	value := strings.Repeat("v", 300)
	for _, write := range []string{
		"RPUSH {t}list0 " + value + " #", "SET {t}new#? " + value, "HSET {t}hash0 # " + value, "APPEND {t}string0 " + value,
		"COPY {t}list0 {t}list1 REPLACE", "SET {t}small?? #" + value,
	} {
		synctest.Test(t, func(t *testing.T) {
			c := connect(t, newStore(t, store.Options{}), nil)
			newWriter(c, "list", 1)
			w, s := newWriter(c, "hash", 1), send(t, c.store, 2000)
			for pieces := 0; !s.done; pieces++ {
				require.Less(t, pieces, 3000, write)
				for n := 0; c.store.Pace(taggedSlot) == nil && n < 200; n++ {
					w.run(write)
				}
				assert.Nil(t, c.store.Pace(taggedSlot+1))
				time.Sleep(time.Millisecond)
				s.piece(t)
			}
			assert.Equal(t, c.store.Digest(0), s.to.Digest(0), write)
		})
	}
}

func TestWritersDoNotWaitForACopyThatHasStalled(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := newWriter(connect(t, newStore(t, store.Options{}), nil), "list", 1)
		s := send(t, w.store, 100)
		s.piece(t)
		for w.store.Pace(taggedSlot) == nil {
			w.run("LPUSH % #")
		}
		began := time.Now()
		<-w.store.Pace(taggedSlot)
		assert.Equal(t, 30*time.Millisecond, time.Since(began))

		// More changes than a Copy may hold are dropped, and it still comes out right.
		for range 3000 {
			w.run("LPUSH % #")
			w.run("SET {t}new#? v")
			require.Nil(t, w.store.Pace(taggedSlot))
		}
		for !s.done {
			require.Less(t, s.piece(t), 1000)
		}
		assert.Equal(t, w.store.Digest(0), s.to.Digest(0))
	})
}

// A replica has one writer, its log, which waits while a snapshot is behind. However
// deep its debt, that lasts for one more sending of the slot, or a second without a piece.
func TestALoneWriterWaitsForOneSendingAtMost(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, value := connect(t, newStore(t, store.Options{}), nil), strings.Repeat("v", 50_000)
		c.call("SET", "{t}k", value)
		s := send(t, c.store, 1000)
		for range 1000 { // twenty times the slot, without ever getting to its end
			c.call("SET", "{t}k", value)
			s.piece(t)
		}
		began := time.Now()
		<-c.store.Pace(taggedSlot)
		assert.Equal(t, 960*time.Millisecond, time.Since(began))

		c.call("SET", "{t}k", value)
		sent := s.piece(t)
		for !s.done {
			require.NotNil(t, c.store.Pace(taggedSlot))
			sent += s.piece(t)
			require.Less(t, sent, len(value)*11/10)
		}
		s.Close()
		assert.Nil(t, c.store.Pace(taggedSlot))
	})
}

func TestSlotIsDroppedPieceByPiece(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	for i := range 8000 {
		c.in(i%2*sharedDatabase).call("SET", sharedTag+strconv.Itoa(i), "v")
	}
	for left, applied := 8000, 0; left > 0; left = c.store.Len() {
		_, err := c.store.DropPiece(sharedSlot, store.CopyOptions{}, c.env)
		require.NoError(t, err)
		require.Less(t, c.store.Len(), left)
		require.Less(t, left-c.store.Len(), 2000)
		applied = log.feed(t, replica, applied)
		require.Equal(t, c.store.Digest(0), replica.Digest(0))
	}
}

// A rename takes a followed value to a key that the walk has yet to reach.
func TestKeyDeletedAheadOfTheWalkDoesNotArrive(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	for i := range 20_000 {
		c.call("SET", "{t}"+strconv.Itoa(i), "1")
	}
	large := strings.Repeat("v", 600)
	for i := range 200 {
		c.call("SET", "{t}large"+strconv.Itoa(i), large)
	}
	s := send(t, c.store, 4<<10)
	for range 20 {
		s.piece(t)
	}
	for i := range 200 {
		c.do("RENAME {t}large%d {t}renamed%[1]d", i)
		c.do("SET {t}renamed%d small", i)
	}
	for range 5 {
		s.piece(t)
	}
	for i := range 200 {
		c.do("DEL {t}renamed%d", i)
	}
	for !s.done {
		s.piece(t)
	}
	assert.Equal(t, 20_000, s.to.Len())
	assert.Equal(t, c.store.Digest(0), s.to.Digest(0))
}

func TestCopyGetsOnThoughAKeyOrItsGroupsFillAPiece(t *testing.T) {
	t.Parallel()
	const pieceBytes = 1000
	for name, write := range map[string]func(*client){
		"long key": func(c *client) { c.call("SET", "{t}"+strings.Repeat("k", pieceBytes), strings.Repeat("v", 20_000)) },
		"many groups": func(c *client) {
			c.do("XADD {t}stream 1-1 f v")
			for i := range 500 {
				c.do("XGROUP CREATE {t}stream group%d 0", i)
				c.do("XREADGROUP GROUP group%d c STREAMS {t}stream >", i)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, newStore(t, store.Options{}), nil)
			write(c)
			image, _ := c.store.DumpSlot(taggedSlot, nil)
			s := send(t, c.store, pieceBytes)
			for total := 0; !s.done; total += s.piece(t) {
				require.Less(t, total, 4*len(image))
			}
			assert.Equal(t, c.store.Digest(0), s.to.Digest(0))
		})
	}
}

func FuzzLoadPiece(f *testing.F) {
	for kind := range writesOf {
		w := newWriter(connect(f, newStore(f, store.Options{}), nil), kind, 1)
		moving := w.store.CopySlot(taggedSlot, store.CopyOptions{PieceBytes: 4000})
		first, _ := moving.Next(nil)
		for range 50 {
			w.step()
		}
		second, _ := moving.Next(nil)
		moving.Close()
		f.Add(first, second)
	}
	s, other := newStore(f, store.Options{}), newStore(f, store.Options{})
	f.Fuzz(func(t *testing.T, first, second []byte) {
		s.Reset()
		if s.LoadPiece(taggedSlot, first, store.Piece{}) != nil || s.LoadPiece(taggedSlot, second, store.Piece{}) != nil {
			require.Zero(t, s.Len())
		}
		image, _ := s.DumpSlot(taggedSlot, nil)
		require.NoError(t, other.LoadSlot(taggedSlot, image, 0))
	})
}
