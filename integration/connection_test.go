package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// ask sends a command of plain words that must succeed.
func ask(t *testing.T, conn *harness.Conn, line string) harness.Reply {
	t.Helper()
	reply, err := conn.Do(strings.Fields(line)...)
	require.NoError(t, err, line)
	return reply
}

// typed shows a reply with its types. Without values it shows only its shape and its map keys.
func typed(r harness.Reply, values bool) string {
	text := string(r.Kind)
	if r.Null {
		return text + "null"
	}
	if values {
		text += r.Str
	}
	for i, elem := range r.Elems {
		text += "(" + typed(elem, values || r.Kind == '%' && i%2 == 0) + ")"
	}
	return text
}

// These run in order on one connection. After ~ only the shape must agree.
const connectionScript = `
PING; PING a; PING a b; ECHO a; ECHO; NOSUCH; NOSUCH a b; GET; SELECT 0; SELECT x; SELECT 99; ~TIME
~HELLO; HELLO 4; HELLO x; HELLO 3 FOO; HELLO 3 AUTH nobody x; AUTH x; AUTH default x; AUTH nobody x; AUTH a b c
CLIENT; CLIENT FOO; ~CLIENT ID; CLIENT GETNAME; CLIENT SETNAME me; CLIENT GETNAME; CLIENT SETNAME; CLIENT SETNAME é
CLIENT SETINFO LIB-NAME x; CLIENT SETINFO lib-ver é; CLIENT SETINFO FOO x; ~CLIENT INFO; ~CLIENT LIST; CLIENT LIST TYPE foo
CLIENT LIST ID x; CLIENT LIST ID 999; CLIENT LIST foo; CLIENT KILL 127.0.0.1:1; CLIENT KILL ID 0; CLIENT KILL ID 999; CLIENT KILL TYPE foo
CLIENT KILL USER nobody; CLIENT KILL MAXAGE 999; CLIENT KILL ID 1 SKIPME; CLIENT KILL SKIPME maybe; CLIENT UNBLOCK 999; CLIENT UNBLOCK x
CLIENT UNBLOCK 1 foo; CLIENT PAUSE x; CLIENT PAUSE -1; CLIENT PAUSE 0 foo; CLIENT PAUSE 0 WRITE; CLIENT UNPAUSE; CLIENT REPLY foo
CLIENT REPLY ON; CLIENT NO-EVICT on; CLIENT NO-TOUCH maybe
CLIENT TRACKING ON OPTIN OPTOUT; CLIENT TRACKING ON BCAST OPTIN; CLIENT TRACKING ON PREFIX a; CLIENT TRACKING ON REDIRECT 999
CLIENT TRACKING ON REDIRECT x; CLIENT TRACKING ON REDIRECT; CLIENT TRACKING ON BCAST PREFIX a PREFIX ab; CLIENT TRACKING foo
CLIENT CACHING YES; CLIENT GETREDIR; CLIENT TRACKINGINFO; CLIENT TRACKING ON; CLIENT GETREDIR; CLIENT TRACKING ON BCAST
CLIENT TRACKING ON OPTIN NOLOOP; CLIENT TRACKING ON OPTOUT; CLIENT CACHING NO; CLIENT CACHING foo; CLIENT CACHING YES; CLIENT TRACKINGINFO
PING; CLIENT TRACKINGINFO; CLIENT TRACKING OFF; CLIENT TRACKING ON BCAST PREFIX b PREFIX a; CLIENT TRACKING ON BCAST PREFIX ab
CLIENT TRACKINGINFO; CLIENT TRACKING OFF
CONFIG GET maxclients; CONFIG GET nosuch; CONFIG GET save; CONFIG GET appendonly; CONFIG GET; CONFIG SET timeout 7; CONFIG GET timeou?
CONFIG SET timeout x; CONFIG SET timeout -1; CONFIG SET timeout 1 timeout 2; CONFIG SET nosuch 1; CONFIG SET timeout 0 maxclients
CONFIG SET cluster-enabled no; CONFIG SET maxmemory 1x; CONFIG SET maxmemory-policy foo; CONFIG SET protected-mode 1; CONFIG RESETSTAT
~COMMAND COUNT; COMMAND INFO nosuch; COMMAND DOCS nosuch; ~COMMAND INFO get; COMMAND LIST FILTERBY PATTERN getra*; COMMAND LIST foo
COMMAND GETKEYS MSET a 1 b 2; COMMAND GETKEYS PING; COMMAND GETKEYS GET; COMMAND GETKEYS nosuch a; COMMAND GETKEYSANDFLAGS GET a
~INFO; INFO nosuch; ~INFO cluster; SHUTDOWN foo; SHUTDOWN ABORT
HOTKEYS RESET; HOTKEYS GET; HOTKEYS STOP; HOTKEYS START; HOTKEYS START METRICS 0; HOTKEYS START METRICS 2 CPU; HOTKEYS START METRICS 2 CPU CPU
HOTKEYS START METRICS 1 foo; HOTKEYS START METRICS 1 CPU COUNT 65; HOTKEYS START METRICS 1 CPU DURATION 0; HOTKEYS START METRICS 1 CPU SAMPLE 0
HOTKEYS START METRICS 1 CPU COUNT; HOTKEYS START METRICS 1 CPU SLOTS 2 1; HOTKEYS START METRICS 1 CPU SLOTS 2 1 1
HOTKEYS START METRICS 1 CPU SLOTS 1 16384; HOTKEYS START METRICS 2 CPU NET SAMPLE 2 SLOTS 3 9 1 2; HOTKEYS START METRICS 1 CPU; ~HOTKEYS GET
HOTKEYS RESET; HOTKEYS STOP; HOTKEYS START METRICS 1 NET; SET k v; ~HOTKEYS GET; HOTKEYS STOP
ACL WHOAMI; ACL LIST; ACL GETUSER default; ACL GETUSER nobody; ACL CAT; ACL CAT nosuch; ~ACL GENPASS; ACL GENPASS 0; ACL GENPASS x
ACL SETUSER a reset on >p ~k* %R~r* %W~w* &c* +get +set +del +copy +client|id +acl -@admin +@hash -hget; ACL GETUSER a
ACL SETUSER b foo; ACL SETUSER b +nosuch; ACL SETUSER b +@nosuch; ACL SETUSER b allkeys ~a; ACL SETUSER b allchannels &a; ACL SETUSER b #abc
ACL SETUSER b %X~a; ACL SETUSER b +client|nosuch; ACL SETUSER b +get +set -get +@all -config +config|get -config
ACL SETUSER c +client|id +get -client +@read +get %R~a %W~a nopass; ACL LIST; ACL USERS; ACL DELUSER default; ACL DELUSER b c nosuch
ACL DRYRUN a GET k1; ACL DRYRUN a GET z; ACL DRYRUN a INCR k1; ACL DRYRUN nosuch GET k; ACL DRYRUN a nosuch k; ACL DRYRUN a GET
ACL LOG RESET; ACL LOG x; AUTH a bad; AUTH a p; ACL WHOAMI; GET z; GET r1; GET w1; SET r1 v; SET w1 v; SET w1 v GET; DEL w1; INCR k1
COPY r{1} w{1}; COPY w{1} k{1}; CLIENT LIST; ACL LIST; AUTH default x; ~ACL LOG 3; ACL DELUSER a
SLOWLOG RESET; SLOWLOG GET -2; CONFIG SET slowlog-log-slower-than 0; ~SLOWLOG GET 1; CONFIG SET slowlog-log-slower-than -1; SLOWLOG RESET; SLOWLOG LEN
LATENCY LATEST; LATENCY HISTORY nosuch; LATENCY RESET; LATENCY HISTOGRAM nosuch; ~LATENCY DOCTOR; CONFIG REWRITE
CONFIG SET client-output-buffer-limit x; CONFIG GET client-output-buffer-limit; CONFIG SET hash-max-ziplist-entries 7; CONFIG GET hash-max-listpack-entries
CONFIG SET requirepass x; PING; RESET; GET k; NOSUCH; GET; HELLO; HELLO 3 AUTH default y; AUTH y; AUTH x; CONFIG GET requirepass
READONLY; READWRITE; ASKING; CLIENT GETNAME; RESET`

