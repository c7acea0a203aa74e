//go:build !amd64 && !arm64

package arena

// PrefetchByte does nothing on this architecture.
func PrefetchByte(*byte) {}
