// Package glob matches Redis's patterns: *, ?, [a-z], [^a] and \ escapes.
package glob

// Match reports whether all of s fits the pattern. It takes at most one pass over
// the pattern for each byte of s.
func Match[S ~string | ~[]byte](pattern []byte, s S) bool {
	// Only the last star is ever tried again: what it cannot absorb, no earlier one could.
	p, i, star, resume := 0, 0, -1, 0
	for i < len(s) {
		if p < len(pattern) && pattern[p] == '*' {
			p++
			star, resume = p, i
			if p == len(pattern) {
				return true
			}
		} else if n := matchOne(pattern[p:], s[i]); n > 0 {
			p, i = p+n, i+1
		} else if star >= 0 {
			resume++
			p, i = star, resume
		} else {
			return false
		}
	}
	for p < len(pattern) && pattern[p] == '*' {
		p++
	}
	return p == len(pattern)
}

// matchOne returns the length of the pattern's first element if c fits it, else 0.
func matchOne(pattern []byte, c byte) int {
	n, fits := 1, false
	switch {
	case len(pattern) == 0:
	case pattern[0] == '?':
		fits = true
	case pattern[0] == '[':
		n, fits = matchClass(pattern, c)
	case pattern[0] == '\\' && len(pattern) > 1:
		n, fits = 2, pattern[1] == c
	default:
		fits = pattern[0] == c
	}
	if !fits {
		return 0
	}
	return n
}

// matchClass lets a class that is left open run to the pattern's end.
func matchClass(pattern []byte, c byte) (n int, fits bool) {
	n = 1
	negated := n < len(pattern) && pattern[n] == '^'
	if negated {
		n++
	}
	for n < len(pattern) && pattern[n] != ']' {
		switch rest := pattern[n:]; {
		case rest[0] == '\\' && len(rest) > 1:
			n, fits = n+2, fits || rest[1] == c
		case len(rest) > 2 && rest[1] == '-':
			n, fits = n+3, fits || min(rest[0], rest[2]) <= c && c <= max(rest[0], rest[2])
		default:
			n, fits = n+1, fits || rest[0] == c
		}
	}
	return min(n+1, len(pattern)), fits != negated
}
