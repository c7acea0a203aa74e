package vm

import (
	"math"
	"strings"
)

// mark is the number of the last census that found an object.
type mark uint32

// shared marks what belongs to no VM. A census neither counts nor changes it.
const shared mark = math.MaxUint32

// census measures what a script can still reach. It is the marking half of a garbage collector.
type census struct {
	epoch   mark
	size    int64
	pending []any    // found, but not yet looked into
	weak    []*Table // those with a __mode
}

func (vm *VM) census() int64 {
	vm.epoch = vm.epoch%(shared-1) + 1 // neither shared nor 0, which new objects have
	vm.reuse.letGo()
	c := census{epoch: vm.epoch}
	c.add(vm.globals.Value())
	if vm.stringMeta != nil {
		c.add(vm.stringMeta.Value())
	}
	for _, v := range vm.kept {
		c.add(v)
	}
	c.add(vm.main.Value())
	c.add(vm.thread.Value())
	for len(c.pending) > 0 {
		last := len(c.pending) - 1
		object := c.pending[last]
		c.pending = c.pending[:last]
		switch object := object.(type) {
		case *Table:
			c.table(object)
		case *Function:
			c.function(object)
		case *Thread:
			c.thread(object)
		}
	}
	for _, t := range c.weak {
		c.sweep(t)
	}
	return c.size
}

// first marks an object, and reports whether this census had not found it before.
func (c *census) first(m *mark) bool {
	if *m == c.epoch || *m == shared {
		return false
	}
	*m = c.epoch
	return true
}

// markOf returns the mark of a table, a function or a coroutine, and nil for anything else.
func markOf(v Value) *mark {
	switch object := v.object.(type) {
	case *Table:
		return &object.mark
	case *Function:
		return &object.mark
	case *Thread:
		return &object.mark
	}
	return nil
}

func (c *census) add(v Value) {
	if s, ok := v.object.(*stringObject); ok && c.first(&s.mark) {
		c.size += int64(stringSize + len(s.text))
	} else if m := markOf(v); m != nil && c.first(m) {
		c.pending = append(c.pending, v.object)
	}
}

// refer is add for a reference that may be weak. Strings count as values, so they stay.
func (c *census) refer(v Value, weak bool) {
	if !weak || markOf(v) == nil {
		c.add(v)
	}
}

func (c *census) table(t *Table) {
	c.size += int64(tableSize + cap(t.array)*valueSize + hashSize(cap(t.entries)))
	var weakKeys, weakValues bool
	if t.meta != nil {
		c.add(t.meta.Value())
		mode, _ := t.meta.Get(metaMode).AsString()
		mode = mode[:min(len(mode), maxMode)]
		weakKeys, weakValues = strings.Contains(mode, "k"), strings.Contains(mode, "v")
	}
	if weakKeys || weakValues {
		c.weak = append(c.weak, t)
	}
	for _, v := range t.array {
		c.refer(v, weakValues)
	}
	for _, e := range t.entries {
		c.refer(e.key, weakKeys)
		c.refer(e.value, weakValues)
	}
}

// maxMode bounds how much of a __mode is read, for each of perhaps millions of tables.
const maxMode = 64

// sweep clears out of a weak table what nothing else has reached.
func (c *census) sweep(t *Table) {
	lost := func(v Value) bool {
		m := markOf(v)
		return m != nil && *m != c.epoch
	}
	for i, v := range t.array {
		if lost(v) {
			t.array[i] = Nil
		}
	}
	for i, e := range t.entries {
		if lost(e.key) {
			t.entries[i] = entry{}
		} else if lost(e.value) {
			t.entries[i].value = Nil
		}
	}
}

func (c *census) function(f *Function) {
	c.size += int64(functionSize)
	if f.proto != nil && c.first(&f.proto.program.mark) {
		c.size += int64(f.proto.program.size)
	}
	for _, up := range f.upvalues {
		c.size += 8
		if !c.first(&up.mark) {
			continue
		}
		c.size += upvalueSize
		c.add(*up.value)
		if up.thread != nil { // it points into that stack, and so keeps all of it alive
			c.add(up.thread.Value())
		}
	}
}

func (c *census) thread(t *Thread) {
	c.size += int64(threadSize + cap(t.stack)*valueSize + cap(t.frames)*frameSize + len(t.open)*upvalueSize)
	for _, v := range t.stack[:t.top] {
		c.add(v)
	}
	clear(t.stack[t.top:]) // what is not counted must not stay alive
}
