package clusterwide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Kind says what an entry is about. A node keeps and passes on the kinds that it does not know.
type Kind string

// The kinds.
const (
	// Setting is a directive, under its main name, with its value as CONFIG GET shows it.
	Setting Kind = "setting"
	// User is an ACL user, with the rules that would make it anew.
	User Kind = "user"
	// DrainedHost has the IP address of one as its name.
	DrainedHost Kind = "drained host"
)

// Edit is a change to one entry.
type Edit struct {
	Kind  Kind   `json:"kind"`
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
	// Deleted entries are kept, so that a node that was away cannot bring their old value back.
	Deleted bool `json:"deleted,omitempty"`
}

// Entry is the last Edit of one name. It reads the same on every node.
type Entry struct {
	Edit
	// Version is higher for a later change.
	Version uint64 `json:"version"`
	// Node is the id of the node that made the change, and Time is what its clock said.
	Node string    `json:"node"`
	Time time.Time `json:"time"`
}

// Describe says what changed, for a log or an event. It leaves out a user's rules, and no Setting is a secret.
func (e Edit) Describe() string {
	switch {
	case e.Kind == Setting && e.Deleted:
		return e.Name + " was unset"
	case e.Kind == Setting:
		return fmt.Sprintf("%s was set to %q", e.Name, e.Value)
	case e.Kind == DrainedHost && e.Deleted:
		return "host " + e.Name + " was undrained"
	case e.Kind == DrainedHost:
		return "host " + e.Name + " was drained"
	case e.Deleted:
		return fmt.Sprintf("%s %q was deleted", e.Kind, e.Name)
	}
	return fmt.Sprintf("%s %q was set", e.Kind, e.Name)
}

// supersedes reports whether e is later than old. Versions are equal only if they were made in different clusters.
func (e Entry) supersedes(old Entry) bool {
	return cmp.Or(cmp.Compare(e.Version, old.Version), cmp.Compare(e.Node, old.Node)) > 0
}

type key struct {
	kind Kind
	name string
}

// Entries is all the entries at one moment. It never changes. The zero Entries is empty.
type Entries struct{ byKey map[key]Entry }

// Get returns the value of an entry, unless there is none or it was deleted.
func (es Entries) Get(kind Kind, name string) (value string, ok bool) {
	e, ok := es.byKey[key{kind, name}]
	return e.Value, ok && !e.Deleted
}

// Find returns an entry, which may be a deleted one.
func (es Entries) Find(kind Kind, name string) (Entry, bool) {
	e, ok := es.byKey[key{kind, name}]
	return e, ok
}

// Values returns the values of one kind by name, without the deleted ones.
func (es Entries) Values(kind Kind) map[string]string {
	values := map[string]string{}
	for _, e := range es.byKey {
		if e.Kind == kind && !e.Deleted {
			values[e.Name] = e.Value
		}
	}
	return values
}

// All returns every entry, deleted or not, by kind and name.
func (es Entries) All() []Entry {
	return slices.SortedFunc(maps.Values(es.byKey), func(a, b Entry) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}

// Digest is equal on two nodes when they have the same entries. It is empty if there are none.
func (es Entries) Digest() string {
	if len(es.byKey) == 0 {
		return ""
	}
	var sum uint64
	for _, e := range es.byKey {
		sum += xxhash.Sum64(fmt.Appendf(nil, "%q %q %d %s", e.Kind, e.Name, e.Version, e.Node))
	}
	return strconv.FormatUint(sum, 16)
}

// merged returns es with the later ones of others, and which those were. The order in which entries arrive does not matter.
func (es Entries) merged(others []Entry) (next Entries, news []Entry) {
	next.byKey = make(map[key]Entry, len(es.byKey))
	maps.Copy(next.byKey, es.byKey)
	for _, e := range others {
		if k := (key{e.Kind, e.Name}); e.supersedes(next.byKey[k]) {
			next.byKey[k], news = e, append(news, e)
		}
	}
	return next, news
}

// size is about what the entries take in a message or a file.
func (es Entries) size() (bytes int) {
	const overhead = 150
	for _, e := range es.byKey {
		bytes += len(e.Name) + len(e.Value) + overhead
	}
	return bytes
}
