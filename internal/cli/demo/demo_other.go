//go:build !linux

package demo

import "syscall"

// demoChild sets nothing here, because the server will exit at once saying that it needs Linux.
func demoChild() *syscall.SysProcAttr { return nil }
