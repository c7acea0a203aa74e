package script

import "github.com/shoal-cache/shoal/store/internal/core"

// Source returns the text of a cached script.
func Source(db *core.DB, digest []byte) (source string, cached bool) {
	if s := engineOf(db).cache.find(digest); s != nil {
		return s.source, true
	}
	return "", false
}

// Library is a library of functions, as FUNCTION LOAD was given it.
type Library struct{ Name, Source string }

// Libraries returns all in the order of their names, with a record after which they were so.
func Libraries(db *core.DB) (all []Library, seq uint64) {
	var set *librarySet
	seq = db.ReadAnnex(func() { set = engineOf(db).libraries.Load() })
	for _, l := range set.sorted() {
		all = append(all, Library{l.name, l.source})
	}
	return all, seq
}
