package store

import "github.com/shoal-cache/shoal/store/internal/core"

// Features names the commands and formats that this build has beyond the first release.
// A feature is in use from when a Store first runs, applies or loads it, until Reset or BeginLoad.
func Features() []string { return core.FeatureNames() }

// SetReaders has the Store refuse what needs a feature unless understand says that all who read its
// records have it. understand must not block. Nothing else may use the Store meanwhile.
func (s *Store) SetReaders(understand func(feature string, inUse bool) bool) {
	s.db.SetReaders(understand)
}

// UsableFeatures names those that all readers understand.
func (s *Store) UsableFeatures() []string { return s.db.UsableFeatures() }

// Confine keeps the Store to some features until release is called, so that its data can
// be sent to a node that knows no others. It fails if another is in use.
func (s *Store) Confine(features []string) (release func(), err error) { return s.db.Confine(features) }
