package generic

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// This file is what goes between databases. In a cluster, they may lie on different shards.

const errNoDB protocol.Error = "ERR DB index is out of range"

func always([][]byte) bool { return true }

func hasDBOption(args [][]byte) bool {
	return slices.ContainsFunc(args[3:], func(arg []byte) bool { return core.Is(arg, "db") })
}

func hasDB(tx *core.Tx, n int64) bool {
	return n == int64(tx.Database()) || 0 <= n && n < max(int64(tx.Env().Databases), 1)
}

func parseDB(tx *core.Tx, index []byte) (int, error) {
	switch n, err := core.Int(index); {
	case err != nil || hasDB(tx, n):
		return int(n), err
	case n != int64(int32(n)):
		return 0, protocol.Error("ERR value is out of range, value must between -2147483648 and 2147483647")
	}
	return 0, errNoDB
}

func move(tx *core.Tx, args [][]byte) error {
	if tx.Env().Slots != nil {
		return protocol.Error("ERR MOVE is not allowed in cluster mode")
	}
	database, err := parseDB(tx, args[2])
	if err != nil {
		return err
	}
	if database == tx.Database() {
		return errSameKey
	}
	src := tx.Find(args[1])
	if !src.Exists() {
		tx.Out.Int(0)
		return nil
	}
	dst := tx.FindIn(database, args[1])
	if dst.Exists() {
		tx.Out.Int(0)
		return nil
	}
	src.MoveTo(dst)
	src.Notify(core.GenericEvent, "move_from")
	dst.Notify(core.GenericEvent, "move_to")
	tx.Out.Int(1)
	return nil
}

func swapDB(tx *core.Tx, args [][]byte) error {
	if tx.Env().Slots != nil {
		return protocol.Error("ERR SWAPDB is not allowed in cluster mode")
	}
	var databases [2]int64
	for i, which := range [...]string{"first", "second"} {
		n, ok := protocol.ParseInt(args[1+i])
		if databases[i] = n; !ok || n != int64(int32(n)) {
			return core.Errorf("invalid %s DB index", which)
		}
	}
	if !hasDB(tx, databases[0]) || !hasDB(tx, databases[1]) {
		return errNoDB
	}
	tx.Swap(int(databases[0]), int(databases[1]))
	tx.Out.OK()
	return nil
}
