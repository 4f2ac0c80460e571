package local

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/wakeful/wakeful/sandbox/local/internal/instance"
)

const (
	v1 = "cgroup v1"
	v2 = "cgroup v2"

	// serverCgroup is where the server moves itself under v2, in which a cgroup
	// can limit its children only if it holds no process itself.
	serverCgroup = "wakeful-server"

	// sandboxCgroup is followed by the pid of the server and the instance.
	sandboxCgroup = "wakeful-sandbox-"
)

// A cgroup is a directory in one hierarchy.
type cgroup struct {
	dir, version      string
	memory, pids, cpu bool // the controllers that it has
}

// hierarchies holds one cgroup from each hierarchy that is needed to limit memory and
// processes and, if possible, to share the processors. That is one cgroup under v2, and
// usually three under v1.
type hierarchies []cgroup

// findHierarchies returns the process's own cgroups, given its folder in
// /proc, if it may create limited ones beneath them.
func findHierarchies(proc string) hierarchies {
	memory, pids := ownCgroup(proc, "memory"), ownCgroup(proc, "pids")
	switch {
	case memory != "" && pids != "":
		if !writable(memory) || !writable(pids) {
			return nil
		}
		dirs := []string{memory, pids}
		cpu := ownCgroup(proc, "cpu")
		if cpu != "" && writable(cpu) {
			dirs = append(dirs, cpu)
		}
		var found hierarchies
		slices.Sort(dirs)
		for _, dir := range slices.Compact(dirs) { // controllers may share a hierarchy
			found = append(found, cgroup{dir: dir, version: v1, memory: dir == memory, pids: dir == pids, cpu: dir == cpu})
		}
		return found
	default:
		dir := strings.TrimSuffix(ownCgroup(proc, ""), "/"+serverCgroup)
		if dir == "" || !writable(dir) || !delegate(dir) {
			return nil
		}
		return hierarchies{{dir: dir, version: v2, memory: true, pids: true, cpu: delegateCPU(dir)}}
	}
}

// sharesCPU reports whether each sandbox gets one share of the processors, whatever it runs.
func (h hierarchies) sharesCPU() bool {
	return slices.ContainsFunc(h, func(c cgroup) bool { return c.cpu })
}

// ownCgroup returns the directory of the process's cgroup for a v1
// controller, or for v2 if controller is empty. It returns "" if there is none.
func ownCgroup(proc, controller string) string {
	lists := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	var path string
	for line := range strings.Lines(readText(proc, "cgroup")) {
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); len(f) == 3 && lists(f[1]) {
			path = f[2]
		}
	}
	if !filepath.IsAbs(path) || strings.HasPrefix(path, "/..") {
		return ""
	}
	for line := range strings.Lines(readText(proc, "mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		mount, kind := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(kind) < 3 {
			continue
		}
		root, point := mount[3], mount[4]
		wanted := controller == "" && kind[0] == "cgroup2" || kind[0] == "cgroup" && lists(kind[2])
		if wanted && within(path, root) {
			return filepath.Join(point, strings.TrimPrefix(path, root))
		}
	}
	return ""
}

// delegate turns on both controllers for the children of a v2 cgroup. It
// leaves a cgroup alone that the server shares with other processes.
func delegate(dir string) bool {
	hasBoth := func(file string) bool {
		names := strings.Fields(readText(dir, file))
		return slices.Contains(names, "memory") && slices.Contains(names, "pids")
	}
	if hasBoth("cgroup.subtree_control") {
		return true
	}
	if !hasBoth("cgroup.controllers") {
		return false
	}
	switch self := strconv.Itoa(os.Getpid()); readText(dir, "cgroup.procs") {
	case "":
	case self:
		leaf := filepath.Join(dir, serverCgroup)
		if os.MkdirAll(leaf, 0o755) != nil || writeText(leaf, "cgroup.procs", self) != nil {
			return false
		}
	default:
		return false
	}
	return writeText(dir, "cgroup.subtree_control", "+memory +pids") == nil
}

