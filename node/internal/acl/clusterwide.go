package acl

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"
)

// This file lets users that are set for the whole cluster outrank a node's own.
// Such a user travels as its Rules, which hold only hashes of passwords.

// Rules returns what would make the user anew.
func (u *User) Rules() string { return strings.TrimPrefix(u.Line(), u.Name+" ") }

func (r *Registry) fromRules(name, rules string) (*User, error) {
	if name == "" || !isWord(name) {
		return nil, errBadName
	}
	return r.blank(name).with(r.vocabulary, strings.FieldsFunc(rules, func(c rune) bool { return strings.ContainsRune(blanks, c) }))
}

// Draft returns the Rules of a user who has those in base, and then more. It changes nothing.
func (r *Registry) Draft(name, base string, more []string) (string, error) {
	u, err := r.fromRules(name, base)
	if err == nil {
		u, err = u.with(r.vocabulary, more)
	}
	if err != nil {
		return "", err
	}
	return u.Rules(), nil
}

// CheckDeletable returns why a name cannot be that of a deleted user.
func CheckDeletable(name string) error {
	switch {
	case name == Default:
		return errKeepDefault
	case name == "" || !isWord(name):
		return errBadName
	}
	return nil
}

// Impose gives a user the cluster's Rules, which Load then leaves in force. If this build
// cannot read them, as when a later one wrote them, it says so and lets nobody in as that user.
func (r *Registry) Impose(name, rules string) error {
	u, err := r.fromRules(name, rules)
	if err != nil {
		u, err = r.blank(name), fmt.Errorf("user %q is off: %w", name, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setAside(name)
	r.imposed[name] = u
	r.put(u)
	return err
}

// Banish deletes a user, whom Load then does not bring back.
func (r *Registry) Banish(name string) error {
	if err := CheckDeletable(name); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setAside(name)
	r.imposed[name] = nil
	r.remove(name)
	return nil
}

// Release deletes the users that the node has only by Impose. Its own return with the
// next Load and no sooner, since the cluster may have had a reason to change or delete them.
func (r *Registry) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name := range r.imposed {
		if r.outranked[name] == nil {
			r.remove(name)
			delete(r.outranked, name)
		}
	}
	clear(r.imposed)
}

// setAside keeps the node's own user when the cluster first speaks of its name. It needs mu.
func (r *Registry) setAside(name string) {
	if _, done := r.outranked[name]; done {
		return
	}
	r.outranked[name] = nil
	if account := r.accounts[name]; account != nil {
		r.outranked[name] = account.User()
	}
}

// noteOwn follows a change that was made for this node alone. A nil user was deleted. It needs mu.
func (r *Registry) noteOwn(name string, u *User) {
	if _, outranked := r.outranked[name]; outranked {
		r.outranked[name] = u
	}
}

// OwnUsers returns, by name, the users that the node would have by itself. Only these belong in its files.
// A copy of the cluster's user there would outlive its deletion, on a node that leaves or loses its directory.
func (r *Registry) OwnUsers() []*User {
	r.mu.Lock()
	defer r.mu.Unlock()
	users := map[string]*User{}
	for name, account := range r.accounts {
		users[name] = account.User()
	}
	overlay(users, r.outranked)
	return slices.SortedFunc(maps.Values(users), func(a, b *User) int { return strings.Compare(a.Name, b.Name) })
}

// outrank puts the cluster's users among those of a file. It needs mu.
func (r *Registry) outrank(users map[string]*User) {
	clear(r.outranked)
	for name := range r.imposed {
		r.outranked[name] = users[name]
	}
	overlay(users, r.imposed)
}

// overlay puts others in the place of users, and removes those for which it has nil.
func overlay(users, others map[string]*User) {
	maps.Copy(users, others)
	maps.DeleteFunc(users, func(_ string, u *User) bool { return u == nil })
}

// Fingerprint is equal for equal Rules.
func Fingerprint(rules string) string { return strconv.FormatUint(xxhash.Sum64String(rules), 16) }

// Fingerprints returns that of each user, by name.
func (r *Registry) Fingerprints() map[string]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := map[string]string{}
	for name, account := range r.accounts {
		if account.fingerprint == "" {
			account.fingerprint = Fingerprint(account.User().Rules())
		}
		all[name] = account.fingerprint
	}
	return all
}
