package hash

import "github.com/shoal-cache/shoal/store/internal/core"

// Get returns a field's value, valid until the hash changes, for SORT. It finds none in a key of another type.
func Get(tx *core.Tx, key, name []byte) (value []byte, found bool) {
	h, err := open(tx, key)
	if err != nil {
		return nil, false
	}
	h.it.CountRead()
	f, found := h.get(name)
	return f.value, found
}
