package core

import (
	"cmp"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

const errNoOwner protocol.Error = "CLUSTERDOWN Hash slot not served"

// SetOwners has commands for slots outside their Env's redirected. Nothing else may use the keyspace meanwhile.
func (db *DB) SetOwners(owner func(slot int) (addr string)) { db.owner = owner }

// Redirect returns the MOVED that sends a client to a slot's owner, or "" if it has no address.
func (db *DB) Redirect(slot int) protocol.Error {
	if db.owner != nil {
		if addr := db.owner(slot); addr != "" {
			return protocol.Moved(slot, addr)
		}
	}
	return ""
}

// misrouted returns the reply to a command whose keys are not all in owned, or else "".
func (db *DB) misrouted(cmd *Command, args [][]byte, owned *slots.Set) protocol.Error {
	if db.owner == nil {
		return ""
	}
	for _, i := range cmd.KeyIndexes(nil, args) {
		if slot := slots.Of(args[i]); !owned.Has(slot) {
			return cmp.Or(db.Redirect(slot), errNoOwner)
		}
	}
	return ""
}
