package shell

import (
	"context"

	"github.com/wakeful/wakeful/internal/guest/proc"
)

// A Supervisor observes and restricts the commands that run under a context.
type Supervisor struct {
	// Began is called with each command's job before the command starts.
	Began func(proc.Job)
	// NoWrites makes a command's writes to files fail. It can still remove them.
	NoWrites bool
}

type supervisorKey struct{}

// Supervise returns a context whose commands have a supervisor.
func Supervise(ctx context.Context, s Supervisor) context.Context {
	return context.WithValue(ctx, supervisorKey{}, s)
}

// With SIGXFSZ ignored, a write fails with an error and does not kill the writer,
// which may be the shell.
const (
	forbidWrites = `\builtin trap '' XFSZ;\builtin ulimit -S -f 0` + "\n"
	allowWrites  = `\builtin trap - XFSZ;\builtin ulimit -S -f hard` + "\n"
)

// supervise tells ctx's supervisor of the command that b is about to run, and
// returns the script that must come before the command.
func (b *bash) supervise(ctx context.Context) string {
	s, ok := ctx.Value(supervisorKey{}).(Supervisor)
	if ok {
		s.Began(b.process.Job())
	}
	wasForbidden := b.noWrites
	b.noWrites = s.NoWrites
	switch {
	case s.NoWrites:
		return forbidWrites
	case wasForbidden:
		return allowWrites
	}
	return ""
}
