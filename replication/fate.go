package replication

// Fate is what is known of a record that was appended to a Stream.
type Fate uint8

const (
	// Pending means that the record may yet commit, and that it is worth waiting.
	Pending Fate = iota
	// Committed means that the record, and every one before it, is safe.
	Committed
	// Void means that the record never took effect and never will.
	Void
	// Unknown means that the record may or may not take effect.
	Unknown
)

// Waiter is told when a record's fate is no longer Pending.
type Waiter interface {
	// Settled runs on the goroutine that commits records, so it must not block.
	Settled()
}
