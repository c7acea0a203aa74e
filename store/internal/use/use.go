// Package use says how a command uses its keys, in the terms of Redis's key specifications.
// The ACL grants keys by them, and COMMAND shows them.
package use

// Flags describe the use of one key: exactly one of RO, RW, OW and RM, and any of the rest.
type Flags uint8

// What happens to the key, and then what the user gets to do with its data.
const (
	RO Flags = 1 << iota // it is read
	RW                   // it is changed
	OW                   // it is overwritten, whatever it held
	RM                   // it is removed

	Access // see data; a size or the key's presence does not count
	Update // change data
	Insert // add data, and change none
	Delete // remove data
)

// Keys is the use of all of a command's keys.
type Keys struct {
	First Flags
	Rest  Flags // if the keys after the first are used in another way
	// ByArgs, if set, replaces First for one call, whose arguments may be wrong in all but their number.
	ByArgs func(args [][]byte) Flags
}

// The uses of commands that treat all their keys alike.
var (
	Peeks    = Keys{First: RO}
	Reads    = Keys{First: RO | Access}
	Inserts  = Keys{First: RW | Insert}
	Updates  = Keys{First: RW | Update}
	Deletes  = Keys{First: RW | Delete}
	Takes    = Keys{First: RW | Access | Delete}
	Modifies = Keys{First: RW | Access | Update}
	Creates  = Keys{First: OW | Insert}
	Replaces = Keys{First: OW | Update}
	Removes  = Keys{First: RM | Delete}
)

// The uses of commands with a source and a destination.
var (
	Stores = Split(Replaces, Reads)
	Copies = Split(Reads, Replaces)
	Moves  = Split(Takes, Inserts)
)

// Split uses the first key in one way, and the rest in another.
func Split(first, rest Keys) Keys { return Keys{First: first.First, Rest: rest.First} }

// Varying is a use that depends on the arguments. most must cover every call.
func Varying(most Keys, byArgs func(args [][]byte) Flags) Keys {
	return Keys{First: most.First, ByArgs: byArgs}
}
