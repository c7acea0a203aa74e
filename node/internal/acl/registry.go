package acl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/node/internal/config"
)

// Default is the user of a client that names none.
const Default = "default"

// Account is what a client logs in to. It follows the changes to its user.
type Account struct {
	user    atomic.Pointer[User]
	deleted atomic.Bool
	// fingerprint is that of user, or "" until it is asked for. Registry.mu guards it.
	fingerprint string
}

// User returns the rules in force. Once the account is deleted they allow nothing.
func (a *Account) User() *User { return a.user.Load() }

// Deleted reports whether the account's clients must go.
func (a *Account) Deleted() bool { return a.deleted.Load() }

func (a *Account) delete() {
	a.user.Store(&User{Name: a.User().Name})
	a.deleted.Store(true)
}

// Registry holds a node's users.
type Registry struct {
	vocabulary *Vocabulary
	standard   Account // of Default, which is never deleted

	mu       sync.Mutex
	accounts map[string]*Account
	imposed  map[string]*User // by the cluster; nil for one that it has deleted
	// outranked has the node's own user for each name that the cluster has spoken of, or nil if it has none.
	outranked map[string]*User
}

// NewRegistry returns a Registry in which nobody can log in until Load is called.
func NewRegistry(v Vocabulary) *Registry {
	r := &Registry{vocabulary: &v, imposed: map[string]*User{}, outranked: map[string]*User{}}
	r.standard.user.Store(r.blank(Default))
	r.accounts = map[string]*Account{Default: &r.standard}
	return r
}

func (r *Registry) blank(name string) *User {
	return r.must(&User{Name: name}, "reset")
}

func (r *Registry) must(u *User, rules ...string) *User {
	next, err := u.with(r.vocabulary, rules)
	if err != nil {
		panic("acl: " + err.Error())
	}
	return next
}

// Standard returns the account of the default user.
func (r *Registry) Standard() *Account { return &r.standard }

// Find returns an account, or nil.
func (r *Registry) Find(name string) *Account {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accounts[name]
}

// Login returns the account that a password opens, or nil.
func (r *Registry) Login(name, password string) *Account {
	account := r.Find(name)
	// The password is hashed for an unknown name too, so that time does not tell.
	if cmp.Or(account, &r.standard).User().Accepts(password) {
		return account
	}
	return nil
}

// Users returns all users, by name.
func (r *Registry) Users() (users []*User) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(r.accounts)) {
		users = append(users, r.accounts[name].User())
	}
	return users
}

// AbsentNames returns the commands that rules name and the node lacks.
func (r *Registry) AbsentNames() (names []string) {
	for _, u := range r.Users() {
		names = append(names, u.absentNames(r.vocabulary)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Registry) put(u *User) {
	if r.accounts[u.Name] == nil {
		r.accounts[u.Name] = new(Account)
	}
	r.accounts[u.Name].user.Store(u)
	r.accounts[u.Name].fingerprint = ""
}

// remove reports whether there was such a user.
func (r *Registry) remove(name string) bool {
	account := r.accounts[name]
	if account != nil {
		account.delete()
		delete(r.accounts, name)
	}
	return account != nil
}

const (
	errBadName     complaint = "Usernames can't contain spaces or null characters"
	errKeepDefault complaint = "The 'default' user cannot be removed"
)

// Set applies rules to a user, whom it makes if need be.
func (r *Registry) Set(name string, rules []string) error {
	if name == "" || !isWord(name) {
		return errBadName
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.blank(name)
	if account := r.accounts[name]; account != nil {
		old = account.User()
	}
	next, err := old.with(r.vocabulary, rules)
	if err == nil {
		r.put(next)
		r.noteOwn(name, next)
	}
	return err
}

func passwordRules(password string) []string {
	if password == "" {
		return []string{"nopass"}
	}
	return []string{"resetpass", ">" + password}
}

// Require makes password the default user's only one. "" means that none is needed.
func (r *Registry) Require(password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.put(r.must(r.standard.User(), passwordRules(password)...))
	if own := r.outranked[Default]; own != nil {
		r.noteOwn(Default, r.must(own, passwordRules(password)...))
	}
}

// Plain returns the default user of a node that has only requirepass.
func (r *Registry) Plain(password string) *User {
	return r.must(r.blank(Default), append(passwordRules(password), "on", "~*", "&*", "+@all")...)
}

// Delete removes users, and returns how many there were.
func (r *Registry) Delete(names []string) (deleted int, err error) {
	if slices.Contains(names, Default) {
		return 0, errKeepDefault
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		if r.remove(name) {
			deleted++
		}
		r.noteOwn(name, nil)
	}
	return deleted, nil
}

// read returns the users of lines such as "user NAME RULE...", or what is wrong with each line.
func (r *Registry) read(lines []config.Line) (map[string]*User, error) {
	var faults config.Faults
	users := map[string]*User{}
	for _, line := range lines {
		if len(line.Words) < 2 || !strings.EqualFold(line.Words[0], "user") {
			faults.Add(line.Where, complaint("a line must begin with user, a plain space and a name"))
			continue
		}
		var err error
		name := line.Words[1]
		if _, again := users[name]; again {
			err = fmt.Errorf("user %q is defined twice", name)
		} else if !isWord(name) {
			err = errBadName
		} else {
			users[name], err = r.blank(name).with(r.vocabulary, line.Words[2:])
		}
		faults.Add(line.Where, err)
	}
	return users, faults.Err()
}

// Load replaces all users, or none, with those of lines.
// password is requirepass, which holds unless the lines give the default user another.
func (r *Registry) Load(lines []config.Line, password string) error {
	users, err := r.read(lines)
	if err != nil {
		return err
	}
	if users[Default] == nil {
		users[Default] = r.Plain(password)
	} else if password != "" && len(users[Default].hashes) == 0 {
		users[Default] = r.must(users[Default], passwordRules(password)...)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.outrank(users)
	for name := range r.accounts {
		if users[name] == nil {
			r.remove(name)
		}
	}
	for _, u := range users {
		r.put(u)
	}
	return nil
}
