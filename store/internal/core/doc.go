// Package core is the keyspace on which commands run: locks, values, effects,
// expiry, eviction, redirection, and the sample that finds hot keys. It knows no
// command and no data type. Each [Family] of commands is a package beside this
// one, named in store/families.go.
//
// # A command
//
// A [Command] is one row. Its Run gets a [Tx] with the arity checked and the
// slots of its keys locked. It opens keys as [Item] values, checks all that can
// be wrong, only then changes them, and writes one reply to Tx.Out or returns an
// error. Nothing is rolled back. Storing a string of over a megabyte may end the
// command there and then, with [ErrNoMemory] and the key as it was.
//
// The row also says what it does with each key, by which the ACL grants them. No
// other place lists commands by name: a new property is a new flag or field.
//
// # Values
//
// A value is either packed, bytes that lie beside the key outside the Go heap,
// or an [Object] on the heap, which reports its own size. A [Type] says how to
// check, load and digest them. A collection that becomes empty must be deleted
// by its command.
//
// A large value is copied in patches while it changes. So an Object tells its
// [Follower] of every change, and a command that edits a string calls [Item.Edited].
//
// # Effects
//
// What a command changed reaches replicas in one of three ways:
//   - By default the command is its own effect. A replica runs it again, with
//     the master's Tx.Now and with no key expiring, so it must depend on nothing
//     else: not on chance, the order of a map, a setting or Tx.Out.Resp3.
//   - [Tx.Effect] names other commands to run in its place.
//   - With the [ByValue] flag, the new value of each changed key is sent. This
//     also happens to a command whose keys lie in several slots, since slots are
//     copied at different moments; use Tx.Effect if those values may be large.
//
// What the first release cannot apply needs one of the [Features], and [Tx.Require].
//
// A replica's keyspace events are those of what it is sent. It takes a string that comes
// by value for the work of SET, unless the command has called [Item.Announce].
//
// # Units
//
// A unit is what runs between taking locks and releasing them: one command, the
// commands between [Tx.Begin] and [Tx.End], or a command with all that it runs by
// [Tx.Call]. Its effects are one record. Observers hear of its changes once the
// record has a sequence number, before the locks are released.
//
// A unit that runs long may mark its locks as busy, which turns waiting clients away: see busy.go.
//
// Invariants:
//   - Locks are taken in rising order, or else with a time limit.
//   - Work that serves all slots waits for no lock without a time limit.
//   - A slot's appliedSeq is the sequence number of the last record that changed it.
//   - Applying a record reads no clock, and expires and evicts nothing.
package core
