package vm

import (
	"sort"

	lua "github.com/yuin/gopher-lua"
)

func (vm *VM) openTables() {
	vm.SetGlobal("table", vm.Freeze(vm.Library(map[string]Func{
		"concat": tableConcat, "insert": tableInsert, "remove": tableRemove, "sort": tableSort,
		"maxn": tableMaxN, "foreach": tableForEach, "foreachi": tableForEachI,
		"getn": func(c Call) int { return c.Return(Number(Len(c.tableArg(1)))) },
	})))
}

func tableConcat(c Call) int {
	t, separator, out := c.tableArg(1), "", Buffer{Call: c}
	defer out.Release()
	if c.Given(2) {
		separator = c.StringArg(2)
	}
	for i, last := c.IntArgOr(3, 1), c.IntArgOr(4, Len(t)); i <= last; i++ {
		c.Work(1)
		text, ok := Text(At(t, i))
		if !ok {
			return c.Fail("invalid value (%s) at index %d in table for 'concat'", At(t, i).Type(), i)
		}
		if out.Add(text); i < last {
			out.Add(separator)
		}
	}
	return c.Return(out.Value())
}

func tableInsert(c Call) int {
	t := c.writableArg(1)
	end := Len(t) + 1
	place := end
	switch c.L.GetTop() {
	case 2:
	case 3:
		place = c.IntArg(2)
	default:
		return c.Fail("wrong number of arguments to 'insert'")
	}
	if 1 <= place && place < end {
		c.Scan(end - place)
		c.SetAt(t, end, At(t, end-1))
		array := *tableArray.of(t)
		copy(array[place:end-1], array[place-1:])
		end = place
	}
	for ; end > place; end-- {
		c.Work(1)
		c.SetAt(t, end, At(t, end-1))
	}
	c.Set(t, Number(place), c.L.Get(c.L.GetTop()))
	return 0
}

func tableRemove(c Call) int {
	t := c.writableArg(1)
	last := Len(t)
	place := c.IntArgOr(2, last)
	if place < 1 || place > last {
		return 0
	}
	c.Scan(last - place)
	array := *tableArray.of(t)
	removed := array[place-1]
	copy(array[place-1:], array[place:])
	array[last-1] = lua.LNil
	return c.Return(removed)
}

// sorter sorts through the table, which the comparison may change.
type sorter struct {
	Call
	t      *Table
	n      int
	before Value // nil for <
}

func (s *sorter) Len() int { return s.n }

func (s *sorter) Less(i, j int) bool {
	a, b := At(s.t, i+1), At(s.t, j+1)
	if s.before != nil {
		return lua.LVAsBool(s.Apply(s.before, a, b))
	}
	text, _ := a.(lua.LString)
	s.Scan(len(text))
	return s.L.LessThan(a, b)
}

func (s *sorter) Swap(i, j int) {
	a, b := At(s.t, i+1), At(s.t, j+1)
	s.SetAt(s.t, i+1, b)
	s.SetAt(s.t, j+1, a)
}

func tableSort(c Call) int {
	s := &sorter{Call: c, t: c.writableArg(1)}
	if s.n = Len(s.t); c.Given(2) {
		s.before = c.functionArg(2)
	}
	sort.Sort(s)
	return 0
}

func tableMaxN(c Call) int {
	t, most := c.tableArg(1), lua.LNumber(0)
	c.Work(Extent(t))
	for key := range All(t) {
		if n, ok := key.(lua.LNumber); ok {
			most = max(most, n)
		}
	}
	return c.Return(most)
}

func tableForEach(c Call) int {
	t, visit := c.tableArg(1), c.functionArg(2)
	for key, value := Next(t, lua.LNil); key != lua.LNil; key, value = Next(t, key) {
		if result := c.Apply(visit, key, value); result != lua.LNil {
			return c.Return(result)
		}
	}
	return 0
}

func tableForEachI(c Call) int {
	t, visit := c.tableArg(1), c.functionArg(2)
	for i := range Len(t) {
		if result := c.Apply(visit, Number(i+1), At(t, i+1)); result != lua.LNil {
			return c.Return(result)
		}
	}
	return 0
}
