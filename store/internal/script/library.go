package script

import (
	"maps"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/core"
)

// This file is the libraries as data. It runs no Lua.

// maxLibraryBytes bounds the memory of a shard's libraries, as they are once loaded.
const maxLibraryBytes = 32 << 20

// functionBytes is about what a function takes besides its code, name and description.
const functionBytes = 200

var errLibrariesFull = core.Errorf("Libraries cannot take more than %d MB together", maxLibraryBytes>>20)

// library is what FUNCTION LOAD was given, and what that turned out to register.
type library struct {
	name, source string
	functions    []*script
	// size is about how much memory it takes once loaded. The master measures it, so all nodes count alike.
	size int64

	// instance is nil until one of its functions is called on this node. The Annex's lock guards it.
	instance *instance
}

// textBytes returns the memory that it takes without an instance.
func (l *library) textBytes() int64 {
	n := len(l.name) + len(l.source)
	for _, f := range l.functions {
		n += functionBytes + 2*len(f.name) + len(f.description)
	}
	return int64(n)
}

// librarySet is all libraries at one moment. It does not change once it is the engine's.
type librarySet struct {
	byName    map[string]*library
	functions map[string]*script // by their names in lower case
	size      int64
}

func newLibrarySet() *librarySet {
	return &librarySet{byName: map[string]*library{}, functions: map[string]*script{}}
}

// function returns the one with a name in any letter case, or nil.
func (s *librarySet) function(name []byte) *script {
	if f := s.functions[string(name)]; f != nil || len(name) > maxSource {
		return f
	}
	if !isName(string(name)) { // Unicode has other letters whose lower case is in ASCII
		return nil
	}
	return s.functions[strings.ToLower(string(name))]
}

func (s *librarySet) names() []string { return slices.Sorted(maps.Keys(s.byName)) }

func (s *librarySet) sorted() (all []*library) {
	for _, name := range s.names() {
		all = append(all, s.byName[name])
	}
	return all
}

func (s *librarySet) add(l *library) error {
	if s.byName[l.name] != nil {
		return core.Errorf("Library %s already exists", l.name)
	}
	for _, f := range l.functions {
		key := strings.ToLower(f.name)
		if s.functions[key] != nil {
			return core.Errorf("Function %s already exists", f.name)
		}
		s.functions[key] = f
	}
	s.byName[l.name] = l
	if s.size += l.size; s.size > maxLibraryBytes {
		return errLibrariesFull
	}
	return nil
}

func (s *librarySet) remove(name string) {
	if l := s.byName[name]; l != nil {
		for _, f := range l.functions {
			delete(s.functions, strings.ToLower(f.name))
		}
		delete(s.byName, name)
		s.size -= l.size
	}
}

// change is one step from a librarySet to the next. The removals come first.
type change struct {
	removed []string
	added   []*library
}

// after returns the set that a change makes of s.
func (s *librarySet) after(c change) (*librarySet, error) {
	next := &librarySet{byName: maps.Clone(s.byName), functions: maps.Clone(s.functions), size: s.size}
	for _, name := range c.removed {
		next.remove(name)
	}
	for _, l := range c.added {
		if err := next.add(l); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// merge returns the change that gives s some libraries, in place of those that have the name of one of them or of their functions.
func (s *librarySet) merge(libraries []*library) (c change) {
	for _, l := range libraries {
		if own := s.byName[l.name]; own != nil && own.source == l.source {
			continue
		}
		c.added, c.removed = append(c.added, l), append(c.removed, l.name)
		for _, f := range l.functions {
			if rival := s.function([]byte(f.name)); rival != nil {
				c.removed = append(c.removed, rival.library.name)
			}
		}
	}
	slices.Sort(c.removed)
	c.removed = slices.Compact(c.removed)
	return c
}

// isName reports whether a library or a function may have a name.
func isName(name string) bool {
	isOther := func(c rune) bool {
		isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		isDigit := '0' <= c && c <= '9'
		return !isLetter && !isDigit && c != '_'
	}
	return name != "" && !strings.ContainsFunc(name, isOther)
}
