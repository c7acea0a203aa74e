//go:build !linux

package pages

// PreferHuge does nothing outside Linux.
func PreferHuge([]byte) {}
