package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// importing is a run of "shoal import".
type importing struct {
	*harness.Process
	t     *testing.T
	heard int // how much of its output await has passed
}

func startImport(t *testing.T, source string, target *harness.Node, flags ...string) *importing {
	argv := slices.Concat([]string{harness.Binary(t), "import", source, "--addr", target.Addr()}, flags)
	return &importing{Process: harness.Spawn(t, argv...), t: t}
}

// await waits for text that comes after all that was awaited before.
func (i *importing) await(text string) {
	i.t.Helper()
	harness.Wait(i.t, text, func() error {
		exited, output := i.Exited(), i.Output()
		at := strings.Index(output[i.heard:], text)
		require.False(i.t, at < 0 && exited, "it has exited:\n%s", output)
		if at >= 0 {
			i.heard += at + len(text)
		}
		return harness.Unless(at >= 0, "it has printed:\n%s", output)
	})
}

// exits waits for an exit code, and returns the output.
func (i *importing) exits(code int) string {
	i.t.Helper()
	require.Equal(i.t, code, i.Wait(), i.Output())
	return i.Output()
}

func (i *importing) interrupt() string {
	i.t.Helper()
	i.Signal(syscall.SIGINT)
	return i.exits(0)
}

func urlOf(n *harness.Node) string { return "redis://" + n.Addr() }

// doAll runs lines of commands on one connection, and returns the last reply.
func doAll(t *testing.T, conn *harness.Conn, lines ...string) (last harness.Reply) {
	t.Helper()
	for _, line := range lines {
		var err error
		last, err = conn.Do(strings.Fields(line)...)
		require.NoError(t, err, line)
	}
	return last
}

const greeter = "#!lua name=greeter\nredis.register_function('greet', function() return 'hello' end)"

// fillWithEveryType writes small and large values. The large ones are imported in parts.
func fillWithEveryType(t *testing.T, n *harness.Node) {
	doAll(t, n.Dial(),
		"SET plain text", "SET number 12", "SET timed v PXAT 9999999999999", "PFADD hll a b c",
		"HSET hash a 1 b 2", "HPEXPIREAT hash 9999999999999 FIELDS 1 a", "RPUSH list a b", "SADD set a 1", "ZADD zset 1.5 a -inf b",
		"XADD stream 1-1 f v", "XADD stream 2-1 f w", "XGROUP CREATE stream g 0", "XREADGROUP GROUP g c COUNT 1 STREAMS stream >",
		"SELECT 3", "RPUSH jobs one two")
	n.Do("FUNCTION", "LOAD", greeter)
	n.Do("EVAL", `for i = 1, 4000 do
		local word = redis.sha1hex(i)
		redis.call('RPUSH', 'big:list', word) redis.call('SADD', 'big:set', word) redis.call('ZADD', 'big:zset', i / 3, word)
		redis.call('HSET', 'big:hash', word, i) redis.call('APPEND', 'big:string', word .. word) redis.call('XADD', 'big:stream', '*', 'f', word)
	end
	redis.call('HPEXPIREAT', 'big:hash', 9999999999999, 'FIELDS', 1, redis.sha1hex(7))
	redis.call('PEXPIREAT', 'big:list', 9999999999999) redis.call('PEXPIREAT', 'big:string', 9999999999999)`, "0")
}

// checkEveryType does not rely on --verify.
func checkEveryType(t *testing.T, conn *harness.Conn) {
	t.Helper()
	for line, want := range map[string]int64{
		"DBSIZE": 15, "PEXPIRETIME timed": 9999999999999, "PEXPIRETIME big:list": 9999999999999, "PEXPIRETIME big:string": 9999999999999,
		"LLEN big:list": 4000, "SCARD big:set": 4000, "ZCARD big:zset": 4000, "HLEN big:hash": 4000, "XLEN big:stream": 4000, "STRLEN big:string": 320_000, "PFCOUNT hll": 3,
	} {
		assert.Equal(t, want, doAll(t, conn, line).Int, line)
	}
	assert.EqualValues(t, 9999999999999, doAll(t, conn, "HPEXPIRETIME hash FIELDS 1 a").Elems[0].Int)
	assert.EqualValues(t, 1, doAll(t, conn, "XPENDING stream g").Elems[0].Int)
	assert.Equal(t, "hello", doAll(t, conn, "FCALL greet 0").Str)
	assert.Equal(t, []string{"one", "two"}, doAll(t, conn, "SELECT 3", "LRANGE jobs 0 -1").Strings())
}

