package config

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rewrite = flag.Bool("rewrite", false, "refresh the table in docs/configuration.md")

func write(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func loadText(t *testing.T, text string) (*Config, error) {
	t.Helper()
	return Load(write(t, filepath.Join(t.TempDir(), "redis.conf"), text), nil)
}

func TestARedisFileLoadsHoweverItWasSaved(t *testing.T) {
	content, err := os.ReadFile("testdata/redis.conf")
	require.NoError(t, err)
	text := string(content)
	for name, text := range map[string]string{
		"as it is":      text,
		"CRLF":          strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":            strings.ReplaceAll(text, "\n", "\r"),
		"BOM":           "\ufeff" + text,
		"indented":      strings.ReplaceAll(text, "\n", " \t\n\t "),
		"no last break": strings.TrimSpace(text),
	} {
		c, err := loadText(t, text)
		require.NoError(t, err, name)
		want := defaults()
		want.File, want.Dir = c.File, c.Dir
		want.Bind, want.Port, want.Timeout, want.LogLevel = []string{"127.0.0.1", "-::1"}, 7001, 30*time.Second, "warning"
		want.MaxMemory, want.MaxMemoryPolicy, want.AppendOnly = 256<<20, "allkeys-lru", true
		want.MaxMemoryGiven = true
		want.ClusterEnabled, want.ClusterNodeTimeout, want.Zone = true, 5*time.Second, "rack 4"
		want.encodings = c.encodings
		want.Ignored = []string{"daemonize", "tcp-backlog", "hash-max-listpack-entries", "cluster-config-file"}
		assert.Equal(t, want, c, name)
	}
}

func TestABadLineIsNamed(t *testing.T) {
	for line, want := range map[string]string{
		"maxmemroy 1gb":                           `:2: unknown directive "maxmemroy"; did you mean "maxmemory"?`,
		"maxmemory 1.5gb":                         `:2: maxmemory "1.5gb": argument must be a memory value`,
		"maxmemory 1 gb":                          ":2: maxmemory takes one value, not 2",
		"maxmemory 99999999999gb":                 "argument must be between 0 and",
		"port":                                    ":2: port needs a value",
		"port 70000":                              "between 0 and 65535",
		"port 7000 # the first":                   "a comment must have a line of its own",
		`dir "/var/lib`:                           ":2: unbalanced quotes",
		"appendonly true":                         "must be 'yes' or 'no'",
		"requirepass hunter2 x":                   "requirepass takes one value",
		"requirpass hunter2":                      `did you mean "requirepass"?`,
		"tls-key-file-pass hunter2":               "tls-key-file-pass is not supported",
		"requirepass hunter2\nrequirepass-file f": "both set",
		"masterauth-file /dev/null":               "must hold one line of text",
		"aclfile f\nuser a on >hunter2":           "not from both",
		"client-output-buffer-limit normal 1mb":   "Wrong number of arguments",
		"join a:b":                                `"a:b" must be host or host:port`,
		"port 60000\ncluster-enabled yes":         "leaves no room for the peer port",
		"p\x00o\x00r\x00t\x00":                    "save it as UTF-8",
	} {
		_, err := loadText(t, "# first\n"+line)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]int64{"7": 7, "1k": 1000, "1KB": 1024, "2m": 2e6, "2mb": 2 << 20, "3G": 3e9, "3Gb": 3 << 30} {
		c, err := Load("", map[string]string{"maxmemory": text})
		require.NoError(t, err)
		assert.Equal(t, want, c.MaxMemory, text)
	}
}

func TestLaterSettingsWin(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "1.inc", "port 1\ntimeout 1\nmaxclients 1")
	write(t, "2.inc", "port 2\ntimeout 2")
	c, err := Load(write(t, "redis.conf", "maxclients 9\ninclude *.inc"), map[string]string{"port": "3"})
	require.NoError(t, err)
	assert.Equal(t, 1, c.MaxClients)
	assert.Equal(t, 2*time.Second, c.Timeout)
	assert.Equal(t, 3, c.Port)

	write(t, "2.inc", "include redis.conf")
	_, err = Load("redis.conf", nil)
	assert.EqualError(t, err, "redis.conf:2: 2.inc:1: redis.conf includes itself")
}

