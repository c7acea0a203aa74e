// Package acl decides who may log in, and what they may run. It does no I/O.
//
// Invariants:
//   - A User never changes; a rule makes a new one, and a list of rules applies whole or not at all.
//   - Only hashes of passwords are kept, and no error repeats a password.
//   - Whatever rules are accepted can be written as one line, which makes the same user again.
//   - Where Shoal knows less than Redis of how a command uses a key, it asks for more permission.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	// maxRules bounds a user's passwords, patterns and command rules together.
	maxRules = 10_000
	// maxSelectors bounds its selectors, each of which holds a table of the commands.
	maxSelectors = 1000
)

// User is a name with its passwords and permissions.
type User struct {
	Name string
	// Unrestricted is set if Check allows everything.
	Unrestricted bool

	enabled, noPass bool
	hashes          []string
	root            selector   // the rules outside parentheses
	selectors       []selector // which never change
}

// Open reports whether the user needs no password.
func (u *User) Open() bool { return u.enabled && u.noPass }

func hash(password string) string {
	sum := sha256.Sum256([]byte(password))
	return hex.EncodeToString(sum[:])
}

// Accepts reports whether the user can log in with a password.
func (u *User) Accepts(password string) bool {
	given, matches := []byte(hash(password)), 0
	for _, known := range u.hashes {
		matches |= subtle.ConstantTimeCompare(given, []byte(known))
	}
	return u.enabled && (u.noPass || matches == 1)
}

// with returns the user after more rules.
func (u User) with(v *Vocabulary, words []string) (*User, error) {
	rules, err := joinSelectors(words)
	if err != nil {
		return nil, err
	}
	u.hashes, u.root, u.selectors = slices.Clone(u.hashes), u.root.clone(), slices.Clone(u.selectors)
	for _, rule := range rules {
		err := u.apply(v, rule)
		if u.size() > maxRules {
			err = errTooManyRules
		}
		if err != nil {
			return nil, complaint(fmt.Sprintf("Error in ACL SETUSER modifier '%.128s': %v", withoutPassword(rule), err))
		}
	}
	u.root.compile(v)
	u.Unrestricted = u.root.unrestricted(v)
	return &u, nil
}

// joinSelectors makes one rule of the words from an opening parenthesis to a closing one.
func joinSelectors(words []string) (rules []string, err error) {
	for len(words) > 0 {
		last := 0
		if strings.HasPrefix(words[0], "(") {
			last = slices.IndexFunc(words, func(word string) bool { return strings.HasSuffix(word, ")") })
		}
		if last < 0 {
			return nil, complaint(fmt.Sprintf("Unmatched parenthesis in acl selector starting at '%.128s'.", withoutPassword(words[0])))
		}
		rules, words = append(rules, strings.Join(words[:last+1], " ")), words[last+1:]
	}
	return rules, nil
}

var passwordOnwards = regexp.MustCompile(`(?s)((?:^|[\s(])[<>]).*`)

func withoutPassword(rule string) string { return passwordOnwards.ReplaceAllString(rule, "$1...") }

func (u *User) size() int {
	n := len(u.hashes) + u.root.size()
	for i := range u.selectors {
		n += u.selectors[i].size()
	}
	return n
}

// all returns the selectors, the root first.
func (u *User) all() []selector { return append([]selector{u.root}, u.selectors...) }

// complaint is an error in Redis's words.
type complaint string

func (c complaint) Error() string { return string(c) }

const errSyntax complaint = "Syntax error"

var (
	errTooManyRules     = fmt.Errorf("a user may have %d passwords, patterns and command rules", maxRules)
	errTooManySelectors = fmt.Errorf("a user may have %d selectors", maxSelectors)
)

func (u *User) apply(v *Vocabulary, rule string) error {
	switch word := lower(rule); word {
	case "on", "off":
		u.enabled = word == "on"
	case "nopass", "resetpass":
		u.noPass, u.hashes = word == "nopass", nil
	case "reset":
		*u = User{Name: u.Name, root: newSelector(v)}
	case "clearselectors":
		u.selectors = nil
	case "sanitize-payload", "skip-sanitize-payload": // RESTORE always checks
	case "":
	default:
		return u.applyPrefixed(v, rule)
	}
	return nil
}

func (u *User) applyPrefixed(v *Vocabulary, rule string) error {
	switch kind, text := rule[0], rule[1:]; kind {
	case '>', '<':
		return u.changePassword(hash(text), kind == '>')
	case '#', '!':
		if len(text) != 2*sha256.Size || strings.Trim(text, "0123456789abcdef") != "" {
			return complaint("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
		}
		return u.changePassword(text, kind == '#')
	case '(':
		return u.addSelector(v, strings.TrimSuffix(text, ")"))
	}
	return u.root.apply(v, rule)
}

func (u *User) changePassword(hash string, add bool) error {
	switch at := slices.Index(u.hashes, hash); {
	case add && at < 0:
		u.hashes, u.noPass = append(u.hashes, hash), false
	case !add && at < 0:
		return complaint("The password you are trying to remove from the user does not exist")
	case !add:
		u.hashes = slices.Delete(u.hashes, at, at+1)
	}
	return nil
}

func (u *User) addSelector(v *Vocabulary, rules string) error {
	if len(u.selectors) == maxSelectors {
		return errTooManySelectors
	}
	s := newSelector(v)
	for rule := range strings.FieldsFuncSeq(rules, func(c rune) bool { return strings.ContainsRune(blanks, c) }) {
		if strings.HasSuffix(rule, ")") {
			return errSyntax // in a file it would end the selector
		}
		if err := s.apply(v, rule); err != nil {
			return err
		}
		if s.size() > maxRules {
			return errTooManyRules
		}
	}
	s.compile(v)
	u.selectors = append(u.selectors, s)
	return nil
}

const blanks = " \t\n\v\f\r"

// isWord reports whether text can stand in a line of an ACL file.
func isWord(text string) bool { return !strings.ContainsAny(text, blanks+"\x00") }

// lower changes ASCII letters only, as Redis does.
func lower(text string) string {
	changed := []byte(text)
	for i, c := range changed {
		if 'A' <= c && c <= 'Z' {
			changed[i] += 'a' - 'A'
		}
	}
	return string(changed)
}
