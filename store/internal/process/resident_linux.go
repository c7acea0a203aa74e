package process

import (
	"fmt"
	"os"
)

// Resident returns the process's resident size, or 0 if the system does not tell.
func Resident() int64 {
	var mapped, resident int64
	text, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(text), &mapped, &resident)
	return resident * int64(os.Getpagesize())
}
