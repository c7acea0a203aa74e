package store

// DatabaseSlot returns the slot that holds a database other than 0.
func DatabaseSlot(database int) int { return database }
