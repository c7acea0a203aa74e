package script

import (
	"fmt"

	"github.com/shoal-cache/shoal/store/internal/wire"
)

// This file makes an engine a core.Annex, whose replicated part is the libraries. As in Redis, each
// node has its own cache of scripts.
//
// A change carries what each library registers, so applying it runs no Lua. It is the version, the
// number of names to remove, those names, and then libraries to its end. A library is its name, source,
// size and number of functions, and then for each its name, flags (1 byte), 1 if it has a description
// (1 byte), and that description. A dump is the change that adds all libraries.

const changeVersion = 1

func (c change) appendTo(dst []byte) []byte {
	dst = wire.AppendInt(append(dst, changeVersion), int64(len(c.removed)))
	for _, name := range c.removed {
		dst = wire.AppendBytes(dst, name)
	}
	for _, l := range c.added {
		dst = wire.AppendBytes(wire.AppendBytes(dst, l.name), l.source)
		dst = wire.AppendInt(wire.AppendInt(dst, l.size), int64(len(l.functions)))
		for _, f := range l.functions {
			var described byte
			if f.described {
				described = 1
			}
			dst = append(wire.AppendBytes(dst, f.name), byte(f.flags), described)
			dst = wire.AppendBytes(dst, f.description)
		}
	}
	return dst
}

// readChange takes no bytes for a change of nothing.
func readChange(data []byte) (c change, err error) {
	if len(data) == 0 {
		return c, nil
	}
	r := &wire.Reader{Rest: data}
	if version := r.Byte(); version != changeVersion {
		return c, fmt.Errorf("the libraries have format version %d, and this build reads version %d", version, changeVersion)
	}
	for n := r.Int(); n > 0 && r.Err == nil; n-- {
		c.removed = append(c.removed, string(r.Bytes()))
	}
	for r.More() {
		c.added = append(c.added, readLibrary(r))
	}
	return c, r.Err
}

func readLibrary(r *wire.Reader) *library {
	l := &library{name: string(r.Bytes()), source: string(r.Bytes()), size: r.Int()}
	for n := r.Int(); n > 0 && r.Err == nil; n-- {
		f := newFunction(l, string(r.Bytes()))
		f.flags, f.described, f.description = flags(r.Byte()), r.Byte() == 1, string(r.Bytes())
		l.functions = append(l.functions, f)
	}
	if l.size <= 0 || l.size > maxLibraryBytes {
		r.Fail()
	}
	return l
}

func (e *engine) Dump(dst []byte) []byte {
	if all := e.libraries.Load().sorted(); len(all) > 0 {
		return change{added: all}.appendTo(dst)
	}
	return dst
}

func (e *engine) Load(dump []byte) error { return e.applyTo(newLibrarySet(), dump) }

func (e *engine) Apply(change []byte) error { return e.applyTo(e.libraries.Load(), change) }

func (e *engine) applyTo(base *librarySet, data []byte) error {
	c, err := readChange(data)
	if err != nil {
		return err
	}
	next, err := base.after(c)
	if err != nil {
		return err
	}
	for name, l := range e.libraries.Swap(next).byName {
		if next.byName[name] != l {
			e.instances.drop(l)
		}
	}
	return nil
}

func (e *engine) Merge(dump []byte) ([]byte, error) {
	theirs, err := readChange(dump)
	if c := e.libraries.Load().merge(theirs.added); err == nil && len(c.added) > 0 {
		return c.appendTo(nil), nil
	}
	return nil, err
}

func (e *engine) Size() int64 { return e.libraries.Load().size }
