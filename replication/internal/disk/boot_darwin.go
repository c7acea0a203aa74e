package disk

import "syscall"

// BootID implements FS.
func (OS) BootID() string {
	id, _ := syscall.Sysctl("kern.bootsessionuuid")
	return id
}
