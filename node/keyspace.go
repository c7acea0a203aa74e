package node

import (
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func (n *Node) openStore() {
	n.store = store.New(store.Options{})
	n.closers = append(n.closers, func() error { n.store.Close(); return nil })
}

// keyspace has replication copy the store a slot at a time.
type keyspace struct{ *store.Store }

func (keyspace) Parts() int    { return slots.Count }
func (k keyspace) Empty() bool { return k.Len() == 0 }

func (k keyspace) Dump(slot int, dst []byte) ([]byte, uint64) { return k.DumpSlot(slot, dst) }

func (k keyspace) Load(slot int, image []byte, stamp uint64) error {
	return k.LoadSlot(slot, image, stamp)
}
