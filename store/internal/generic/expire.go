package generic

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func parseConditions(words [][]byte) (all arg.Condition, err error) {
	for _, word := range words {
		condition := arg.ConditionOf(word)
		if condition == 0 {
			return 0, core.Errorf("Unsupported option %.128s", word)
		}
		all |= condition
	}
	switch {
	case all&arg.NX != 0 && all != arg.NX:
		err = protocol.Error("ERR NX and XX, GT or LT options at the same time are not compatible")
	case all&arg.GT != 0 && all&arg.LT != 0:
		err = protocol.Error("ERR GT and LT options at the same time are not compatible")
	}
	return all, err
}

func expire(unit arg.Unit, name string) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		condition, err := parseConditions(args[3:])
		if err != nil {
			return err
		}
		n, err := core.Int(args[2])
		if err != nil {
			return err
		}
		deadline, ok := unit.Deadline(n, tx.Now())
		if !ok {
			return arg.InvalidExpire(name)
		}
		if it := tx.Find(args[1]); it.Exists() && condition.Allows(it.Deadline(), deadline) {
			it.ExpireAt(deadline)
			tx.Out.Int(1)
		} else {
			tx.Out.Int(0)
		}
		return nil
	}
}

func persist(tx *core.Tx, args [][]byte) error {
	if tx.Find(args[1]).Persist() {
		tx.Out.Int(1)
	} else {
		tx.Out.Int(0)
	}
	return nil
}

func tellDeadline(unit arg.Unit) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		it := tx.Find(args[1])
		switch n := it.Deadline(); {
		case !it.Exists():
			tx.Out.Int(-2)
		case n == 0:
			tx.Out.Int(-1)
		default:
			tx.Out.Int(unit.Show(n, tx.Now(), 500))
		}
		return nil
	}
}
