package acl

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/store"
)

var commands = append(store.Commands(),
	&store.Command{Name: "publish", Flags: store.PubSub}, &store.Command{Name: "subscribe", Flags: store.PubSub},
	&store.Command{Name: "psubscribe", Flags: store.PubSub}, &store.Command{Name: "config"}, &store.Command{Name: "config|get"},
)

var channels = map[string]Channels{
	"publish":    {At: store.KeyRange{First: 1, Last: 1, Step: 1}},
	"subscribe":  {At: store.KeyRange{First: 1, Last: -1, Step: 1}},
	"psubscribe": {At: store.KeyRange{First: 1, Last: -1, Step: 1}, Patterns: true},
}

func newRegistry() *Registry {
	return NewRegistry(Vocabulary{Commands: commands, Absent: []string{"psync", "module", "module|load"}, AllChannels: func() bool { return false }})
}

func TestKeysAndChannels(t *testing.T) {
	r := newRegistry()
	require.NoError(t, r.Set("u", strings.Fields("+@all ~both %R~r[0-9] %W~w &news.*")))
	for line, denied := range map[string]string{
		"get r1": "", "get rx": "rx", "get w": "w",
		"rename both w": "", "rename r1 w": "r1", "rename w both": "w",
		"sunionstore w r1 both": "", "sunionstore r1 both": "r1", "sunionstore both w": "w",
		"strlen w": "", "strlen other": "other", "set w v": "", "set w v GET": "w",
		"sort both BY nosort": "", "sort both GET secret:*": "secret:*",
		"publish news.a x": "", "publish other news.a": "other", "subscribe news.a other": "other",
		"psubscribe news.*": "", "psubscribe news.a*": "news.a*", "psubscribe *": "*",
	} {
		args, got := bytes.Fields([]byte(line)), ""
		for _, cmd := range commands {
			if cmd.Name != string(args[0]) {
				continue
			}
			if denial := r.Find("u").User().Check(cmd, channels[cmd.Name], args, 0); denial != nil {
				got = denial.Object
			}
		}
		assert.Equal(t, denied, got, line)
	}
}

func TestNoErrorRepeatsAPassword(t *testing.T) {
	for _, rules := range []string{"<hunter2", "(>hunter2)", "(+get >hunter2 ~a)", "(>hunter2", "(+get >hunter2"} {
		err := newRegistry().Set("u", strings.Fields(rules))
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAUserIsBounded(t *testing.T) {
	r := newRegistry()
	assert.ErrorContains(t, r.Set("u", slices.Repeat([]string{"()"}, maxSelectors+1)), "may have 1000 selectors")
	var firstArgs []string
	for i := range maxRules {
		firstArgs = append(firstArgs, "+get|"+strconv.Itoa(i))
	}
	assert.ErrorContains(t, r.Set("u", []string{"(" + strings.Join(firstArgs, " ") + ")"}), "may have 10000")
}

func TestRulesForAbsentCommandsAreKeptAndNamed(t *testing.T) {
	r := newRegistry()
	require.NoError(t, r.Set("u", strings.Fields("+psync -module (+module|load +get)")))
	assert.Equal(t, []string{"module", "module|load", "psync"}, r.AbsentNames())
	assert.Contains(t, r.Find("u").User().Line(), "-@all +psync -module (")
	assert.ErrorContains(t, r.Set("u", []string{"+module|laod"}), "Unknown command")
}

// FuzzRules checks that whatever rules are accepted can be saved and loaded again.
func FuzzRules(f *testing.F) {
	for _, seed := range []string{"on,>a,>b,<a,nopass,>c", "%R~*,~a,%W~*", "+@all,-config,+config|get,-@string,+get", "&,~,%rw~\xff,reset,&*", "(+get)", "(+get|A,~a,db=1),(~b)", "(~a) +get)", "+psync|x,-module|load,resetdbs", "~a b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rules string) {
		r, again := newRegistry(), newRegistry()
		if r.Set("u", strings.Split(rules, ",")) != nil {
			assert.Nil(t, r.Find("u"))
			return
		}
		u := r.Find("u").User()
		require.NoError(t, again.Load([]config.Line{{Words: strings.Split("user "+u.Line(), " ")}}, ""))
		assert.Equal(t, u.Line(), again.Find("u").User().Line())
		assert.Equal(t, u.root.allowed, again.Find("u").User().root.allowed)
	})
}
