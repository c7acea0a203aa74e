package store

import "github.com/shoal-cache/shoal/protocol"

// SetOwners makes the Store a part of a cluster. From then on Exec runs no command with a key
// outside Env.Slots, and answers MOVED with the address that owner gives for that key's slot,
// or CLUSTERDOWN if that is "". owner must not block or use the Store. Call SetOwners before
// anything else uses the Store.
func (s *Store) SetOwners(owner func(slot int) (addr string)) { s.db.SetOwners(owner) }

// Redirect returns the MOVED with which Exec answers for a slot that it does not own, or "" if
// the owner has no address. It is for requests that never reach Exec, such as one being queued.
func (s *Store) Redirect(slot int) protocol.Error { return s.db.Redirect(slot) }
