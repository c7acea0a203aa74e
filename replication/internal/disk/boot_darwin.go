package disk

import "syscall"

// BootID names this boot of the machine, or is empty if that cannot be told.
// What a killed process wrote is still there as long as the name is the same.
func BootID() string {
	id, _ := syscall.Sysctl("kern.bootsessionuuid")
	return id
}
