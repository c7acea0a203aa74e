// Package tags keeps, for each tag, an index of the keys that were loaded under it.
// Values stay plain strings, which any client can read, and invalidating a tag deletes them.
//
// An index is a key like any other, so it can be evicted, or lost with its shard, and
// then an invalidation finds nothing to delete. That is why an index also vouches for
// values, by their digests, and a caller with tags trusts no value that is not vouched for.
//
// A load goes: get the lease, Enter, read the source, Vouch, store. Take an invalidation
// that follows a change of the source:
//   - Before Enter, the load reads the changed source.
//   - Between Enter and Vouch, it takes the entry away, so Vouch fails.
//   - After Vouch, it takes the digest away, and its DEL voids the lease or removes the value.
//
// Losing the index at any of those points has the same effect, less the DEL.
package tags

import (
	"context"
	"crypto/rand"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// pageSize is the most keys in one command, which keeps a slot from being held for long.
	pageSize = 500
	// margin is how long an entry outlives its value, or a load that no longer renews it.
	margin = 10 * time.Second
	// RenewEvery is how often a long load must call Renew.
	RenewEvery = 3 * time.Second
	forever    = 100 * 365 * 24 * time.Hour
)

// An index is a hash from key to entry. An entry has four words: its deadline, the load that
// made it, and the digests of the last two values, since the older is served during a refresh.
// Clients of all versions must agree on this, and on the names, whose 1 is the version.
func indexOf(tag string) string    { return "shoal:{tag1:" + tag + "}" }
func droppingOf(tag string) string { return indexOf(tag) + ":dropping" }

const digestsAt = 2

// updateScript takes whether the load is entering, its id, the entries' lifetime, and keys with their
// digests, which may be empty. It returns the keys whose entries are no longer this load's.
// For each key that enters it looks at two entries, and removes them if their time is up.
const updateScript = `local index, entering, load, lifetime = KEYS[1], ARGV[1] == 'true', ARGV[2], tonumber(ARGV[3])
local time = redis.call('TIME')
local now, lost = time[1] * 1000 + math.floor(time[2] / 1000), {}
if entering then
  local sample = redis.call('HRANDFIELD', index, #ARGV - 3, 'WITHVALUES')
  for i = 1, #sample, 2 do
    if tonumber(string.match(sample[i + 1], '^%d+')) < now then redis.call('HDEL', index, sample[i]) end
  end
end
for i = 4, #ARGV, 2 do
  local key, digest = ARGV[i], ARGV[i + 1]
  local deadline, by, newer, older = string.match(redis.call('HGET', index, key) or '0 - - -', '^(%d+) (%S+) (%S+) (%S+)')
  if entering or by == load then
    if digest ~= '' and digest ~= newer then newer, older = digest, newer end
    deadline = math.max(tonumber(deadline), now + lifetime)
    redis.call('HSET', index, key, string.format('%.0f %s %s %s', deadline, load, newer, older))
  else
    lost[#lost + 1] = key
  end
end
if redis.call('PTTL', index) < lifetime then redis.call('PEXPIRE', index, ARGV[3]) end
return lost`

// drainScript is one step of an invalidation. That sets the index aside, as "dropping", and
// works it off in pages. What another has set aside, perhaps one that died, is worked off first.
// No cursor is used, because a failover or a slot move would change its meaning.
//
// It takes whether this invalidation has set the index aside, the size of a page, and the
// last page, whose keys have been deleted. It returns the same flag, and the next page.
const drainScript = `local index, dropping, setAside = KEYS[1], KEYS[2], tonumber(ARGV[1])
for i = 3, #ARGV, 2 do
  if redis.call('HGET', dropping, ARGV[i]) == ARGV[i + 1] then redis.call('HDEL', dropping, ARGV[i]) end
end
if setAside == 0 and redis.call('EXISTS', dropping) == 0 then
  if redis.call('EXISTS', index) == 1 then redis.call('RENAME', index, dropping) end
  setAside = 1
end
return {setAside, redis.call('HRANDFIELD', dropping, ARGV[2], 'WITHVALUES')}`

// Digest stands for a value.
type Digest string

// DigestOf returns the digest of value.
func DigestOf(value []byte) Digest { return Digest(strconv.FormatUint(xxhash.Sum64(value), 36)) }

// Indexes is safe for concurrent use.
type Indexes struct {
	Router *route.Router
	// Failure gives the error of a request that has run.
	Failure func(*route.Request) error
}

// Vouched has, by key, the digests that all of some tags vouch for.
type Vouched map[string][]Digest

// Has reports whether value may be trusted under key.
func (v Vouched) Has(key string, value []byte) bool {
	return len(v[key]) > 0 && slices.Contains(v[key], DigestOf(value))
}

