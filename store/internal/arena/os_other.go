//go:build !linux

package arena

import "golang.org/x/sys/unix"

const adviceRelease = unix.MADV_FREE

// Only Linux takes advice on huge pages.

func forbidHugePages([]byte) {}

func allowHugePages([]byte) {}

func collapse([]byte) {}
