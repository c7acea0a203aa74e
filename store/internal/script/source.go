package script

import "github.com/shoal-cache/shoal/store/internal/core"

// Source returns the text of a cached script.
func Source(db *core.DB, digest []byte) (source string, cached bool) {
	if s := engineOf(db).cache.find(digest); s != nil {
		return s.source, true
	}
	return "", false
}
