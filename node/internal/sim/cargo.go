package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// The cargo is a slot of many pieces, with a value of each type, that moves with key 0. It changes in
// numbered steps. A step is one script, which runs only after the step before it. So whatever became of
// the commands that were sent, the last step says what the slot must hold. It is there twice, under the same
// names: in database 0, and in the database of that slot, which a client reaches through proxy ports.

const (
	// pieceStage is reached while some piece of a copy, move or snapshot is on its way.
	pieceStage = "piece"
	// logPieces is after how many pieces' worth of log a node takes a snapshot.
	logPieces = 64

	// cargoElements makes each collection too large to be packed, so that it goes in patches.
	cargoElements = 200
	cargoPause    = 15 * time.Millisecond

	// cargoDatabase has one of the slots that move with key 0.
	cargoDatabase = 653
)

var cargoSlot, cargoDatabases = store.DatabaseSlot(cargoDatabase), []int{0, cargoDatabase}

// takeStep has the step's number as its first argument, and then its commands. It returns the last step that was taken.
const takeStep = `
local last = tonumber(redis.call('GET', KEYS[1]) or 0)
if last + 1 ~= tonumber(ARGV[1]) then return last end
for i = 2, #ARGV do
	local words = {}
	for word in string.gmatch(ARGV[i], '%S+') do words[#words + 1] = word end
	redis.call(unpack(words))
end
return last + 1`

func cargoKey(name string) string { return "{" + keyNames()[cargoSlot] + "}" + name }

// In these commands % is the slot's tag, # a random number, and @ a number that rises.
var (
	cargoGrowth = []string{
		"HSET %hash field# # a# # b# # c# #", "SADD %set member#", "ZADD %zset # member#", "RPUSH %list element# element# element# element#",
		"XADD %stream 1-@ field #", "APPEND %string some-text-#", "SET %small# #", "XADD %once IDMP producer # * field #",
	}
	// After this id "*" does not depend on the clock, and no receipt expires.
	cargoStart   = []string{"XADD %once 9000000000000-0 field #", "XCFGSET %once IDMP-MAXSIZE 250"}
	cargoChanges = slices.Concat(cargoGrowth, []string{
		"HDEL %hash field#", "SREM %set member#", "ZREM %zset member#", "LPOP %list", "XDEL %stream 1-#", "SETRANGE %string # x",
		"DEL %small#", "LPUSH %list element#", "RPOP %list", "PEXPIREAT %hash 9999999999#", "ZUNIONSTORE %zset 1 %zset",
		// A list in Redis's format, which replicas get in another. It has no checksum, and no byte that the script takes for a space.
		"RESTORE %small# 0 \x01\x01\x04#\x08\x00" + strings.Repeat("\x00", 8) + " REPLACE",
		// Many are repeats, which must add nothing under any later master.
		"XADD %once IDMP producer # * field #", "XADD %once IDMP producer # * field #",
	})
)

// cargoCommands returns what a step does. The first fills the slot.
func cargoCommands(step int) (commands []string) {
	random := rand.New(rand.NewPCG(uint64(step), 0))
	shapes := slices.Concat(cargoStart, slices.Repeat(cargoGrowth, cargoElements))
	if step > 1 {
		shapes = []string{cargoChanges[random.IntN(len(cargoChanges))]}
	}
	for i, shape := range shapes {
		number := strconv.Itoa(1000 + random.IntN(2*cargoElements))
		rising := strconv.Itoa(step*len(cargoGrowth)*cargoElements + i)
		commands = append(commands, strings.NewReplacer("%", cargoKey(""), "#", number, "@", rising).Replace(shape))
	}
	return append(commands, fmt.Sprint("SET ", cargoKey("step"), " ", step))
}

func cargoScript(step int) []string {
	return append([]string{"EVAL", takeStep, "1", cargoKey("step"), strconv.Itoa(step)}, cargoCommands(step)...)
}

