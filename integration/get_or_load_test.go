package integration

// This test runs the get_or_load helpers of client/, through the programs of scripts/helpers. Each first checks what
// concerns one process. Then it plays numbered rounds: it asks the test for a key, has 50 callers want it, and prints
// "called N", and later "got N" with the count of each value. Its loader asks the test too, which so plays the database.
// A program's variant, from 0 to 3, picks RESP2 or RESP3, and options such as decode_responses and keyPrefix.

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var helpers = flag.String("helpers", "", "the folder in which scripts/helpers/check has built its programs")

const helperTag = "{helpers}"

func needHelpers(t *testing.T) {
	t.Helper()
	if *helpers == "" {
		t.Skip("needs -helpers, which .ci/run gives in a step of its own; see docs/testing.md")
	}
}

// helperHerd is four processes of one library, on one kind of port, and their database.
type helperHerd struct {
	t         *testing.T
	name      string
	processes []*harness.Process

	mu    sync.Mutex
	round int
	loads []helperLoad // of this round
	done  bool         // loads no longer wait
}

type helperLoad struct {
	pid     int
	succeed chan bool
}

func startHelperHerd(t *testing.T, program, mode string, addrs []string) *helperHerd {
	h := &helperHerd{t: t, name: filepath.Base(program) + " " + mode, round: -1}
	routes := http.NewServeMux()
	routes.HandleFunc("/{pid}/key/{round}", h.serveKey)
	routes.HandleFunc("/{pid}/load", h.serveLoad)
	database := httptest.NewServer(routes)
	t.Cleanup(database.Close)
	for variant, addr := range addrs {
		argv := slices.Concat([]string{"env", "-C", *helpers}, strings.Fields(program), []string{mode, addr, strconv.Itoa(variant), database.URL})
		h.processes = append(h.processes, harness.Spawn(t, argv...))
	}
	return h
}

func (h *helperHerd) serveKey(w http.ResponseWriter, r *http.Request) {
	for ; r.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
		h.mu.Lock()
		round := h.round
		h.mu.Unlock()
		if strconv.Itoa(round) == r.PathValue("round") {
			fmt.Fprintf(w, "herd:%s%s:%d", helperTag, h.name, round)
			return
		}
	}
}

// serveLoad answers the nth load of a round with "vN".
func (h *helperHerd) serveLoad(w http.ResponseWriter, r *http.Request) {
	pid, _ := strconv.Atoi(r.PathValue("pid")) // the programs send a number
	load := helperLoad{pid, make(chan bool, 2)}
	h.mu.Lock()
	h.loads = append(h.loads, load)
	number := len(h.loads)
	if h.done {
		load.succeed <- true
	}
	h.mu.Unlock()
	select {
	case succeeds := <-load.succeed:
		if !succeeds {
			w.WriteHeader(http.StatusInternalServerError)
		}
		fmt.Fprintf(w, "v%d", number)
	case <-r.Context().Done():
	}
}

func (h *helperHerd) nextRound() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.round, h.loads, h.done = h.round+1, nil, false
}

func (h *helperHerd) loadsSoFar() []helperLoad {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.loads
}

func (h *helperHerd) waitLoads(count int) {
	h.t.Helper()
	harness.Wait(h.t, h.name+" to load", func() error {
		return harness.Unless(len(h.loadsSoFar()) >= count, "it has made %d of %d loads", len(h.loadsSoFar()), count)
	})
}

// waitSaid returns what each process has printed after a word and the round's number.
func (h *helperHerd) waitSaid(word string) (said []string) {
	h.t.Helper()
	line := regexp.MustCompile(fmt.Sprintf(`(?m)^%s %d ?(.*)\n`, word, h.round))
	for _, p := range h.processes {
		harness.Wait(h.t, h.name+" to say "+word, func() error {
			require.False(h.t, p.Exited(), "%s has exited", h.name)
			return harness.Unless(line.MatchString(p.Output()), "process %d has not", p.PID())
		})
		said = append(said, line.FindStringSubmatch(p.Output())[1])
	}
	return said
}

func (h *helperHerd) finishLoads() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, load := range h.loads {
		load.succeed <- true
	}
	h.done = true
}

func (h *helperHerd) killHolder() {
	i := slices.IndexFunc(h.processes, func(p *harness.Process) bool { return p.PID() == h.loadsSoFar()[0].pid })
	h.processes[i].Kill()
	h.processes = slices.Delete(h.processes, i, i+1)
}

func TestHelpersForNodeGiveUpOnASilentClient(t *testing.T) {
	needHelpers(t)
	assert.Zero(t, harness.Spawn(t, "node", filepath.Join(*helpers, "built", "silence.js")).Wait())
}

func TestHelpersMakeOneLoad(t *testing.T) {
	needHelpers(t)
	// With the default timeout, the start of 24 processes could cause an election.
	c := harness.StartCluster(t, 3, 1, harness.Proxied(), harness.With("cluster-node-timeout", "1500"))
	master, replica := c.MasterOf(helperTag), c.ReplicaOf(helperTag)
	var addrs, proxyAddrs []string
	for _, n := range c.Others(master, replica) {
		addrs, proxyAddrs = append(addrs, n.Addr()), append(proxyAddrs, n.ProxyAddr())
	}
	var herds []*helperHerd
	for _, program := range []string{"../python/bin/python herd.py", "node built/herd.js ioredis", "node built/herd.js node-redis"} {
		herds = append(herds, startHelperHerd(t, program, "cluster", addrs), startHelperHerd(t, program, "plain", proxyAddrs))
	}
	each := func(do func(*helperHerd)) {
		for _, h := range herds {
			do(h)
		}
	}
	// play lets something happen while the callers wait for the first load. They all get the value
	// of the last, but for those in the first holder's process, who may get ofHolder.
	play := func(name string, happen func(), loads int, ofHolder string) {
		began := time.Now()
		each((*helperHerd).nextRound)
		each(func(h *helperHerd) { h.waitSaid("called"); h.waitLoads(1) })
		happen()
		each(func(h *helperHerd) { h.waitLoads(loads); h.finishLoads() })
		each(func(h *helperHerd) {
			for i, got := range h.waitSaid("got") {
				want := fmt.Sprintf(`^50\*v%d$`, loads)
				if h.processes[i].PID() == h.loadsSoFar()[0].pid {
					want = fmt.Sprintf(`^(\d+\*v%[1]d )?\d+\*%[2]s( \d+\*v%[1]d)?$`, loads, ofHolder)
				}
				assert.Regexp(t, want, got, "%s, %s", name, h.name)
			}
			assert.Len(t, h.loadsSoFar(), loads, "%s, %s", name, h.name)
		})
		t.Logf("%s: %v", name, time.Since(began))
	}
	play("a load", func() {}, 1, "v1")
	play("a load that outlasts HOLD and socket_timeout", func() { time.Sleep(5 * time.Second) }, 1, "v1")
	play("a load that fails", func() { each(func(h *helperHerd) { h.loadsSoFar()[0].succeed <- false }) }, 2, "failed")
	assert.Zero(t, master.InfoInt("leases_lapsed"))
	play("a handover", func() { replica.Do("CLUSTER", "FAILOVER") }, 2, "v1")
	c.WaitHealthy()
	play("a killed master", replica.Kill, 2, "v1")
	play("a killed holder", func() { each((*helperHerd).killHolder) }, 2, "")
}
