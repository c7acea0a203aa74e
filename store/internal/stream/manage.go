package stream

import (
	"bytes"
	"fmt"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

const errNeedsKey protocol.Error = "ERR The XGROUP subcommand requires the key to exist. " +
	"Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically."

// shown returns what an error quotes of an argument. Like Redis's, it stops at a zero byte.
func shown(text []byte) []byte {
	text, _, _ = bytes.Cut(text, []byte{0})
	return text
}

func noGroup(key, name []byte) error {
	return protocol.Error(fmt.Sprintf("NOGROUP No such consumer group '%s' for key name '%s'", shown(name), shown(key)))
}

func noKeyOrGroup(key, name []byte) protocol.Error {
	return protocol.Error(fmt.Sprintf("NOGROUP No such key '%s' or consumer group '%s'", shown(key), shown(name)))
}

func badSubcommand(container string, name []byte) error {
	return core.Errorf("unknown subcommand or wrong number of arguments for '%s'. Try %s HELP.", shown(name), container)
}

// openManaged opens the key and the group that a subcommand of XGROUP names.
func openManaged(tx *core.Tx, args [][]byte) (src source, err error) {
	if src.it, src.stream, err = open(tx, args[2]); err != nil {
		return src, err
	}
	if src.stream == nil {
		return src, errNeedsKey
	}
	if src.group = src.stream.group(args[3]); src.group == nil {
		return src, noGroup(args[2], args[3])
	}
	return src, nil
}

func parseGroupOptions(args [][]byte, creating bool) (read int64, makeStream bool, err error) {
	read = unknown
	for i := 5; i < len(args) && err == nil; i++ {
		switch {
		case creating && core.Is(args[i], "mkstream"):
			makeStream = true
		case i+1 < len(args) && core.Is(args[i], "entriesread"):
			i++
			if read, err = core.Int(args[i]); read < unknown {
				err = protocol.Error("ERR value for ENTRIESREAD must be positive or -1")
			}
		default:
			err = badSubcommand("XGROUP", args[1])
		}
	}
	return read, makeStream, err
}

func createGroup(tx *core.Tx, args [][]byte) error {
	read, makeStream, err := parseGroupOptions(args, true)
	if err != nil {
		return err
	}
	it, s, err := open(tx, args[2])
	var last id
	switch {
	case err != nil:
	case s == nil && !makeStream:
		err = errNeedsKey
	case len(args) > 8:
		err = badSubcommand("XGROUP", args[1])
	case string(args[4]) != "$":
		last, err = parseID(args[4])
	case s != nil:
		last = s.last
	}
	if err != nil {
		return err
	}
	if s.group(args[3]) != nil {
		return protocol.Error("BUSYGROUP Consumer Group name already exists")
	}
	if s == nil {
		s = create(it)
	}
	s.addGroup(args[3], last, min(read, s.added))
	it.Changed(core.StreamEvent, "xgroup-create")
	tx.Out.OK()
	return nil
}

func setGroupID(tx *core.Tx, args [][]byte) error {
	read, _, err := parseGroupOptions(args, false)
	if err != nil {
		return err
	}
	src, err := openManaged(tx, args)
	if err != nil {
		return err
	}
	if len(args) > 7 {
		return badSubcommand("XGROUP", args[1])
	}
	last := src.stream.last
	if string(args[4]) != "$" {
		if last, err = parseLoose(args[4], 0); err != nil {
			return err
		}
	}
	src.group.last, src.group.read = last, min(read, src.stream.added)
	src.it.Changed(core.StreamEvent, "xgroup-setid")
	tx.Out.OK()
	return nil
}

func destroyGroup(tx *core.Tx, args [][]byte) error {
	src, err := openManaged(tx, args)
	switch {
	case src.stream == nil:
		return err
	case src.group == nil:
		tx.Out.Int(0)
	default:
		src.stream.dropGroup(src.group)
		src.it.Changed(core.StreamEvent, "xgroup-destroy")
		tx.Out.Int(1)
	}
	return nil
}

func createConsumer(tx *core.Tx, args [][]byte) error {
	src, err := openManaged(tx, args)
	switch {
	case err != nil:
	case src.group.consumer(args[4]) != nil:
		tx.Out.Int(0)
	default:
		src.meet(args[4], tx.Now())
		tx.Out.Int(1)
	}
	return err
}

func deleteConsumer(tx *core.Tx, args [][]byte) error {
	src, err := openManaged(tx, args)
	if err != nil {
		return err
	}
	var held int
	if c := src.group.consumer(args[4]); c != nil {
		held = c.pending.Len()
		src.stream.dropConsumer(src.group, c)
		src.it.Changed(core.StreamEvent, "xgroup-delconsumer")
	}
	tx.Out.Int(int64(held))
	return nil
}