// delegateCPU adds the cpu controller, which systemd may withhold from a user.
func delegateCPU(dir string) bool {
	available := slices.Contains(strings.Fields(readText(dir, "cgroup.controllers")), "cpu")
	return available && writeText(dir, "cgroup.subtree_control", "+memory +pids +cpu") == nil
}

// child names the cgroups of one instance.
func (h hierarchies) child(name string) hierarchies {
	h = slices.Clone(h)
	for i := range h {
		h[i].dir = filepath.Join(h[i].dir, fmt.Sprintf("%s%d-%s", sandboxCgroup, os.Getpid(), name))
	}
	return h
}

func (h hierarchies) create(memory int64, tasks int) error {
	bytes := strconv.FormatInt(memory, 10)
	for _, c := range h {
		err := os.Mkdir(c.dir, 0o755)
		if err == nil && c.pids {
			err = writeText(c.dir, "pids.max", strconv.Itoa(tasks))
		}
		if err == nil && c.cpu {
			// Half of the default weight, which the server keeps.
			file, weight := "cpu.weight", "50"
			if c.version == v1 {
				file = "cpu.shares"
				weight = "512"
			}
			err = writeText(c.dir, file, weight)
		}
		if err == nil && c.memory {
			limit, swapLimit, swap := "memory.max", "memory.swap.max", "0"
			if c.version == v1 {
				limit = "memory.limit_in_bytes"
				swapLimit = "memory.memsw.limit_in_bytes"
				swap = bytes
			}
			err = writeText(c.dir, limit, bytes)
			_ = writeText(c.dir, swapLimit, swap) // absent if the kernel does not count swap
		}
		if err != nil {
			return fmt.Errorf("create a cgroup: %w", err)
		}
	}
	return nil
}

// joinFiles returns the files that a process writes to in order to join the cgroups.
func (h hierarchies) joinFiles() (files []string) {
	for _, c := range h {
		// Moving one thread spares the kernel a global lock that costs several
		// milliseconds, and the jail's other threads are about to end.
		name := "tasks"
		if c.version == v2 {
			name = "cgroup.procs"
		}
		files = append(files, filepath.Join(c.dir, name))
	}
	return files
}

// memoryEvents returns the file that counts out-of-memory kills, or "" if there is none.
func (h hierarchies) memoryEvents() string {
	for _, c := range h {
		for _, name := range []string{"memory.events", "memory.oom_control"} {
			path := filepath.Join(c.dir, name)
			if strings.Contains(readText(path), "oom_kill ") {
				return path
			}
		}
	}
	return ""
}

// remove deletes the cgroups. The kernel refuses while one holds a process.
func (h hierarchies) remove() {
	for _, c := range h {
		_ = syscall.Rmdir(c.dir)
	}
}

// record lists the cgroups in a file for removeCgroups, because a later server
// may live in another cgroup.
func (h hierarchies) record(file string) error {
	var list strings.Builder
	for _, c := range h {
		list.WriteString(c.dir + "\n")
	}
	return os.WriteFile(file, []byte(list.String()), 0o600)
}

func removeCgroups(file string) {
	for line := range strings.Lines(readText(file)) {
		if dir := strings.TrimSpace(line); strings.HasPrefix(filepath.Base(dir), sandboxCgroup) {
			_ = syscall.Rmdir(dir)
		}
	}
}

// sweep removes the empty cgroups that ended servers left. A running server's cgroups may be
// empty because a guest is about to join.
func (h hierarchies) sweep() {
	for _, c := range h {
		entries, _ := os.ReadDir(c.dir)
		for _, entry := range entries {
			var server int
			if _, err := fmt.Sscanf(entry.Name(), sandboxCgroup+"%d-", &server); err == nil && instance.BirthOf(server) == "" {
				_ = syscall.Rmdir(filepath.Join(c.dir, entry.Name()))
			}
		}
	}
}

// writable reports whether a cgroup can be made in dir, by making one.
func writable(dir string) bool {
	trial := hierarchies{{dir: dir}}.child(newInstance())
	defer trial.remove()
	return os.Mkdir(trial[0].dir, 0o755) == nil
}

// readText returns a small file's trimmed content, or "" if it cannot be read.
func readText(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(content))
}

func writeText(dir, name, text string) error {
	return os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)
}
