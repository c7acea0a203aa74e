//go:build amd64 || arm64

package arena

// PrefetchByte starts loading the cache line of p, and does not wait for it.
//
//go:noescape
func PrefetchByte(p *byte)
