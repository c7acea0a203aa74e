// Package arg reads the arguments that several families of commands share.
package arg

import (
	"math"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/glob"
)

// Cursor reads the cursor of SCAN and its kin.
func Cursor(arg []byte) (uint64, error) {
	cursor, err := strconv.ParseUint(string(arg), 10, 64)
	if err != nil {
		return 0, protocol.Error("ERR invalid cursor")
	}
	return cursor, nil
}

// Scan holds the options of SCAN and its kin.
type Scan struct {
	Count    int
	Pattern  []byte // nil if all match
	Type     []byte // nil if not given
	NoValues bool
	BySlot   bool
}

// ParseScan reads the options after the cursor, for the command with this name.
func ParseScan(name string, options [][]byte) (Scan, error) {
	s := Scan{Count: 10}
	for ; len(options) > 0; options = options[1:] {
		switch word, valued := options[0], len(options) > 1; {
		case core.Is(word, "novalues"):
			if name != "hscan" {
				return s, protocol.Error("ERR NOVALUES option can only be used in HSCAN")
			}
			s.NoValues = true
			continue
		case core.Is(word, "byslot") && name == "scan":
			s.BySlot = true
			continue
		case valued && core.Is(word, "count"):
			n, err := core.Int(options[1])
			if err != nil {
				return s, err
			}
			if n < 1 {
				return s, protocol.ErrSyntax
			}
			s.Count = int(min(n, math.MaxInt32))
		case valued && core.Is(word, "match"):
			s.Pattern = append([]byte{}, options[1]...)
		case valued && core.Is(word, "type") && name == "scan":
			s.Type = append([]byte{}, options[1]...)
		default:
			return s, protocol.ErrSyntax
		}
		options = options[1:]
	}
	return s, nil
}

// Matches reports whether a key or member passes MATCH.
func (s *Scan) Matches(name []byte) bool { return s.Pattern == nil || glob.Match(s.Pattern, name) }

// Enclose puts what header writes before the replies written since start, for an
// array whose length was not known at first.
func Enclose(out *protocol.Writer, start int, header func()) {
	end := len(out.Buf)
	header()
	var room [64]byte
	head := append(room[:0], out.Buf[end:]...)
	copy(out.Buf[start+len(head):], out.Buf[start:end])
	copy(out.Buf[start:], head)
}

// EncloseScan makes the n replies written since start the reply to a scan.
func EncloseScan(out *protocol.Writer, start, n int, cursor uint64) {
	Enclose(out, start, func() {
		out.Array(2)
		out.BulkString(strconv.FormatUint(cursor, 10))
		out.Array(n)
	})
}

// Timeout reads the seconds for which a command may block. 0 is for ever.
func Timeout(arg []byte) (time.Duration, error) {
	seconds, ok := protocol.ParseFloat(arg)
	millis := math.Ceil(seconds * 1000)
	switch {
	case !ok:
		return 0, protocol.Error("ERR timeout is not a float or out of range")
	case millis < 0:
		return 0, protocol.Error("ERR timeout is negative")
	case millis >= math.MaxInt64:
		return 0, protocol.Error("ERR timeout is out of range")
	}
	const century = 100 * 365 * 24 * 3600 * 1000
	return time.Duration(min(millis, century)) * time.Millisecond, nil
}
