//go:build !linux

package jail

import (
	"errors"
	"os"
	"os/exec"
)

// Owner returns the host's user and group id of the processes in a jail.
func Owner() (uid, gid int) { return os.Geteuid(), os.Getegid() }

// Confine fails, because a jail is made of Linux namespaces.
func Confine(*exec.Cmd, Plan) error { return errors.ErrUnsupported }
