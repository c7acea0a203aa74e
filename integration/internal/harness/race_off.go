//go:build !race

package harness

// Race reports whether this program, and so every server it builds, has the race detector.
const Race = false