func TestImportOfAFileAndItsGuards(t *testing.T) {
	t.Parallel()
	redis, n := harness.StartNode(t, harness.Redis()), harness.StartNode(t)
	fillWithEveryType(t, redis)
	redis.Do("ARSET", "exotic", "0", "v")
	redis.Do("SAVE")
	file := filepath.Join(redis.Dir, "dump.rdb")
	refused := func(source, why string, flags ...string) {
		t.Helper()
		assert.Regexp(t, why, startImport(t, source, n, flags...).exits(1))
		require.Zero(t, n.Do("DBSIZE").Int)
		require.Empty(t, n.Do("FUNCTION", "LIST").Elems)
	}

	whole, err := os.ReadFile(file)
	require.NoError(t, err)
	other := filepath.Join(t.TempDir(), "other.rdb")
	require.NoError(t, os.WriteFile(other, whole[:len(whole)-20], 0o600))
	refused(other, `other.rdb: .*offset \d+`, "--skip-unsupported")
	require.NoError(t, os.WriteFile(other, append(whole, "*1\r\n$4\r\nPING\r\n"...), 0o600))
	refused(other, "append-only file", "--skip-unsupported")
	refused(redis.Dir, "no finished backup")
	refused(file, `"exotic" in database 0 has the type "array"`)
	n.Do("CONFIG", "SET", "maxmemory", "1mb")
	refused(file, "lacks the room.*--allow-eviction", "--skip-unsupported")
	startImport(t, file, n, "--skip-unsupported", "--allow-eviction").exits(0)
	assert.Positive(t, n.InfoInt("evicted_keys"))
	doAll(t, n.Dial(), "CONFIG SET maxmemory 0", "FLUSHALL", "FUNCTION FLUSH")

	assert.Contains(t, startImport(t, file, n, "--skip-unsupported").exits(0), "Imported 16 keys and 1 libraries")
	checkEveryType(t, n.Dial())
	startImport(t, file, n, "--verify", "--skip-unsupported").exits(0)

	doAll(t, n.Dial(), "SET own 1", "DEL plain", "LSET big:list 2000 x", "PERSIST timed", "HPERSIST hash FIELDS 1 a", "XACK stream g 1-1",
		"SET set 1", "FUNCTION DELETE greeter", "SELECT 3", "RPUSH jobs three")
	assert.Contains(t, startImport(t, file, n, "--skip-unsupported").exits(1), "--merge")
	for _, source := range []string{file, urlOf(redis)} {
		lines := strings.Split(startImport(t, source, n, "--verify").exits(1), "\n")
		assert.Subset(t, lines, []string{
			`"own" in database 0 is only in the target`,
			`"plain" in database 0 is missing from the target`,
			`"big:list" in database 0 has another value in the target`,
			`"hash" in database 0 has another value in the target`,
			`"stream" in database 0 has another value in the target`,
			`"jobs" in database 3 has another value in the target`,
			`"set" in database 0 is a set in the source, and a string in the target`,
			`"timed" in database 0 expires at 2286-11-20 17:46:39.999 in the source, and never in the target`,
			`"exotic" in database 0 has a type that Shoal lacks`,
			`The library "greeter" is missing from ` + n.Addr(),
			"shoal: source and target differ in 10 of their keys and libraries; the source has 17 keys",
		})
	}
	monitor := n.Dial()
	doAll(t, monitor, "MONITOR")
	startImport(t, file, n, "--skip-unsupported", "--merge").exits(0)
	for line := ""; !strings.Contains(line, `] "RESTORE" "plain"`); {
		reply, err := monitor.Receive()
		require.NoError(t, err)
		line = reply.Str
		require.NotContains(t, line, " lua] ")
	}
	assert.EqualValues(t, 1, n.Do("DEL", "own").Int)
	checkEveryType(t, n.Dial())
}

