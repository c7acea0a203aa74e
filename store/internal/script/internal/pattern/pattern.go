// Package pattern matches the patterns of Lua 5.1's string library by backtracking.
// A pattern can take exponential time, so a Matcher reports its work as it goes.
package pattern

import (
	"errors"
	"strings"
)

const (
	maxCaptures = 32
	// maxDepth bounds how many choices may be open at once.
	maxDepth    = 5000
	reportEvery = 64

	open     = -1 // the End of a capture that is not closed yet
	position = -2 // the End of the capture ()
)

// The errors of malformed patterns, in Lua's words.
var (
	errEndsInEscape = errors.New("malformed pattern (ends with '%')")
	errOpenSet      = errors.New("malformed pattern (missing ']')")
	errBalance      = errors.New("unbalanced pattern")
	errFrontier     = errors.New("missing '[' after '%f' in pattern")
	errClose        = errors.New("invalid pattern capture")
	errUnfinished   = errors.New("unfinished capture")
	errTooMany      = errors.New("too many captures")
	errTooComplex   = errors.New("pattern too complex")

	// ErrIndex refuses a reference to a capture that does not exist.
	ErrIndex = errors.New("invalid capture index")
)

// Capture is a part of the subject, or only a place in it.
type Capture struct{ Start, End int }

// IsPosition reports whether the Capture is that of ().
func (c Capture) IsPosition() bool { return c.End == position }

// Matcher matches one pattern, in which ^ is no anchor, against one subject.
type Matcher struct {
	Subject, Pattern string
	// Meter hears of about how many bytes were looked at. It may panic to end the match.
	Meter interface{ Scan(bytes int) }
	// Captures are those of the last match.
	Captures []Capture

	err   error
	spent int // what the Meter has yet to hear of
}

// At returns where a match that begins at start ends, or -1 if there is none.
func (m *Matcher) At(start int) (end int, err error) {
	m.Captures = m.Captures[:0]
	end = m.match(start, m.Pattern, 0)
	if m.err != nil || end < 0 {
		return -1, m.err
	}
	for _, c := range m.Captures {
		if c.End == open {
			return -1, errUnfinished
		}
	}
	return end, nil
}

// spend counts bytes that are looked at. A call of the Meter for each would take most of the time.
func (m *Matcher) spend(bytes int) {
	m.spent += bytes
	if m.spent > reportEvery {
		m.report()
	}
}

func (m *Matcher) report() {
	const cost = 16 // of matching a byte, against that of copying one
	m.Meter.Scan(m.spent * cost)
	m.spent = 0
}

// fail counts as a match, so that nothing else is tried.
func (m *Matcher) fail(err error) int {
	m.err = err
	return 0
}

func (m *Matcher) match(at int, rest string, depth int) int {
	if depth > maxDepth {
		return m.fail(errTooComplex)
	}
	for m.spend(1); rest != "" && at >= 0 && m.err == nil; {
		switch {
		case rest[0] == '(':
			return m.openCapture(at, rest[1:], depth)
		case rest[0] == ')':
			return m.closeCapture(at, rest[1:], depth)
		case rest == "$" && at == len(m.Subject):
			return at
		case rest == "$":
			return -1
		case len(rest) > 1 && rest[0] == '%' && (rest[1] == 'b' || rest[1] == 'f' || isDigit(rest[1])):
			at, rest = m.escape(at, rest[1], rest[2:])
			continue
		}
		var class string
		if class, rest = m.cutClass(rest); rest != "" && isRepetition(rest[0]) {
			return m.repeat(at, class, rest[0], rest[1:], depth)
		}
		if m.err != nil || !m.fits(at, class) {
			return -1
		}
		at++
	}
	return at
}

func (m *Matcher) openCapture(at int, rest string, depth int) int {
	if len(m.Captures) == maxCaptures {
		return m.fail(errTooMany)
	}
	capture := Capture{at, open}
	if after, found := strings.CutPrefix(rest, ")"); found {
		capture.End, rest = position, after
	}
	m.Captures = append(m.Captures, capture)
	end := m.match(at, rest, depth+1)
	if end < 0 {
		m.Captures = m.Captures[:len(m.Captures)-1]
	}
	return end
}

func (m *Matcher) closeCapture(at int, rest string, depth int) int {
	for i := len(m.Captures) - 1; i >= 0; i-- {
		if m.Captures[i].End == open {
			m.Captures[i].End = at
			end := m.match(at, rest, depth+1)
			if end < 0 {
				m.Captures[i].End = open
			}
			return end
		}
	}
	return m.fail(errClose)
}

