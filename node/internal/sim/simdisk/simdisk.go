// Package simdisk is a file system in memory that can be slow, full or broken, and
// that at a power cut loses, page by page, some of what was not synced.
package simdisk

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"
)

const pageSize = 4096

// Trouble is what is wrong with a Disk.
type Trouble struct {
	SyncTime      time.Duration
	Full          bool // no file can be made, or grow
	Broken        bool // every change and every sync fails
	NoDescriptors bool // nothing can be opened
}

// Defect is a way in which a Disk misleads the node on it, as if the node had left out a precaution.
type Defect string

// The defects.
const (
	NoSync      Defect = "no fsync"      // the sync of a log segment does nothing
	NoBootCheck Defect = "no boot check" // a reboot cannot be seen
)

// inode is a file or a directory, both as it is and as a power cut would at worst leave it.
type inode struct {
	data, syncedData []byte
	cleanUpTo        int // data and syncedData are equal up to here

	children, syncedChildren map[string]*inode // nil for a file
}

func newDirectory() *inode {
	return &inode{children: map[string]*inode{}, syncedChildren: map[string]*inode{}}
}

func (n *inode) sync() {
	n.syncedChildren = maps.Clone(n.children)
	n.syncedData = append(n.syncedData[:n.cleanUpTo], n.data[n.cleanUpTo:]...)
	n.cleanUpTo = len(n.data)
}

// Disk is safe for concurrent use.
type Disk struct {
	defect Defect

	mu       sync.Mutex
	root     *inode
	boots    int
	troubles []*Trouble
}

// New returns a Disk that holds one empty directory, "/".
func New(defect Defect) *Disk { return &Disk{defect: defect, root: newDirectory()} }

// Afflict adds to the Disk's troubles, until cure is called.
func (d *Disk) Afflict(t Trouble) (cure func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.troubles = append(d.troubles, &t)
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.troubles = slices.DeleteFunc(d.troubles, func(other *Trouble) bool { return other == &t })
	}
}

// trouble adds up the Disk's troubles. It needs mu.
func (d *Disk) trouble() (sum Trouble) {
	for _, t := range d.troubles {
		sum.SyncTime = max(sum.SyncTime, t.SyncTime)
		sum.Full = sum.Full || t.Full
		sum.Broken = sum.Broken || t.Broken
		sum.NoDescriptors = sum.NoDescriptors || t.NoDescriptors
	}
	return sum
}

// Copy returns a Disk of another machine, with the files that this one has now.
func (d *Disk) Copy() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	const otherMachine = 1 << 20
	return &Disk{defect: d.defect, root: d.root.copy(), boots: d.boots + otherMachine}
}

func (n *inode) copy() *inode {
	c := &inode{data: slices.Clone(n.data), children: maps.Clone(n.children)}
	for name, child := range c.children {
		c.children[name] = child.copy()
	}
	c.sync()
	return c
}

// CutPower decides what becomes of all that was not synced, and begins a new boot. Kill the Mount first.
func (d *Disk) CutPower(random *rand.Rand) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Half of the cuts save nothing, since that leaves no trace by which to notice the loss.
	chance := max(0, 2*random.Float64()-1)
	d.root = d.root.afterPowerCut(func() bool { return random.Float64() < chance })
	d.boots++
}

func (n *inode) afterPowerCut(reachedDisk func() bool) *inode {
	after := &inode{data: slices.Clone(n.syncedData), children: maps.Clone(n.syncedChildren)}
	if len(n.data) != len(n.syncedData) && reachedDisk() {
		after.data = resize(after.data, len(n.data))
	}
	for at := n.cleanUpTo / pageSize * pageSize; at < min(len(n.data), len(after.data)); at += pageSize {
		if reachedDisk() {
			copy(after.data[at:], n.data[at:min(at+pageSize, len(n.data))])
		}
	}
	for name := range n.syncedChildren {
		if n.children[name] == nil && reachedDisk() {
			delete(after.children, name)
		}
	}
	for name, child := range n.children {
		if reachedDisk() {
			after.children[name] = child
		}
	}
	for name, child := range after.children {
		after.children[name] = child.afterPowerCut(reachedDisk)
	}
	after.sync()
	return after
}

func resize(data []byte, size int) []byte {
	if size <= len(data) {
		return data[:size]
	}
	return append(data, make([]byte, size-len(data))...)
}

// BootID names the present boot.
func (m *Mount) BootID() string {
	m.disk.mu.Lock()
	defer m.disk.mu.Unlock()
	if m.disk.defect == NoBootCheck {
		return "always the same"
	}
	return strconv.Itoa(m.disk.boots)
}