func TestParseArgs(t *testing.T) {
	file, directives, err := ParseArgs([]string{"a.conf", "--Port=1", "--bind", "*", "-::*", "--save", "", "--logfile", `""`, "--timeout 5"})
	require.NoError(t, err)
	assert.Equal(t, "a.conf", file)
	assert.Equal(t, map[string]string{"port": "1", "bind": "* -::*", "save": "", "logfile": "", "timeout": "5"}, directives)

	for args, want := range map[string]string{
		"--dir x a.conf": "dir takes one value, not 2",
		"--appendonly":   "appendonly needs a value",
		"a.conf b.conf":  `unexpected argument "b.conf"`,
		"-p 7000":        `unexpected argument "-p"`,
	} {
		_, _, err := ParseArgs(strings.Fields(args))
		assert.ErrorContains(t, err, want)
	}
}

func TestSetChangesAllOrNothing(t *testing.T) {
	live := NewLive(defaults())
	var seen []time.Duration
	live.OnChange(func(c *Config) { seen = append(seen, c.ClusterNodeTimeout) })

	timeout := Setting{"Cluster-Node-Timeout", "300"}
	require.ErrorContains(t, live.Set(timeout, Setting{"port", "1"}), "can't set immutable config")
	require.ErrorContains(t, live.Set(timeout, Setting{"maxclients", "0"}), "argument must be between")
	require.ErrorContains(t, live.Set(timeout, timeout), "duplicate parameter")
	require.ErrorContains(t, live.Set(timeout, Setting{"nothing", "1"}), "Unknown option")
	assert.Equal(t, defaults(), live.Current())

	require.NoError(t, live.Set(timeout, Setting{"maxmemory", "1kb"}))
	assert.Equal(t, []time.Duration{500 * time.Millisecond, 300 * time.Millisecond}, seen)
	assert.Equal(t, []Setting{{"cluster-node-timeout", "300"}, {"maxmemory", "1024"}}, live.Get("MAXMEMORY", "*node-time*", "maxmemory"))
}

func TestWhatGetShowsLoadsAgain(t *testing.T) {
	want, err := Load("testdata/redis.conf", map[string]string{"join": "a, b:1"})
	require.NoError(t, err)
	directives := map[string]string{}
	for _, setting := range NewLive(want).Get("*") {
		directives[setting.Name] = setting.Value
	}
	got, err := Load("", directives)
	require.NoError(t, err)
	got.File, got.Ignored = want.File, want.Ignored
	assert.Equal(t, want, got)
}

func TestTheManualListsEveryDirective(t *testing.T) {
	const path, header = "../../../docs/configuration.md", "| Directive | Default | Live | Meaning |\n|---|---|---|---|\n"
	var want strings.Builder
	for _, d := range directives {
		fmt.Fprintf(&want, "| `%s` | %s | %s | %s |\n", d.Name, d.Default, map[bool]string{true: "yes"}[d.Live], d.Help)
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	before, rest, _ := strings.Cut(string(page), header)
	got, after, _ := strings.Cut(rest, "\n\n")
	if *rewrite {
		write(t, path, before+header+want.String()+"\n"+after)
		return
	}
	assert.Equal(t, want.String(), got+"\n", "run go test ./node/internal/config -rewrite")
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{"port 1\r\nbind a b", `zone "\x41'`, "maxmemory 9223372036854775807gb", "join [::1]:1,,", `"" ""`, "\u00a0\v"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") {
			t.Skip("it would read this machine's files")
		}
		l := loader{config: defaults()}
		if err := l.read("f", []byte(text)); err != nil {
			assert.Regexp(t, `^f(:\d+:| is not UTF-8)`, err.Error())
		}
	})
}