// takeCargoStep sends a step to the cargo's master, or for a numbered database to any proxy port.
func (w *world) takeCargoStep(database, step int) (last int, err error) {
	master, all := w.masterOfSlot(cargoSlot), w.machines()
	if master == nil {
		return 0, errors.New("the cargo has no master")
	}
	addr := master.addr()
	if database != 0 {
		addr = all[w.random.IntN(len(all))].proxyAddr()
	}
	c, err := w.dial(addr)
	if err != nil {
		return 0, err
	}
	defer c.Close()
	if _, err := c.do(timeout, "SELECT", strconv.Itoa(database)); err != nil {
		return 0, err
	}
	reply, err := c.do(plainWaitLimit, cargoScript(step)...)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(reply)
}

// changeCargo is a client that takes step after step.
func (l *workload) changeCargo(database int) {
	for last := l.acknowledgedStep(database, 0); l.pause(cargoPause); {
		taken, err := l.takeCargoStep(database, last+1)
		if codeOf(err) == "ERR" {
			l.fail(fmt.Errorf("step %d of the cargo in database %d: %w", last+1, database, err))
		} else if err == nil {
			last = taken
			l.acknowledgedStep(database, last)
		}
	}
}

// acknowledgedStep notes a step, and returns the highest so far.
func (w *world) acknowledgedStep(database, step int) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cargoSteps[database] = max(w.cargoSteps[database], step)
	return w.cargoSteps[database]
}

// checkCargo compares the digest of the cargo with that of a store which has taken the same steps in peace.
func (w *world) checkCargo(mayBeMissing bool) {
	if w.layout.Piece == 0 {
		return
	}
	lastSteps := map[int]int{}
	for _, database := range cargoDatabases {
		w.awaitAll(func() (err error) {
			lastSteps[database], err = w.takeCargoStep(database, 1)
			return err
		})
	}
	master := w.masterOfSlot(cargoSlot)
	if master == nil || w.failure() != nil {
		return
	}
	for database, last := range lastSteps {
		if acknowledged := w.acknowledgedStep(database, 0); last < acknowledged && !mayBeMissing {
			w.fail(fmt.Errorf("%w: the cargo in database %d is at step %d, after step %d was acknowledged", ErrNotLinearizable, database, last, acknowledged))
		}
		w.mu.Lock()
		w.cargoSteps[database] = last
		w.mu.Unlock()
	}
	image, _ := master.running().probe.Store.DumpSlot(cargoSlot, nil)
	found := store.New(store.Options{})
	defer found.Close()
	if w.fail(found.LoadSlot(cargoSlot, image, 0)); found.Digest(0) != digestAfter(lastSteps) {
		w.fail(fmt.Errorf("%w: the cargo is not as its last steps left it, which by database are %v", ErrNotLinearizable, lastSteps))
	}
}

func digestAfter(lastSteps map[int]int) string {
	s := store.New(store.Options{})
	defer s.Close()
	session, table := s.NewSession(), map[string]*store.Command{}
	for _, cmd := range store.Commands() {
		table[strings.ToUpper(cmd.Name)] = cmd
	}
	for database, last := range lastSteps {
		session.Select(database)
		for step := 1; step <= last; step++ {
			for _, command := range cargoCommands(step) {
				args, _ := protocol.SplitLine(nil, []byte(command))
				session.Exec(table[string(args[0])], args, cargoSlot, store.Env{Now: time.Now().UnixMilli()}, new(protocol.Writer))
			}
		}
	}
	return s.Digest(0)
}

// pieceSent runs on the goroutine that sends a slot. It gives writers time to come between
// the pieces, and now and then lets the faults strike while the last one is on its way.
func (w *world) pieceSent() {
	const oneIn = 13
	if w.pieces.Add(1)%oneIn == 0 {
		time.Sleep(time.Duration(w.random.Int64N(2*int64(w.layout.Latency))) * time.Microsecond)
		w.moveReached(pieceStage)
	}
	time.Sleep(2 * time.Millisecond)
}
