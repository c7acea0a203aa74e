package lease

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
)

// On Redis, deleting a key that is missing leaves no trace. So the lock on a missing key
// is the key itself: a placeholder, which anybody's DEL or SET removes. It is a hash,
// so that no GET, of whatever client, can take it for the value.
//
// A key that is refreshed keeps its value, and its lock is a placeholder beside it.
// The new value is stored only if the key still has the same value and deadline.
//
// Every script touches one key, and may run twice.
const (
	holder = `local function holder()
  return redis.call('TYPE', KEYS[1]).ok == 'hash' and redis.call('HGET', KEYS[1], 'shoal:loading')
end
`
	version = `local function version(value)
  return string.format('%.0f-%s', redis.call('PEXPIRETIME', KEYS[1]), redis.sha1hex(value))
end
`
	// lockScript takes a token, the hold and the window. It answers as LEASE.GET does,
	// but for a value that is due it gives the version in place of a token.
	// A server that is full must still give out the lock, or nobody would load.
	lockScript = "#!lua flags=allow-oom\n" + holder + version + `local held = holder()
if held then return {0, false, held == ARGV[1] and held, -2} end
local value = redis.call('GET', KEYS[1])
if value then
  local ttl = redis.call('PTTL', KEYS[1])
  return {0, value, ttl >= 0 and ttl < tonumber(ARGV[3]) and version(value), ttl}
end
redis.call('HSET', KEYS[1], 'shoal:loading', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return {0, false, ARGV[1], -2}`
	extendScript  = holder + `return holder() == ARGV[1] and redis.call('PEXPIRE', KEYS[1], ARGV[2]) or 0`
	releaseScript = holder + `return holder() == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`
	// storeScript takes a token or a version, the value and its TTL.
	storeScript = holder + version + `local isString = redis.call('TYPE', KEYS[1]).ok == 'string'
if (isString and version(redis.call('GET', KEYS[1])) or holder()) ~= ARGV[1] then return 0 end
if ARGV[3] == '0' then redis.call('SET', KEYS[1], ARGV[2]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
return 1`
	otherTypeScript = holder + `local type = redis.call('TYPE', KEYS[1]).ok
return (type == 'none' or type == 'string' or holder()) and 0 or 1`
	dropScript = `return redis.pcall('GET', KEYS[1]) == ARGV[1] and redis.call('DEL', KEYS[1]) or 0`
)

// lock is a Lease on Redis.
type lock struct {
	name    string // of the placeholder
	expects string // what the key must hold for the store: the token, or a version
}

func script(text, key string, args ...string) route.Request {
	return request(key, append([]string{"EVAL", text, "1", key}, args...)...)
}

func (ls *Leases) askLocks(keys []string, window time.Duration) []Answer {
	answers := ls.tryLocks(keys, window)
	var due []*Answer
	var names []string
	for i := range answers {
		if a := &answers[i]; a.Lease != nil && a.Value != nil {
			// Named by the version, the lock stays behind and turns away those who read the old value late.
			due, names = append(due, a), append(names, Beside(a.Key, "refresh:"+a.Lease.token))
		}
	}
	for i, beside := range ls.tryLocks(names, 0) {
		a := due[i]
		if beside.Lease != nil {
			beside.Lease.Key, beside.Lease.lock.expects = a.Key, a.Lease.token
		}
		a.Lease, a.Err = beside.Lease, beside.Err
	}
	return answers
}

func (ls *Leases) tryLocks(keys []string, window time.Duration) []Answer {
	reqs := make([]route.Request, len(keys))
	for i, key := range keys {
		reqs[i] = script(lockScript, key, rand.Text(), hold, millis(window))
	}
	ls.router.Batch(ls.ctx, reqs)
	answers := make([]Answer, len(keys))
	for i, key := range keys {
		answers[i] = ls.answer(key, &reqs[i], window)
		if l := answers[i].Lease; l != nil {
			l.lock = &lock{name: key, expects: l.token}
		}
	}
	return answers
}

func (l *Lease) extendLock() route.Request  { return script(extendScript, l.lock.name, l.token, hold) }
func (l *Lease) releaseLock() route.Request { return script(releaseScript, l.lock.name, l.token) }

func (l *Lease) storeUnderLock(value []byte, ttl time.Duration) route.Request {
	return requestWith(l.Key, []string{"EVAL", storeScript, "1", l.Key, l.lock.expects}, value, millis(ttl))
}

// WasPlaceholder reports whether a placeholder explains the WRONGTYPE that a GET of key has just met.
func (ls *Leases) WasPlaceholder(ctx context.Context, key string) bool {
	req := request(key, "EVAL_RO", otherTypeScript, "1", key)
	ls.router.Do(ctx, &req)
	return req.Reply.Kind == resp.Int && req.Reply.Int == 0
}

// Drop deletes each key that still holds its value, and returns the requests that did it.
// Unlike DEL, it leaves alone a load that has begun since.
func (ls *Leases) Drop(ctx context.Context, values map[string][]byte) (reqs []route.Request) {
	for key, value := range values {
		req := requestWith(key, []string{"EVAL", dropScript, "1", key}, value)
		req.Changes = true
		reqs = append(reqs, req)
	}
	ls.router.Batch(ctx, reqs)
	return reqs
}