// escape matches %b, %f or a back reference, and returns what follows in the subject and the pattern.
func (m *Matcher) escape(at int, letter byte, rest string) (int, string) {
	switch letter {
	case 'b':
		if len(rest) < 2 {
			return m.fail(errBalance), ""
		}
		return m.balanced(at, rest[0], rest[1]), rest[2:]
	case 'f':
		if !strings.HasPrefix(rest, "[") {
			return m.fail(errFrontier), ""
		}
		set, rest := m.cutClass(rest)
		if m.err != nil || inClass(m.byteOrZero(at-1), set) || !inClass(m.byteOrZero(at), set) {
			return -1, ""
		}
		return at, rest
	}
	i := int(letter) - '1'
	if i < 0 || i >= len(m.Captures) || m.Captures[i].End == open {
		return m.fail(ErrIndex), ""
	}
	if c := m.Captures[i]; !c.IsPosition() {
		if m.spend(c.End - c.Start); strings.HasPrefix(m.Subject[at:], m.Subject[c.Start:c.End]) {
			return at + c.End - c.Start, rest
		}
	}
	return -1, ""
}

func (m *Matcher) byteOrZero(at int) byte {
	if at < 0 || at >= len(m.Subject) {
		return 0
	}
	return m.Subject[at]
}

func (m *Matcher) balanced(at int, opener, closer byte) int {
	if at == len(m.Subject) || m.Subject[at] != opener {
		return -1
	}
	for i, level := at+1, 1; i < len(m.Subject); i++ {
		switch m.spend(1); m.Subject[i] {
		case closer:
			if level--; level == 0 {
				return i + 1
			}
		case opener:
			level++
		}
	}
	return -1
}

func (m *Matcher) repeat(at int, class string, how byte, rest string, depth int) int {
	if how == '-' {
		for ; ; at++ {
			if end := m.match(at, rest, depth+1); end >= 0 || m.err != nil || !m.fits(at, class) {
				return end
			}
		}
	}
	last := at
	for (how != '?' || last == at) && m.fits(last, class) {
		last++
	}
	if how == '+' {
		at++
	}
	for ; last >= at && m.err == nil; last-- {
		if end := m.match(last, rest, depth+1); end >= 0 {
			return end
		}
	}
	return -1
}

// cutClass splits off the first element of a pattern that matches a single byte.
func (m *Matcher) cutClass(pattern string) (class, rest string) {
	n := 1
	switch pattern[0] {
	case '%':
		if n = 2; len(pattern) < n {
			m.fail(errEndsInEscape)
			return "", ""
		}
	case '[':
		if strings.HasPrefix(pattern, "[^") {
			n++
		}
		// The first member may be a ].
		for first := n; n < len(pattern) && (n == first || pattern[n] != ']'); n++ {
			if pattern[n] == '%' {
				n++
			}
		}
		if n++; n > len(pattern) {
			m.fail(errOpenSet)
			return "", ""
		}
	}
	return pattern[:n], pattern[n:]
}

func (m *Matcher) fits(at int, class string) bool {
	m.spend(len(class))
	return at < len(m.Subject) && inClass(m.Subject[at], class)
}

func inClass(c byte, class string) bool {
	switch class[0] {
	case '.':
		return true
	case '%':
		return inNamed(c, class[1])
	case '[':
		members, negated := strings.CutPrefix(class[1:len(class)-1], "^")
		return inSet(c, members) != negated
	}
	return c == class[0]
}

func inSet(c byte, members string) bool {
	for members != "" {
		var found bool
		switch {
		case len(members) > 1 && members[0] == '%':
			found, members = inNamed(c, members[1]), members[2:]
		case len(members) > 2 && members[1] == '-':
			found, members = members[0] <= c && c <= members[2], members[3:]
		default:
			found, members = members[0] == c, members[1:]
		}
		if found {
			return true
		}
	}
	return false
}

func isRepetition(c byte) bool { return c == '*' || c == '+' || c == '-' || c == '?' }

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLower(c byte) bool  { return 'a' <= c && c <= 'z' }
func isLetter(c byte) bool { return isLower(c | ' ') }

// inNamed tests for a class such as %d, or for the escaped byte itself.
func inNamed(c, name byte) bool {
	if !isLetter(name) {
		return c == name
	}
	var in bool
	switch name | ' ' {
	case 'a':
		in = isLetter(c)
	case 'c':
		in = c < ' ' || c == 0x7f
	case 'd':
		in = isDigit(c)
	case 'l':
		in = isLower(c)
	case 'p':
		in = '!' <= c && c <= '~' && !isLetter(c) && !isDigit(c)
	case 's':
		in = c == ' ' || '\t' <= c && c <= '\r'
	case 'u':
		in = isLetter(c) && !isLower(c)
	case 'w':
		in = isLetter(c) || isDigit(c)
	case 'x':
		in = isDigit(c) || isLetter(c) && c|' ' <= 'f'
	case 'z':
		in = c == 0
	default:
		return c == name
	}
	return in == isLower(name)
}
