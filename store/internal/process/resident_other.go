//go:build !linux

package process

// Resident returns 0: only Linux tells the resident size without cgo.
func Resident() int64 { return 0 }
