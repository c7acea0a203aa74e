package replication

import (
	"github.com/shoal-cache/shoal/replication/internal/recovery"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// Bootstrap describes a generation that this node is about to bootstrap.
type Bootstrap struct {
	Shard      string
	Generation uint64
	// Meta is the newest that the founder knows of. A member that was away may not know the last.
	Meta []byte
	// MachineMeta goes with the data in the machine. It is nil if no data is kept.
	MachineMeta []byte
	// TakeOver says that no other member was asked.
	TakeOver bool
	// GenerationNumber is the part of Generation that counts. Another try to bootstrap has the same.
	GenerationNumber uint64
	// MayLackWrites says that data is kept, but perhaps not the last writes that were acknowledged.
	MayLackWrites bool
}

// bootstrapMeta returns the meta that a new generation starts with. It needs mu, and the
// machine must hold the data that the generation starts with.
func (lm *localMember) bootstrapMeta(generation roster.Generation, meta []byte, data recovery.Data, takeOver bool) []byte {
	if lm.host.opts.OnBootstrap == nil {
		return meta
	}
	f := Bootstrap{Shard: lm.shard, Generation: uint64(generation), Meta: meta, TakeOver: takeOver, GenerationNumber: generation.Number()}
	// A power cut takes no acknowledged write from a log that is always synced.
	f.MayLackWrites = data == recovery.MostComplete && (takeOver || lm.host.opts.Durability != SyncAlways)
	if data != recovery.Empty {
		f.MachineMeta = lm.state.Log.GroupState().Meta
	}
	if takeOver && meta == nil {
		saved, _ := lm.file.Get()
		f.Meta = saved.GroupState.Meta
	}
	return lm.host.opts.OnBootstrap(f)
}
