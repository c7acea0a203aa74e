package certs

import "time"

// Expiry returns when the certificates in use run out: the one shown to those who connect, and the one shown to peers when dialing.
func (s *Source) Expiry() (server, client time.Time) {
	set := s.fresh()
	return set.own.Leaf.NotAfter, set.dialing.Leaf.NotAfter
}
