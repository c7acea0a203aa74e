package acl

import (
	"slices"
	"strings"
)

// Each node has its own users. So the client of a proxy port takes its rights along to the owners.

// Rights returns the user's name and what it may do, without its passwords.
func (u *User) Rights() string {
	open := *u
	open.hashes = nil
	return open.Line()
}

// Visitor returns an account with the given Rights, which the Registry does not list.
func (r *Registry) Visitor(rights string) (*Account, error) {
	words := slices.DeleteFunc(strings.Split(rights, " "), func(word string) bool { return word == "" })
	if len(words) == 0 {
		return nil, complaint("a user needs a name")
	}
	user, err := r.blank(words[0]).with(r.vocabulary, words[1:])
	if err != nil {
		return nil, err
	}
	account := new(Account)
	account.user.Store(user)
	return account, nil
}
