//go:build !linux

package proc

// Activity is always zero on this system.
func (t *Tree) Activity() Activity { return Activity{} }

// KillJobs does nothing on this system.
func (t *Tree) KillJobs() {}