func TestImportByScanOverTLSShowsNoPassword(t *testing.T) {
	t.Parallel()
	const password = "s3cr3t"
	dir, authority, port := t.TempDir(), harness.Certify(t, "authority", nil), strconv.Itoa(harness.Ports(t, 1))
	own, ca := harness.SavePEM(t, filepath.Join(dir, "node.pem"), harness.Certify(t, "redis", authority)), harness.SavePEM(t, filepath.Join(dir, "ca.pem"), authority)
	redis := harness.StartNode(t, harness.Redis(), harness.With("tls-port", port), harness.With("tls-cert-file", own),
		harness.With("tls-key-file", own), harness.With("tls-ca-cert-file", ca))
	fillWithEveryType(t, redis)
	redis.Do("ARSET", "exotic", "0", "v")
	redis.Do("ACL", "SETUSER", "managed", "on", ">"+password, "~*", "+@all", "-@admin")
	n := harness.StartNode(t)
	url := "rediss://managed:" + password + "@127.0.0.1:" + port
	certs := []string{"--source-cacert", ca, "--source-cert", own, "--source-key", own}

	for source, why := range map[string]string{
		strings.Replace(url, "managed", "nobody", 1): "WRONGPASS",
		strings.Replace(url, "@", "/x@", 1):          "%2F",
		strings.Replace(url, "://", ":/", 1):         "no file or folder",
		url + "/3":                                   "all databases",
		url:                                          `"exotic" in database 0 has the type "array"`,
	} {
		output := startImport(t, source, n, certs...).exits(1)
		assert.Contains(t, output, why)
		assert.NotContains(t, output, password)
	}
	output := startImport(t, url, n, append(certs, "--skip-unsupported", "--follow")...).exits(1)
	assert.Regexp(t, "(?s)copied by SCAN.*no snapshot.*--follow needs replication", output)
	assert.NotContains(t, output, password)
	checkEveryType(t, n.Dial())
}

// TestMigratingPage runs the commands of docs/migrating.md, with a Redis and a Shoal of its own for the addresses there.
func TestMigratingPage(t *testing.T) {
	t.Parallel()
	harness.Tool(t, "redis-cli")
	redis, c := harness.StartNode(t, harness.Redis()), harness.StartCluster(t, 2, 0)
	r := reader{t: t, dir: t.TempDir()}
	require.NoError(t, os.Symlink(harness.Binary(t), filepath.Join(r.dir, "shoal")))
	require.NoError(t, os.WriteFile(filepath.Join(r.dir, "redis.conf"), []byte("maxmemory 1gb\nhz 20\n"), 0o600))
	sample.Write(t, redis)
	redis.Do("SAVE")

	text, err := os.ReadFile(filepath.Join(harness.Root(t), "docs", "migrating.md"))
	require.NoError(t, err)
	target := c.Nodes[0]
	page := strings.NewReplacer(
		"old:6379", redis.Addr(), "-h old", fmt.Sprint("-p ", redis.Port), "new:7000", target.Addr(), "-h new -p 7000", fmt.Sprint("-p ", target.Port),
		"/etc/redis/", r.dir+"/", "/var/lib/redis/", redis.Dir+"/", "/var/backups/", r.dir+"/",
	).Replace(string(text))

	var following *harness.Process // it runs until a block begins with ^C
	var heard int
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		language, body := block[1], block[2]
		require.Equal(t, "console", language, "nothing checks this block:\n%s", body)
		if shown, interrupts := strings.CutPrefix(body, "^C\n"); interrupts {
			following.Signal(syscall.SIGINT)
			require.Zero(t, following.Wait(), following.Output())
			require.NoError(t, looksLike(shown, withoutProgress(following.Output()[heard:])))
			continue
		}
		for step := range strings.SplitSeq(strings.TrimPrefix(body, "$ "), "\n$ ") {
			command, shown, _ := strings.Cut(step, "\n")
			t.Log("$", command)
			p := r.start("exec " + command)
			if !strings.Contains(command, "--follow") {
				require.Zero(t, p.Wait(), p.Output())
				require.NoError(t, looksLike(shown, withoutProgress(p.Output())))
				continue
			}
			following = p
			harness.Wait(t, command, func() error {
				output := p.Output()
				heard = len(output)
				return looksLike(shown, withoutProgress(output))
			})
		}
	}
	require.True(t, following.Exited())
}

// withoutProgress drops the lines that a terminal would have overwritten.
var withoutProgress = func() func(string) string {
	progress := regexp.MustCompile(`(?m)^(Fetching the source's data|Checking|Importing|Following|Copying|Sweeping|Comparing): .*\n`)
	return func(output string) string { return progress.ReplaceAllString(output, "") }
}()

func TestImportSaysHowToGiveAMissingPassword(t *testing.T) {
	t.Parallel()
	open, locked := harness.StartNode(t), harness.StartNode(t, harness.With("requirepass", "sesame"))
	assert.Regexp(t, "NOAUTH.*--password-file", startImport(t, "redis://"+open.Addr(), locked).exits(1))
	assert.Regexp(t, "NOAUTH.*in the URL", startImport(t, "redis://"+locked.Addr(), open).exits(1))
}