// Read returns what the tags vouch for under keys. It asks masters only.
func (x Indexes) Read(ctx context.Context, tags, keys []string) (Vouched, error) {
	var reqs []route.Request
	pages := slices.Collect(slices.Chunk(keys, pageSize))
	for _, page := range pages {
		for _, tag := range tags {
			reqs = append(reqs, request(tag, append([]string{"HMGET", indexOf(tag)}, page...)))
		}
	}
	if err := x.run(ctx, reqs); err != nil {
		return nil, err
	}
	vouched := make(Vouched, len(keys))
	for p, page := range pages {
		for i, key := range page {
			for t := range tags {
				listed := digestsIn(reqs[p*len(tags)+t].Reply.At(i).String())
				if t > 0 {
					listed = slices.DeleteFunc(listed, func(d Digest) bool { return !slices.Contains(vouched[key], d) })
				}
				vouched[key] = listed
			}
		}
	}
	return vouched, nil
}

func digestsIn(entry string) (digests []Digest) {
	for i, word := range strings.Fields(entry) {
		if i >= digestsAt {
			digests = append(digests, Digest(word))
		}
	}
	return digests
}

// Load is one call of a loader, under some tags.
type Load struct {
	indexes    Indexes
	id         string
	tags, keys []string
}

// NewLoad returns a Load of keys, whose leases the caller holds.
func (x Indexes) NewLoad(tags, keys []string) *Load {
	return &Load{indexes: x, id: rand.Text(), tags: tags, keys: keys}
}

// Enter lists the keys under the tags. It must come before the source is read.
func (l *Load) Enter(ctx context.Context) error {
	_, err := l.update(ctx, true, l.keys, nil, 0)
	return err
}

// Renew keeps the entries of a long load. If it fails often enough, so does Vouch.
func (l *Load) Renew(ctx context.Context) { _, _ = l.update(ctx, false, l.keys, nil, 0) }

// Vouch lists the values that are about to be stored, for ttl at most, or for good if that is 0.
// It returns the keys that must not be stored, because a tag has lost them since Enter.
func (l *Load) Vouch(ctx context.Context, values map[string][]byte, ttl time.Duration) (lost map[string]bool, err error) {
	var keys []string
	digests := make(map[string]Digest, len(values))
	for key, value := range values {
		keys, digests[key] = append(keys, key), DigestOf(value)
	}
	if ttl == 0 || ttl > forever {
		ttl = forever
	}
	return l.update(ctx, false, keys, digests, ttl)
}

func (l *Load) update(ctx context.Context, entering bool, keys []string, digests map[string]Digest, ttl time.Duration) (lost map[string]bool, err error) {
	var reqs []route.Request
	lifetime := strconv.FormatInt((ttl + margin).Milliseconds(), 10)
	for _, tag := range l.tags {
		for page := range slices.Chunk(keys, pageSize) {
			args := []string{"EVAL", updateScript, "1", indexOf(tag), strconv.FormatBool(entering), l.id, lifetime}
			for _, key := range page {
				args = append(args, key, string(digests[key]))
			}
			reqs = append(reqs, request(tag, args))
		}
	}
	err = l.indexes.run(ctx, reqs)
	lost = map[string]bool{}
	for i := range reqs {
		for _, key := range reqs[i].Reply.Elems {
			lost[key.String()] = true
		}
	}
	return lost, err
}

// Invalidate has del delete every key that is listed under tag, and empties the index.
// After an error, the next call goes on where this one stopped.
func (x Indexes) Invalidate(ctx context.Context, tag string, del func(keys []string) error) error {
	var setAside int64
	var page []resp.Value
	for {
		args := []string{"EVAL", drainScript, "2", indexOf(tag), droppingOf(tag), strconv.FormatInt(setAside, 10), strconv.Itoa(pageSize)}
		for _, word := range page {
			args = append(args, word.String())
		}
		reqs := []route.Request{request(tag, args)}
		if err := x.run(ctx, reqs); err != nil {
			return err
		}
		if setAside, page = reqs[0].Reply.At(0).Int, reqs[0].Reply.At(1).Elems; len(page) == 0 {
			return nil
		}
		var keys []string
		for pair := range slices.Chunk(page, 2) {
			keys = append(keys, pair[0].String())
		}
		if err := del(keys); err != nil {
			return err
		}
	}
}

// request is not marked as a write, since each of the scripts may run twice.
func request(tag string, args []string) route.Request {
	return route.Request{Wire: resp.Command(args...), Slot: Slot(tag), Changes: args[0] == "EVAL"}
}

// Slot returns the slot of a tag's index.
func Slot(tag string) int { return slots.Of(indexOf(tag)) }

func (x Indexes) run(ctx context.Context, reqs []route.Request) error {
	x.Router.Batch(ctx, reqs)
	for i := range reqs {
		if err := x.Failure(&reqs[i]); err != nil {
			return err
		}
	}
	return nil
}
