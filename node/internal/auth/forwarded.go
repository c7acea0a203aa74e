package auth

import (
	"sync"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/caller"
)

// maxVisitors bounds the accounts that are kept so as not to parse the same rights for every client.
const maxVisitors = 64

type visitors struct {
	mu       sync.Mutex
	byRights map[string]*acl.Account
}

// Assume makes a forwarded caller act with the acl.User.Rights that its entry node has given it.
func (s *Service) Assume(c *caller.Caller, rights string) (err error) {
	v := &s.visitors
	v.mu.Lock()
	defer v.mu.Unlock()
	account := v.byRights[rights]
	if account == nil {
		if account, err = s.users.Load().Visitor(rights); err != nil {
			return err
		}
		if v.byRights == nil || len(v.byRights) >= maxVisitors {
			v.byRights = map[string]*acl.Account{}
		}
		v.byRights[rights] = account
	}
	c.Account.Store(account)
	return nil
}
