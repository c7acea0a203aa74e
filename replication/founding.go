package replication

import "github.com/shoal-cache/shoal/replication/internal/roster"

// Founding describes a generation that this node is about to found.
type Founding struct {
	Shard      string
	Generation uint64
	// Meta is the newest that the founder knows of. A member that was away may not know the last.
	Meta []byte
	// MachineMeta goes with the data in the machine. It is nil if no data is kept.
	MachineMeta []byte
	// TakeOver says that no other member was asked.
	TakeOver bool
}

// foundingMeta returns the meta that a new generation starts with. It needs mu, and the
// machine must hold the data that the generation starts with.
func (s *seat) foundingMeta(generation roster.Generation, meta []byte, keepData, takeOver bool) []byte {
	if s.host.opts.OnFounding == nil {
		return meta
	}
	f := Founding{Shard: s.shard, Generation: uint64(generation), Meta: meta, TakeOver: takeOver}
	if keepData {
		f.MachineMeta = s.state.Log.Facts().Meta
	}
	if takeOver && meta == nil {
		saved, _ := s.record.Get()
		f.Meta = saved.Facts.Meta
	}
	return s.host.opts.OnFounding(f)
}
