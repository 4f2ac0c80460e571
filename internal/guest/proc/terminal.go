package proc

import (
	"os"
	"syscall"
)

// StartOnTerminal is [Tree.Start] for a program that has terminal as its controlling terminal,
// and as its standard input, output and error. Its descriptor 3 is extra.
func (t *Tree) StartOnTerminal(path string, argv []string, dir string, env []string, terminal, extra *os.File) (*Process, error) {
	fd := terminal.Fd()
	attr := &syscall.ProcAttr{Dir: dir, Env: env, Files: []uintptr{fd, fd, fd, extra.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: true}}
	return t.start(path, argv, attr)
}
