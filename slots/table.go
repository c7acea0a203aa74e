package slots

// Claim says that a shard took a range of slots at an epoch, which is at least 1.
type Claim struct {
	Range
	Epoch uint64 `json:"epoch"`
}

// Table records the owner of every slot. In the zero Table no slot has one.
type Table struct {
	owner [Count]string
	epoch [Count]uint64
}

// Merge gives shard every claimed slot for which it has the highest epoch so
// far. At equal epochs the lower shard id wins.
func (t *Table) Merge(shard string, claims []Claim) {
	for _, c := range claims {
		for slot := c.First; slot <= c.Last; slot++ {
			if t.Yields(slot, shard, c.Epoch) {
				t.owner[slot], t.epoch[slot] = shard, c.Epoch
			}
		}
	}
}

// Yields reports whether a shard's claim to slot at epoch stands against the table.
func (t *Table) Yields(slot int, shard string, epoch uint64) bool {
	return epoch > t.epoch[slot] || epoch == t.epoch[slot] && shard <= t.owner[slot]
}

// Owner returns the shard that owns slot, or "" if none does.
func (t *Table) Owner(slot int) string { return t.owner[slot] }

// Ranges returns each owner's slots as the fewest ranges, in order.
func (t *Table) Ranges() map[string][]Range {
	ranges := map[string][]Range{}
	first := 0
	for slot, owner := range &t.owner {
		if slot+1 < Count && t.owner[slot+1] == owner {
			continue
		}
		if owner != "" {
			ranges[owner] = append(ranges[owner], Range{First: first, Last: slot})
		}
		first = slot + 1
	}
	return ranges
}
