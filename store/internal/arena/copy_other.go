//go:build !amd64

package arena

// Copy is copy on this architecture.
func Copy(dst, src []byte) { copy(dst, src) }
