package vm_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store/internal/script/internal/codec"
	"github.com/shoal-cache/shoal/store/internal/script/internal/stdlib"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

var (
	errTime   = errors.New("out of checks")
	errMemory = errors.New("out of memory")
)

// meter allows so many checks, and so many bytes.
type meter struct {
	checks int
	bytes  int64
}

func (m *meter) Check() error {
	m.checks--
	if m.checks < 0 {
		return errTime
	}
	return nil
}

func (m *meter) Allow(need, wish int64) (int64, error) {
	if need > m.bytes {
		return 0, errMemory
	}
	return min(wish, m.bytes), nil
}

var ample = meter{checks: 1 << 30, bytes: 64 << 20}

func newVM(extra map[string]vm.Func) *vm.VM {
	m := vm.New()
	stdlib.Open(m).Attach(new(stdlib.Generator))
	codec.Open(m)
	for name, fn := range extra {
		m.Define(m.Globals(), name, m.NewFunction(fn))
	}
	m.ReuseMemory()
	return m
}

// run returns a script's results, or its error, as text.
func run(m *vm.VM, limits meter, source string) (string, error) {
	var results []string
	failure := m.Run(&limits, m.NewFunction(func(c vm.Call) int {
		chunk, err := c.LoadString(source, "=test")
		if err != nil {
			return c.Fail("%v", err)
		}
		c.Push(chunk)
		c.Call(0, vm.All)
		for i := range c.Top() {
			results = append(results, strings.Clone(c.Arg(i+1).String()))
		}
		return 0
	}))
	switch {
	case failure == nil:
		return strings.Join(results, " "), nil
	case failure.Halt != nil:
		return "", failure.Halt
	}
	return "raised " + failure.Value.String(), nil
}

func check(t *testing.T, m *vm.VM, source, want string) {
	t.Helper()
	got, err := run(m, ample, source)
	require.NoError(t, err, source)
	assert.Equal(t, want, got, source)
}

func TestRecursionIsBounded(t *testing.T) {
	m := newVM(nil)
	for source, want := range map[string]string{
		"local function f() return 1+f() end f()":                                                  "raised test:1: stack overflow",
		"local function f(...) return 1+f(1,...) end f()":                                          "raised test:1: stack overflow",
		"local function f() return 1+f() end return xpcall(f,string.upper)":                        "false TEST:1: STACK OVERFLOW",
		"local function f() return 1+f() end return xpcall(f,f)":                                   "false error in error handling",
		"local function f() return 1+f() end return coroutine.resume(coroutine.create(f))":         "false test:1: stack overflow",
		"local function f() return select(2,pcall(f)) end return f()":                              "C stack overflow",
		"local function f() return select(2,coroutine.resume(coroutine.create(f))) end return f()": "C stack overflow",
		"local function f() string.gsub('a','a',f) end f()":                                        "raised C stack overflow",
		"local function f() table.sort({1,2},f) end f()":                                           "raised C stack overflow",
		"return setmetatable({},{__index=function(t,k) return t[k] end}).x":                        "raised test:1: C stack overflow",
		"local function f(n) if n==0 then return 'done' end return f(n-1) end return f(1e5)":       "done",
		"local t for i=1,1e5 do t={t} end collectgarbage() return 'counted'":                       "counted",
	} {
		check(t, m, source, want)
	}
}

func TestEveryLoopIsChecked(t *testing.T) {
	const long = "local a,b=('x'):rep(1e5),('x'):rep(1e5) local t={[a]=1} "
	for _, source := range []string{
		"while true do end", "repeat until false", "for i=1,1e9 do end", "for _ in rawequal,1,2 do end",
		"local function f() return f() end f()",
		"local t={1} for i in ipairs(t) do t[i+1]=1 end",
		"while true do xpcall(function() while true do end end,function() return 'caught' end) end",
		"coroutine.resume(coroutine.create(function() while true do end end)) return 'caught'",
		"load(function() while true do end end) return 'caught'",
		"string.find(('a'):rep(100),('a*'):rep(20)..'b')",
		// Each of these has few instructions, but long ones.
		long + "for i=1,1000 do local _=a==b end",
		long + "for i=1,1000 do local _=a<b end",
		long + "for i=1,1000 do local _=t[b] end",
		long + "for i=1,1000 do t[b]=1 end",
		long + "for i=1,1000 do tonumber(a) end",
		"local t={} for i=1,1e4 do t[i]=1 end for i=1,1e4 do t[i]=nil end for i=1,1000 do next(t) end",
		"local t={} for i=1,1e4 do t[i]=1 end for i=1,1000 do table.remove(t,1) end",
	} {
		_, err := run(newVM(nil), meter{checks: 50, bytes: ample.bytes}, source)
		assert.ErrorIs(t, err, errTime, source)
	}
}

