package acl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store"
)

// Default is the user of a client that names none.
const Default = "default"

// Account is what a client logs in to. It follows the changes to its user.
type Account struct {
	user    atomic.Pointer[User]
	deleted atomic.Bool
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
	commands []*store.Command
	channels func() string // the rule that a new user begins with
	standard Account       // of Default, which is never deleted

	mu       sync.Mutex
	accounts map[string]*Account
}

// NewRegistry returns a Registry in which nobody can log in until Load is called.
func NewRegistry(commands []*store.Command, channels func() string) *Registry {
	r := &Registry{commands: commands, channels: channels}
	r.standard.user.Store(r.blank(Default))
	r.accounts = map[string]*Account{Default: &r.standard}
	return r
}

func (r *Registry) blank(name string) *User {
	return r.must(&User{Name: name}, "reset", r.channels())
}

func (r *Registry) must(u *User, rules ...string) *User {
	next, err := u.with(r.commands, rules)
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

func (r *Registry) put(u *User) {
	if r.accounts[u.Name] == nil {
		r.accounts[u.Name] = new(Account)
	}
	r.accounts[u.Name].user.Store(u)
}

// Set applies rules to a user, whom it makes if need be.
func (r *Registry) Set(name string, rules []string) error {
	if name == "" || !isWord(name) {
		return complaint("Usernames can't contain spaces or null characters")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.blank(name)
	if account := r.accounts[name]; account != nil {
		old = account.User()
	}
	next, err := old.with(r.commands, rules)
	if err == nil {
		r.put(next)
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
}

// Plain returns the default user of a node that has only requirepass.
func (r *Registry) Plain(password string) *User {
	return r.must(r.blank(Default), append(passwordRules(password), "on", "~*", "&*", "+@all")...)
}

// Delete removes users, and returns how many there were.
func (r *Registry) Delete(names []string) (deleted int, err error) {
	if slices.Contains(names, Default) {
		return 0, complaint("The 'default' user cannot be removed")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		if account := r.accounts[name]; account != nil {
			account.delete()
			delete(r.accounts, name)
			deleted++
		}
	}
	return deleted, nil
}

// Load replaces all users, or none, with those of lines such as "user NAME RULE...".
// password is requirepass, which holds unless the lines give the default user another.
func (r *Registry) Load(lines []string, password string) error {
	users := map[string]*User{}
	for i, line := range lines {
		words := strings.FieldsFunc(line, func(c rune) bool { return !isWord(string(c)) })
		var err error
		switch {
		case len(words) == 0 || words[0][0] == '#':
		case len(words) < 2 || !strings.EqualFold(words[0], "user"):
			err = complaint("a line must begin with user and a name")
		case users[words[1]] != nil:
			err = fmt.Errorf("user %q is defined twice", words[1])
		default:
			users[words[1]], err = r.blank(words[1]).with(r.commands, words[2:])
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	if users[Default] == nil {
		users[Default] = r.Plain(password)
	} else if password != "" && len(users[Default].hashes) == 0 {
		users[Default] = r.must(users[Default], passwordRules(password)...)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	for name, account := range r.accounts {
		if users[name] == nil {
			account.delete()
			delete(r.accounts, name)
		}
	}
	for _, u := range users {
		r.put(u)
	}
	return nil
}
