package main

import (
	"fmt"
	"runtime"
	"strconv"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() { register("scripts", "Lua scripts, on one node on one core", scripts) }

// tokenBucket is a rate limiter, as applications write it.
const tokenBucket = `
local capacity, rate, cost = tonumber(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = tonumber(time[1]) * 1000 + math.floor(tonumber(time[2]) / 1000)
local state = redis.call('HMGET', KEYS[1], 'tokens', 'updated')
local tokens, updated = tonumber(state[1]) or capacity, tonumber(state[2]) or now
tokens = math.min(capacity, tokens + math.max(0, now - updated) * rate / 1000)
local allowed = tokens >= cost
if allowed then tokens = tokens - cost end
redis.call('HSET', KEYS[1], 'tokens', tokens, 'updated', now)
redis.call('PEXPIRE', KEYS[1], math.ceil(capacity / rate * 2000))
return {allowed and 1 or 0, math.floor(tokens)}`

// editJSON changes a stored document, as a job queue does.
const editJSON = `
local job = cjson.decode(redis.call('GET', KEYS[1]))
job.attempts = job.attempts + 1
job.state = job.attempts % 2 == 0 and 'waiting' or 'active'
local total = 0
for _, item in ipairs(job.items) do total = total + item.price * item.count end
job.total = total
redis.call('SET', KEYS[1], cjson.encode(job))
return job.attempts`

const jobDocument = `{"id":"7f3c9a52-1d4e-4b8a-9c60-5e2f8d7b1a03","queue":"orders","state":"waiting","attempts":0,"created":1700000000123,` +
	`"customer":{"name":"Ada Lovelace","email":"ada@example.com","premium":true},"tags":["gift","express","eu"],` +
	`"items":[{"sku":"A-1001","count":2,"price":19.99},{"sku":"B-2002","count":1,"price":5.5},{"sku":"C-3003","count":12,"price":0.75}],` +
	`"note":"Leave it at the \"side\" door.\nThanks!"}`

// storeDocuments fills the keys that redis-benchmark makes of cjson:__rand_int__.
const storeDocuments = `for i = 0, ARGV[1] - 1 do redis.call('SET', ('cjson:%012d'):format(i), ARGV[2]) end`

const numericLoop = `
local sum = 0
for i = 1, tonumber(ARGV[1]) do
  if i % 3 == 0 then sum = sum + i * 2 else sum = sum - 1 end
end
return sum`

var scriptLoads = []struct {
	name, source string
	args         []string
	requests     int
}{
	{"token bucket", tokenBucket, []string{"100", "10", "1"}, 200_000},
	{"cjson", editJSON, nil, 100_000},
	{"numeric loop", numericLoop, []string{"10000"}, 10_000},
}

func scripts(b *bench) {
	const keys = 10_000
	harness.Tool(b, "taskset")
	fmt.Printf("EVALSHA on %d keys; %d connections; the server on core 0, redis-benchmark on core %d.\n", keys, connections, runtime.NumCPU()-1)

	round := func(server harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			n := harness.StartNode(t, server, harness.Pinned(0))
			n.Do("EVAL", storeDocuments, "0", strconv.Itoa(keys), jobDocument)
			for _, load := range scriptLoads {
				digest := n.Do("SCRIPT", "LOAD", load.source).Str
				command := append([]string{"EVALSHA", digest, "1", load.name + ":__rand_int__"}, load.args...)
				for _, pipeline := range pipelines {
					work := fmt.Sprintf("%s, pipeline %d", load.name, pipeline)
					b.measure(record, work, []*harness.Node{n}, func() speed {
						options := []string{"-P", strconv.Itoa(pipeline), "-r", strconv.Itoa(keys)}
						return redisBenchmark(t, n, pick(b, load.requests, load.requests/2), append(options, command...)...)
					})
				}
			}
		}
	}
	b.compare(side{"Shoal", round(b.shoal())}, side{"Redis", round(harness.Redis())})
}