// heap returns the bytes that Go finds to be in use.
func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // what a sync.Pool holds survives one
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestWhatIsCountedIsWhatGoHolds(t *testing.T) {
	for _, keep := range []string{
		"i", "i..''", "('x'):rep(100)", "{}", "{i,i,i}", "{a=i}", "cjson.decode('{\"a\":[1,\"two\"]}')", "function() return i end",
		"('x'):rep(1000):sub(1,50)", "('x'):rep(200):gmatch('x')", "loadstring('return '..i)", "loadstring('return \"'..('x'):rep(500)..'\"')()",
		"coroutine.create(function() end)", "coroutine.wrap(function(v) coroutine.yield(function() return v end) end)(i)",
		// The first tables are those that the VM reuses, which must not keep their garbage.
		"i<40 and #{('x'):rep(1e5)}",
	} {
		var counted, held int64
		m := newVM(map[string]vm.Func{"measure": func(c vm.Call) int {
			c.Collect()
			counted, held = c.Memory()-counted, heap()-held
			return 0
		}})
		check(t, m, "local t={} measure() for i=1,4000 do t[i]="+keep+" end measure()", "")
		const noise = 48 << 10 // of the runtime's own
		assert.InDelta(t, held, counted, 0.4*float64(held)+noise, keep)
	}
}

func TestCoroutinesNeedNoGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // it fails if a goroutine is left waiting
		check(t, newVM(nil), `local sum=0
			for i=1,1000 do sum=sum+coroutine.wrap(function() coroutine.yield(i) end)() end
			return sum`, "500500")
	})
}

func TestUpvaluesFollowAGrowingStack(t *testing.T) {
	check(t, newVM(nil), `local n=0
		local function down(depth) n=n+1 if depth>0 then down(depth-1) end end
		down(5000) return n`, "5001")
}

func TestARunStartsClean(t *testing.T) {
	m := newVM(nil)
	check(t, m, "for i=1,100 do setmetatable({i,i,a=1,b=2,c=3,d=4,e=5,f=6,g=7,h=8,i=9},getmetatable('')) end error('x',0)", "raised x")
	check(t, m, `local n=0
		for i=1,100 do
			local t={nil,nil}
			for _ in pairs(t) do n=n+100 end
			for k=1,12 do t['k'..k]=k end
			if not t.a and not t.len then n=n+t.k12 end
		end
		return n`, "1200")
}

func TestAFaultInALibraryStopsOnlyTheScript(t *testing.T) {
	m := newVM(map[string]vm.Func{"faulty": func(vm.Call) int { panic("a bug") }})
	_, err := run(m, ample, "pcall(faulty) return 'caught'")
	assert.ErrorContains(t, err, "fault in the interpreter: a bug")
}

func TestAFaultInTheServerIsNotHidden(t *testing.T) {
	m := newVM(map[string]vm.Func{"faulty": func(c vm.Call) int {
		c.Outside(func() { panic("a bug") })
		return 0
	}})
	assert.PanicsWithValue(t, "a bug", func() { _, _ = run(m, ample, "pcall(coroutine.wrap(function() faulty() end))") })
}

// FuzzRun looks for a script that ends in anything but a result, an error or a limit.
func FuzzRun(f *testing.F) {
	for _, seed := range []string{
		"local t={3,1,2,x=0} table.sort(t,function(a,b) t[#t+1]=a return a<b end) return unpack(t,-1,9)",
		"local co=coroutine.wrap(function(...) for k,v in pairs{...} do coroutine.yield(k..v) end end) return co(1,2),co(),pcall(co)",
		"local t=setmetatable({},{__mode='kv',__call=error,__concat=select}) t[{}]=t collectgarbage() return xpcall(t,t),1 ..t",
		"return ('%5.2s %q %x'):format('abc','\\0',-1):gsub('(%w)%f[%W]',{}),struct.unpack('>i2c0','\\0\\1a'),cmsgpack.unpack('\\145\\1')",
		"return cjson.encode(cjson.decode('[1e3,{\"a\":null}]')),loadstring(string.dump(function() end)),table.insert({},3,2^-1%0)",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		_, err := run(newVM(nil), meter{checks: 20, bytes: 4 << 20}, source)
		if !errors.Is(err, errTime) && !errors.Is(err, errMemory) {
			require.NoError(t, err)
		}
	})
}
