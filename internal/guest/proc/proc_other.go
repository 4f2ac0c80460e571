//go:build !linux

package proc

import "errors"

// Own fails: following a process tree needs Linux.
func Own() (*Tree, error) { return nil, errors.New("a guest runs only on Linux") }

// Close does nothing on this system.
func (t *Tree) Close() {}

// Mark does nothing on this system.
func (p *Process) Mark() (kill func() bool) { return func() bool { return false } }

// Running is always false on this system.
func (p *Process) Running() bool { return false }

// FileLimit returns most on this system.
func (p *Process) FileLimit(most uint64) uint64 { return most }

func lowerPriority(int) {}
