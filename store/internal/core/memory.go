package core

import (
	"cmp"

	"github.com/shoal-cache/shoal/store/internal/process"
)

// Memory says where a process's memory is, in bytes.
type Memory struct {
	Used     int64 // what counts toward maxmemory: Dataset, Index, Ghosts and the libraries of functions
	Peak     int64 // of Used
	Dataset  int64 // keys and values, with their headers and rounding
	Index    int64
	Ghosts   int64 // the counts of evicted keys
	Objects  int64 // the part of Dataset that is on the Go heap
	Holes    int64 // freed, and not yet given back
	Runtime  int64 // held by Go apart from what is Used: buffers, logs, stacks and garbage
	Resident int64
}

// used returns the memory that counts toward the limit.
func (db *DB) used() int64 {
	return db.memory.Load().Used() + db.objectBytes.Load() + db.ghostBytes() + db.annexBytes.Load()
}

func (db *DB) ghostBytes() int64 { return db.ghosts.Load().Bytes() }

func (db *DB) notePeak() int64 {
	peak := max(db.peak.Load(), db.used())
	db.peak.Store(peak)
	return peak
}

// Memory measures the process. It takes no lock.
func (db *DB) Memory() Memory {
	mem := db.memory.Load()
	offHeap, held := mem.Used(), process.ReadHeap().Held
	m := Memory{Index: mem.IndexBytes(), Ghosts: db.ghostBytes(), Objects: db.objectBytes.Load(), Holes: mem.Waste()}
	heapUsed := m.Objects + m.Ghosts + db.annexBytes.Load()
	m.Used, m.Dataset = offHeap+heapUsed, offHeap+m.Objects-m.Index
	m.Peak, m.Runtime = max(db.notePeak(), m.Used), max(held-heapUsed, 0)
	m.Resident = cmp.Or(process.Resident(), offHeap+m.Holes+held)
	return m
}

// Purge has Maintain give back every hole, however small.
func (db *DB) Purge() { db.purging.Store(true) }
