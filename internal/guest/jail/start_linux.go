package jail

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// unprivilegedID is the host id of a jail that root starts. Distributions give it to no
// account, and it lies within the 65,536 ids that a container has.
const unprivilegedID = 65533

// Owner returns the host's user and group id of the processes in a jail.
func Owner() (uid, gid int) {
	if os.Geteuid() == 0 {
		return unprivilegedID, unprivilegedID
	}
	return os.Geteuid(), os.Getegid()
}

// Confine makes cmd start as PID 1 of a jail. Its Path must name this same
// program, and still do so inside: a path below /proc/self. If the set-up
// fails, the process says why on its standard error and exits.
func Confine(cmd *exec.Cmd, plan Plan) error {
	o := setupRequest{Plan: plan, Path: cmd.Path, Args: cmd.Args, FromRoot: os.Geteuid() == 0}
	if plan.Overlay != nil {
		if err := o.useHostLibraries(); err != nil {
			return fmt.Errorf("find this program's libraries: %w", err)
		}
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return fmt.Errorf("encode the jail's plan: %w", err)
	}
	cmd.Args = []string{setupName}
	cmd.Env = append(cmd.Env, requestVariable+"="+string(encoded))

	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	attr := cmd.SysProcAttr
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID |
		unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	// The set-up need not start as the id 0, so capabilities outlast an execution
	// only as ambient ones. They count inside the new namespaces alone.
	attr.AmbientCaps = []uintptr{
		unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_DAC_OVERRIDE,
		unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETPCAP,
	}
	uid, gid := Owner()
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: plan.id(), HostID: uid, Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: plan.id(), HostID: gid, Size: 1}}
	if os.Geteuid() == 0 {
		attr.GidMappingsEnableSetgroups = true
		mapParentOwners(attr, slices.Concat(plan.Private, plan.Shown))
	}
	return nil
}

// mapParentOwners lets the set-up reach sources below another user's private folder, as it
// must under sudo. In a user namespace, root can traverse such a folder only if its owner
// and group are mapped. Once the capabilities are gone, the mapping grants nothing.
func mapParentOwners(attr *syscall.SysProcAttr, mounts []Mount) {
	add := func(maps []syscall.SysProcIDMap, id uint32) []syscall.SysProcIDMap {
		if slices.ContainsFunc(maps, func(m syscall.SysProcIDMap) bool { return m.HostID == int(id) }) {
			return maps
		}
		return append(maps, syscall.SysProcIDMap{ContainerID: ID + len(maps), HostID: int(id), Size: 1})
	}
	for _, m := range mounts {
		for dir := filepath.Dir(m.Source); dir != "/"; dir = filepath.Dir(dir) {
			var st unix.Stat_t
			if unix.Stat(dir, &st) == nil && st.Uid != 0 && st.Mode&0o011 != 0o011 {
				attr.UidMappings = add(attr.UidMappings, st.Uid)
				attr.GidMappings = add(attr.GidMappings, st.Gid)
			}
		}
	}
}
