package store

import "github.com/shoal-cache/shoal/store/internal/script"

// Script returns the text of a script that EVALSHA would find by a digest.
func (s *Store) Script(digest []byte) (source string, cached bool) {
	return script.Source(s.db, digest)
}
