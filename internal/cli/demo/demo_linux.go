package demo

import "syscall"

// demoChild keeps the terminal's signals from the demo's server, and ends it
// even if the demo is killed.
func demoChild() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
