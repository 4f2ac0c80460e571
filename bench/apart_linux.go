package main

import "syscall"

// apart shields a child from Ctrl-C, so that it can still be asked to clean up. The child dies
// with this process.
func apart() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