func TestSaveWithoutAppendOnlyIsFlagged(t *testing.T) {
	for text, want := range map[string]bool{"save 900 1": true, "save 900 1\nsave \"\"": false, "save 900 1\nappendonly yes": false} {
		c, err := loadText(t, text)
		require.NoError(t, err)
		assert.Equal(t, want, c.Unsaved, text)
	}
	assert.ErrorContains(t, NewLive(defaults()).Set(Setting{"save", "900 1"}), "Shoal writes no RDB files")
}

func TestEncodingsReadBackUnderBothNames(t *testing.T) {
	live := NewLive(defaults())
	before := live.Current()
	require.NoError(t, live.Set(Setting{"list-max-ziplist-size", "-5"}))
	assert.Equal(t, []Setting{{"list-max-listpack-size", "-5"}, {"list-max-ziplist-size", "-5"}}, live.Get("list-max-*"))
	assert.Equal(t, defaults(), before)
}

func TestRewrite(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "secret", "from a file\r\n")
	write(t, "more.conf", "timeout 1")
	file := write(t, "redis.conf", "# Mine\nTIMEOUT 2\nmaxmemory 1gb\nrequirepass-file secret\nuser old on\ninclude more.conf\n")
	c, err := Load(file, map[string]string{"port": "7000", "masterauth": "from the environment"})
	require.NoError(t, err)
	assert.Equal(t, "from a file", c.RequirePass)

	live := NewLive(c)
	require.NoError(t, live.Set(Setting{"timeout", "3"}))
	for range 2 {
		require.NoError(t, live.Rewrite([]string{`new on ~"a"`}))
	}
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, "# Mine\nmaxmemory 1gb\nrequirepass-file secret\ninclude more.conf\n\n"+
		rewriteMark+"\nport 7000\ntimeout 3\n"+`user new on "~\x22a\x22"`+"\n", string(content))

	const awkward = "a 'b' \"c\"\nport 1 \\ \xff #"
	require.NoError(t, live.Set(Setting{"requirepass", awkward}))
	require.NoError(t, live.Rewrite(nil))
	c, err = Load(file, nil)
	require.NoError(t, err)
	assert.Equal(t, awkward, c.RequirePass)
	assert.Equal(t, 7000, c.Port)
}

func TestShrunkenMaxClientsIsNotKept(t *testing.T) {
	c, err := loadText(t, "maxclients 5000\n")
	require.NoError(t, err)
	live := NewLive(c)
	live.FitClients(900)
	assert.Equal(t, []Setting{{"maxclients", "900"}}, live.Get("maxclients"))
	require.ErrorContains(t, live.Set(Setting{"maxclients", "901"}), "try with 900")
	require.NoError(t, live.Set(Setting{"timeout", "1"}))
	require.NoError(t, live.Rewrite(nil))
	saved, err := Load(c.File, nil)
	require.NoError(t, err)
	assert.Equal(t, 5000, saved.MaxClients)

	live.FitClients(9000)
	assert.Equal(t, 5000, live.Current().MaxClients)
	require.NoError(t, live.Set(Setting{"maxclients", "7"}))
	live.FitClients(9000)
	assert.Equal(t, 7, live.Current().MaxClients)
}

func TestMaxMemoryClientsReadsBackAsInRedis(t *testing.T) {
	live := NewLive(defaults())
	assert.Equal(t, []Setting{{"maxmemory-clients", "auto"}}, live.Get("maxmemory-clients"))
	for text, want := range map[string]string{"10%": "10%", "100%": "100%", "0%": "0", "": "0", "5MB": "5242880", "AUTO": "auto"} {
		require.NoError(t, live.Set(Setting{"maxmemory-clients", text}))
		assert.Equal(t, want, live.Get("maxmemory-clients")[0].Value)
	}
	assert.ErrorContains(t, live.Set(Setting{"maxmemory-clients", "101%"}), "percentage argument must be less or equal to 100")
	for _, text := range []string{"-1", "-5%", "1.5%", "%", "abc", "10 %", "010%", "+5%"} {
		assert.ErrorContains(t, live.Set(Setting{"maxmemory-clients", text}), "argument must be a memory or percent value", text)
	}
}
