package arena

import "unsafe"

// These give a second view of memory that is not the Arena's. They are here so that
// the store's unsafe code is in one place.

// BytesOf returns the bytes of a string without copying them. They must not be changed.
func BytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// StringOf returns a string that is valid as long as the bytes do not change.
func StringOf(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// PrefetchValue starts loading the first cache line of *p.
func PrefetchValue[T any](p *T) { PrefetchByte((*byte)(unsafe.Pointer(p))) }

// SizeOf returns the size of a T. Unlike reflect's, it is known when the caller is compiled.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }
