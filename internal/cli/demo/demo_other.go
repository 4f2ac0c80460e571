//go:build !linux

package demo

import "syscall"

// demoChild asks for nothing, since the server will only say that it needs Linux.
func demoChild() *syscall.SysProcAttr { return nil }
