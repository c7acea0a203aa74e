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

// misrouted is for a command whose slot is negative or not in owned. It returns the reply, or "" if all its keys are in owned.
func (db *DB) misrouted(cmd *Command, args [][]byte, slot int, owned *slots.Set) protocol.Error {
	if db.owner == nil {
		return ""
	}
	if isVirtual(slot) {
		return cmp.Or(db.Redirect(realSlot(slot)), errNoOwner)
	}
	for _, i := range cmd.KeyIndexes(nil, args) {
		if slot := slots.Of(args[i]); !owned.Has(slot) {
			return cmp.Or(db.Redirect(slot), errNoOwner)
		}
	}
	return ""
}
