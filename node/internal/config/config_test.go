package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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
		want.kept = c.kept
		want.Ignored = []string{"daemonize", "tcp-backlog", "hash-max-listpack-entries", "cluster-config-file"}
		assert.Equal(t, want, c, name)
	}
}

func TestWhatTheFirstReleaseIgnoredStillLoads(t *testing.T) {
	for _, line := range []string{
		"lua-time-limit -1", "busy-reply-threshold 9999999999", "maxmemory-clients 1.5gb", "maxmemory-clients", "hide-user-data-from-log on",
	} {
		c, err := loadText(t, line)
		require.NoError(t, err, line)
		require.Len(t, c.PassedOver, 1, line)
		assert.ErrorContains(t, c.PassedOver[0], strings.Fields(line)[0])
		assert.Equal(t, NewLive(defaults()).Comparable(), NewLive(c).Comparable(), line)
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
		"requirepass=hunter2":                     `unknown directive "requirepass=..."`,
		"requirepass\u00a0hunter2":                `unknown directive "requirepass\u00a0..."`,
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
	assert.EqualError(t, err, "2.inc:1: redis.conf includes itself")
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

func FuzzFile(f *testing.F) {
	for _, seed := range []string{"port 1\r\nbind a b", `zone "\x41'`, "maxmemory 9223372036854775807gb", "join [::1]:1,,", `"" ""`, "\u00a0\v"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "include") {
			t.Skip("it would read this machine's files")
		}
		l := loader{config: defaults()}
		l.read("f", splitLines(text))
		if err := l.faults.Err(); err != nil {
			assert.Regexp(t, `^f:\d+:`, err.Error())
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

func TestEveryBadLineIsReportedAtOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "more.conf", "\ntimeout soon\nzone a")
	c, err := Load(write(t, "redis.conf", "prot 1\ninclude more.conf\nmaxclients 7\ninclude none.conf\nimport-mode yes"), map[string]string{"port": "x"})
	assert.EqualError(t, err, `redis.conf:1: unknown directive "prot"; did you mean "port"?
more.conf:2: timeout "soon": argument couldn't be parsed into an integer
redis.conf:4: open none.conf: no such file or directory
redis.conf:5: import-mode is not supported: keys always expire and are evicted
port "x": argument couldn't be parsed into an integer`)
	assert.Equal(t, 7, c.MaxClients)

	_, err = loadText(t, strings.Repeat("no settings at all\n", 100_000))
	assert.Len(t, strings.Split(err.Error(), "\n"), maxFaults+1)
}

func TestValkeysNamesAreTheSameDirectives(t *testing.T) {
	c, err := loadText(t, "primaryauth old\navailability-zone a\ncommandlog-slow-execution-max-len 5")
	require.NoError(t, err)
	assert.Equal(t, []string{"old", "a"}, []string{c.MasterAuth, c.Zone})
	live := NewLive(c)
	assert.Equal(t, []Setting{{"slowlog-max-len", "5"}, {"commandlog-slow-execution-max-len", "5"}}, live.Get("*slow*max-len"))
	assert.True(t, IsSecret("PrimaryAuth"))

	require.NoError(t, live.Set(Setting{"masterauth", "new"}))
	require.NoError(t, live.Rewrite(nil))
	content, err := os.ReadFile(c.File)
	require.NoError(t, err)
	assert.NotContains(t, string(content), "old")
}

func TestSetTakesWhatAFileTakes(t *testing.T) {
	c, err := loadText(t, "hz 10\ndaemonize")
	require.NoError(t, err)
	live := NewLive(c)
	assert.Empty(t, live.Get("oom-score-adj-values"), "Shoal has no default for it")
	require.NoError(t, live.Set(Setting{"HZ", "20"}, Setting{"oom-score-adj-values", "0 1 2"}))
	require.NoError(t, live.Set(Setting{"min-replicas-to-write", "0"}, Setting{"appendonly", "no"}))
	assert.ErrorContains(t, live.Set(Setting{"min-replicas-to-write", "1"}), "use WAIT")
	assert.ErrorContains(t, live.Set(Setting{"appendonly", "yes"}), "immutable")
	assert.ErrorContains(t, live.Set(Setting{"hz", strings.Repeat("1", maxKept+1)}), "at most 4096 bytes")
	assert.Equal(t, []string{"hz", "daemonize", "oom-score-adj-values"}, live.Current().Ignored)

	require.NoError(t, live.Rewrite(nil))
	saved, err := Load(c.File, nil)
	require.NoError(t, err)
	assert.Equal(t, []Setting{{"hz", "20"}, {"oom-score-adj-values", "0 1 2"}}, NewLive(saved).Get("hz", "oom-score-adj-values"))
}

func TestASecretFromOutsideOverridesTheFilesAndLeavesItThere(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "inner", "the file's\n\n")
	write(t, "outer", "\ufeffthe flag's\r\n")
	for _, name := range []string{"requirepass", "masterauth"} {
		for _, line := range []string{name + ` "the file's"`, name + "-file inner"} {
			for _, flags := range []map[string]string{{name: "the flag's"}, {name + "-file": "outer"}} {
				secretOfFile := func() string {
					c, err := Load("redis.conf", nil)
					require.NoError(t, err)
					return c.PeerSecret()
				}
				c, err := Load(write(t, "redis.conf", line), flags)
				require.NoError(t, err)
				assert.Equal(t, "the flag's", c.PeerSecret())
				live := NewLive(c)
				require.NoError(t, live.Rewrite(nil))
				assert.Contains(t, []string{"the file's", "the flag's"}, secretOfFile())

				require.NoError(t, live.Set(Setting{name, "set"}))
				require.NoError(t, live.Rewrite(nil))
				assert.Equal(t, "set", secretOfFile())
			}
		}
	}
}

func TestTheAnnouncedPortIsThatOfTheClientPort(t *testing.T) {
	for text, want := range map[string]int{
		"":                3,
		"tls-cluster yes": 4,
		"port 0":          4,
		"tls-cluster yes\ncluster-announce-tls-port 0": 3,
		"cluster-announce-port 0":                      1,
	} {
		c, err := loadText(t, "port 1\ntls-port 2\ncluster-announce-port 3\ncluster-announce-tls-port 4\n"+text)
		require.NoError(t, err)
		assert.Equal(t, want, c.AnnouncedPort(), text)
	}
}

func TestBlanksAroundASecretCountAndAreFlagged(t *testing.T) {
	t.Chdir(t.TempDir())
	c, err := Load("", map[string]string{
		"requirepass-file": write(t, "padded", "a b \n"), "masterauth-file": write(t, "plain", "\n \na b\n\t\n"),
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"a b ", "a b"}, []string{c.RequirePass, c.MasterAuth})
	assert.Equal(t, []string{"padded"}, c.PaddedSecrets())
}

func TestEventLettersReadBackAsInRedis(t *testing.T) {
	for given, want := range map[string]string{
		"aSTIV": "aSTIV", "KEA": "AKE", "AaSTIVKEm": "AKEmSTIV", "g$lshzxetda": "A", "g$lshzxetd": "g$lshzxetd", "VITSaEKmconh": "hanocKEmSTIV",
	} {
		_, directives, err := ParseArgs([]string{"--notify-keyspace-events", given})
		require.NoError(t, err)
		cfg, err := Load("", directives)
		require.NoError(t, err)
		assert.Equal(t, want, cfg.NotifyKeyspaceEvents)
	}
}
