//go:build !linux

package entry

func preferHugePages([]byte) {}
