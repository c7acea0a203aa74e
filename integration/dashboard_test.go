package integration

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var screenshots = flag.String("screenshots", "", "write pictures of the dashboard to this `folder`")

func screenshot(t *testing.T, b *harness.Browser, name string) {
	if *screenshots != "" {
		require.NoError(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), b.Screenshot(), 0o600))
	}
}

// TestDashboardInABrowser goes through one cluster's troubles in order, since a browser is slow to start.
func TestDashboardInABrowser(t *testing.T) {
	long(t)
	t.Parallel()
	c := harness.NewCluster(t, 3, 0, harness.Proxied())
	serving, other, victim := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	url := withHTTP(t, serving)
	c.Start()
	c.Form()
	mustDo := func(conn *harness.Conn, args ...string) {
		_, err := conn.Do(args...)
		require.NoError(t, err)
	}
	const markup = "<img src=x onerror=alert(1)>:"
	plain := serving.DialProxy()
	for i := range 30 {
		mustDo(plain, "SET", markup+strconv.Itoa(i), "v")
	}
	harness.Wait(t, "a forecast", func() error { // a new master counts reads only from its first round of upkeep
		mustDo(plain, "GET", markup+"0")
		out := mustRunShoal(t, serving, "sizing")
		return harness.Unless(!strings.Contains(out, "No key has been read"), "%s", out)
	})
	mustDo(plain, "SELECT", "3")
	mustDo(plain, "SET", "queue", "v")
	harness.Wait(t, "a point of the charts", func() error {
		_, body := httpGet(t, url+"/api/charts")
		return harness.Unless(strings.Contains(body, `"keys":31`), "%s", body)
	})
	assert.NotContains(t, other.Log(), "refused a caller", "it was asked for its charts")

	b := harness.StartBrowser(t)
	b.Resize(1240, 1500)
	b.Open(url)
	b.WaitText("#summary", "3 shards · 3 nodes · 1 host · 31 keys")
	b.WaitText("#chart-keys strong", "31")
	b.WaitText("#prefixes", markup)
	b.WaitText("#sizing", "4×")
	assert.Regexp(t, `(?m)^0\s+all shards\s+30\n3\s+\w{6}\s+\d+\s+1$`, b.Text("#databases"))
	assert.Equal(t, "1", b.Eval(`document.images.length`), "only the logo is an image")

	// A move changes no shard's colour, and the page's updates leave a selection alone.
	const colours = `[...document.querySelectorAll("#nodes .shard")].map(e => e.innerText + e.style.backgroundColor).sort()`
	before := b.Eval(colours)
	b.Eval(`getSelection().selectAllChildren(document.querySelector("#events tr:last-child .text"))`)
	mustShoalCluster(t, serving, "move", "0", "--to", other.Addr())
	b.WaitText("#events", "got 1 slot from "+serving.Addr())
	b.WaitText("#nodes", "5,463 slots")
	assert.Equal(t, before, b.Eval(colours))
	assert.Equal(t, "has started", b.Eval("getSelection()"))

	// An outage that loses a shard's keys stays on the page, through a reload too.
	victim.Kill()
	b.WaitText("#state", "5,461 slots not served")
	b.WaitText("#events", "slots-unserved")
	assert.Contains(t, b.Text("#slots"), "unserved")
	screenshot(t, b, "outage")
	victim.Start()
	b.WaitText("#events", "slots-served")
	b.Open(url)
	b.WaitText("#state", "Serving, after a loss of data")
	assert.Regexp(t, `Data was lost at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d: `+victim.Addr(), b.Text("#warnings"))
	assert.Equal(t, before, b.Eval(colours))
	past := b.WaitText("#events", "slots-served")

	// The page says when its own node hangs or dies, and goes on when that is back.
	serving.Pause()
	b.WaitText("#stale", "These figures are stale: they are from "+time.Now().Format("2006-"))
	serving.Kill()
	assert.Contains(t, b.WaitText("#stale", "does not answer"), serving.Addr())
	assert.Equal(t, "Stale", b.Text("#state"))
	assert.NotContains(t, b.Text("#nodes"), "online")
	screenshot(t, b, "stale")
	restartedAt := time.Now()
	serving.Start()
	_, points := httpGet(t, url+"/api/charts")
	var history struct {
		Points []struct {
			Time int64 `json:"time_ms"`
		}
	}
	require.NoError(t, json.Unmarshal([]byte(points), &history))
	require.NotEmpty(t, history.Points)
	assert.Less(t, history.Points[0].Time, restartedAt.UnixMilli(), "the charts outlast a restart")
	b.WaitText("#state", "Serving")
	assert.Empty(t, b.Text("#stale"))
	b.WaitText("#events", "node-down\t"+serving.Addr())
	assert.Contains(t, b.Text("#events"), past, "the events have kept their times")

	b.Resize(360, 3600)
	harness.Wait(t, "the page to fit a phone", func() error {
		tooWide := b.Eval(`[...document.querySelectorAll("html, .card, .scrolls")].filter(e => e.scrollWidth > e.clientWidth).map(e => e.innerText)`)
		return harness.Unless(tooWide == "", "%s", tooWide)
	})
	screenshot(t, b, "phone")

	// A login that may run only INFO sees all but the sample of keys.
	admin := serving.Dial()
	mustDo(admin, "ACL", "SETUSER", "viewer", "on", ">sesame", "-@all", "+info")
	mustDo(admin, "ACL", "SETUSER", "default", "resetpass", ">secret")
	b.Open(strings.Replace(url, "//", "//viewer:sesame@", 1))
	b.WaitText("#prefixes", "This login may not")
	b.WaitText("#state", "Serving")
	b.WaitText("#events", "data-lost")
	mustDo(admin, "ACL", "DELUSER", "viewer")
	b.WaitText("#state", "Stale")
	assert.Empty(t, b.Errors)
}