// besideRedis returns a Shoal node and a Redis node, each a cluster of one.
func besideRedis(t *testing.T) (shoal, redis *harness.Node) {
	redis, shoal = harness.StartNode(t, harness.Clustered(), harness.Redis()), harness.StartNode(t, harness.Clustered())
	for _, n := range []*harness.Node{redis, shoal} {
		n.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
		waitClusterInfo(t, n, "cluster_state", "ok")
	}
	return shoal, redis
}

func TestServerCommandsAnswerAsRedisDoes(t *testing.T) {
	t.Parallel()
	shoal, redis := besideRedis(t)
	for _, version := range []string{"2", "3"} {
		ours, theirs := shoal.Dial(), redis.Dial()
		for line := range strings.FieldsFuncSeq("~HELLO "+version+connectionScript, func(r rune) bool { return r == ';' || r == '\n' }) {
			line, shapeOnly := strings.CutPrefix(strings.TrimSpace(line), "~")
			answer := func(conn *harness.Conn) string {
				reply, err := conn.Do(strings.Fields(line)...)
				if strings.HasPrefix(line, "HELLO") && err == nil {
					reply.Elems[len(reply.Elems)-1].Elems = nil // Redis comes with a module
				}
				return fmt.Sprint(typed(reply, !shapeOnly), " ", err)
			}
			assert.Equal(t, answer(theirs), answer(ours), "RESP%s: %s", version, line)
		}
		for _, conn := range []*harness.Conn{ours, theirs} {
			ask(t, conn, "AUTH x")
			_, err := conn.Do("CONFIG", "SET", "requirepass", "")
			require.NoError(t, err)
		}
	}

	// Clients route by these columns of COMMAND.
	routing := func(row harness.Reply) []any {
		flags := slices.DeleteFunc(row.Elems[2].Strings(), func(flag string) bool {
			return flag != "write" && flag != "readonly" && flag != "movablekeys"
		})
		return []any{row.Elems[1].Int, flags, row.Elems[3].Int, row.Elems[4].Int, row.Elems[5].Int}
	}
	conn := redis.Dial()
	for _, row := range shoal.Do("COMMAND").Elems {
		name := row.Elems[0].Str
		if theirs := ask(t, conn, "COMMAND INFO "+name).Elems[0]; !theirs.Null {
			assert.Equal(t, routing(theirs), routing(row), name)
		}
	}
}
