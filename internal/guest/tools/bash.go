package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/wakeful/wakeful/internal/guest/toolspec"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	defaultTimeout = 10 * time.Minute
	maxTimeout     = 24 * time.Hour
)

func bash(ctx context.Context, s *Set, caller Caller, in toolspec.Input) (sandbox.Result, error) {
	if in["command"] == nil && !in.Bool("restart") {
		return sandbox.Result{}, errors.New(`invalid input for bash: the field "command" is required unless "restart" is true`)
	}
	if most := maxTimeout.Milliseconds(); in.Count("timeout_ms") > most {
		return sandbox.Result{}, fmt.Errorf(`invalid input for bash: the field "timeout_ms" may be at most %d; run longer work in the background`, most)
	}
	timeout := cmp.Or(time.Duration(in.Count("timeout_ms"))*time.Millisecond, defaultTimeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	// An operator's shell also runs the command line's own scripts, such as those that make a patch.
	getShell := s.shells.GetChild
	switch caller.Thread {
	case "":
		getShell = s.shells.Get
	case operatorThread:
		getShell = s.shells.GetPlain
	}
	shell := getShell(caller)
	if in.Bool("restart") {
		if err := shell.Restart(ctx); err != nil {
			return sandbox.Result{}, err
		}
		if in.String("command") == "" {
			return text("The shell was restarted in " + s.workdir + "."), nil
		}
	}
	// An operator's call gets raw output, since a program may be reading it.
	run := shell.RunRendered
	if caller.Thread == operatorThread {
		run = shell.Run
	}
	o, err := run(ctx, in.String("command"))
	if err != nil {
		return sandbox.Result{}, err
	}

	const lost = "Its working directory, variables and functions are lost; files and earlier background jobs remain."
	out := o.Output
	if o.Replaced {
		out = withNote(out, "The previous shell had died, so this command ran in a new one in %s. %s", s.workdir, lost)
	}
	if o.Profile != "" {
		out = withNote(out, "%s", o.Profile)
	}
	switch {
	case o.Stopped && errors.Is(ctx.Err(), context.DeadlineExceeded):
		out = withNote(out, "The command timed out after %v and was killed. Raise timeout_ms or run it in the background.", timeout)
	case o.Stopped:
		out = withNote(out, "The command was interrupted and killed.")
	case o.Status != 0:
		out = withNote(out, "exit status %d", o.Status)
	}
	if o.Survivors {
		out = withNote(out, "Some of its processes have not died yet.")
	}
	if o.Ended {
		out = withNote(out, "The shell ended. %s The next command runs in a new shell in %s.", lost, s.workdir)
	}
	res := text(out)
	res.IsError = o.Stopped || o.Status != 0
	return res, nil
}
