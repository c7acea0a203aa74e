package stdlib

import "github.com/shoal-cache/shoal/store/internal/script/internal/vm"

func tableLibrary(m *vm.VM) *vm.Table {
	return m.Library(map[string]vm.Func{
		"concat": tableConcat, "insert": tableInsert, "remove": tableRemove, "sort": tableSort,
		"maxn": tableMaxN, "foreach": tableForEach, "foreachi": tableForEachI, "setn": tableSetN,
		"getn": func(c vm.Call) int { return c.Return(vm.Number(c.Len(c.TableArg(1)))) },
	})
}

func tableConcat(c vm.Call) int {
	separator, t, out := c.StringArgOr(2, ""), c.TableArg(1), c.NewBuffer()
	defer out.Release()
	for i, last := c.IntArgOr(3, 1), c.IntArgOr(4, c.Len(t)); i <= last; i++ {
		c.Work(1)
		if !out.AddText(t.At(i)) {
			return c.Fail("invalid value (%s) at index %d in table for 'concat'", t.At(i).Type(), i)
		}
		if i < last {
			out.Add(separator)
		}
	}
	return c.Return(out.Value())
}

func tableInsert(c vm.Call) int {
	t := c.TableArg(1)
	end := c.Len(t) + 1
	place := end
	switch c.Top() {
	case 2:
	case 3:
		place = c.IntArg(2)
	default:
		return c.Fail("wrong number of arguments to 'insert'")
	}
	c.CheckWritable(t)
	for ; end > place; end-- {
		if array := t.Array(); place >= 1 && end <= len(array) { // the rest can move at once
			c.Work(end - place)
			copy(array[place:end], array[place-1:])
			break
		}
		c.Work(1)
		c.SetAt(t, end, t.At(end-1))
	}
	c.SetAt(t, place, c.Arg(c.Top()))
	return 0
}

func tableRemove(c vm.Call) int {
	t := c.TableArg(1)
	last := c.Len(t)
	place := c.IntArgOr(2, last)
	if place < 1 || place > last {
		return 0
	}
	c.CheckWritable(t)
	c.Push(t.At(place))
	if array := t.Array(); last <= len(array) {
		c.Work(last - place)
		copy(array[place-1:], array[place:last])
	} else {
		for ; place < last; place++ {
			c.Work(1)
			c.SetAt(t, place, t.At(place+1))
		}
	}
	c.SetAt(t, last, vm.Nil)
	return 1
}

func tableSetN(c vm.Call) int {
	c.TableArg(1)
	return c.Fail("'setn' is obsolete")
}

func tableMaxN(c vm.Call) int {
	t, most := c.TableArg(1), 0.0
	c.Work(t.Extent())
	for key := range t.All() {
		if n, ok := key.AsNumber(); ok {
			most = max(most, n)
		}
	}
	return c.Return(vm.Number(most))
}

func tableForEach(c vm.Call) int {
	t, visit := c.TableArg(1), c.FunctionArg(2)
	for key, value := c.Next(t, vm.Nil); !key.IsNil(); key, value = c.Next(t, key) {
		c.SetTop(2)
		c.Push(key) // or a weak table could lose it
		if result := c.Apply(visit, key, value); !result.IsNil() {
			return c.Return(result)
		}
	}
	return 0
}

func tableForEachI(c vm.Call) int {
	t, visit := c.TableArg(1), c.FunctionArg(2)
	for i := range c.Len(t) {
		if result := c.Apply(visit, vm.Number(i+1), t.At(i+1)); !result.IsNil() {
			return c.Return(result)
		}
	}
	return 0
}
