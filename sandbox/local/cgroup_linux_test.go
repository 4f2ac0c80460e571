package local

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// fakeV2 returns a stand-in for /proc/self and for the v2 cgroup that it names.
func fakeV2(t *testing.T, controllers, procs string) (proc, own string) {
	proc, point := t.TempDir(), t.TempDir()
	own = filepath.Join(point, "wakeful.service")
	writeFile(t, filepath.Join(proc, "cgroup"), "0::/system.slice/wakeful.service\n", 0o644)
	writeFile(t, filepath.Join(proc, "mountinfo"), "35 24 0:30 /system.slice "+point+" rw shared:9 - cgroup2 cgroup2 rw\n", 0o644)
	writeFile(t, filepath.Join(own, "cgroup.controllers"), controllers, 0o644)
	writeFile(t, filepath.Join(own, "cgroup.procs"), procs, 0o644)
	return proc, own
}

func TestCgroupV2(t *testing.T) {
	self := strconv.Itoa(os.Getpid())
	proc, own := fakeV2(t, "cpu memory pids\n", self+"\n")
	child := findHierarchies(proc).child("instance")
	if len(child) != 1 || filepath.Dir(child[0].dir) != own {
		t.Fatalf("got %v, want one cgroup beneath %s", child, own)
	}
	must(t, child.create(1<<30, 100))
	for file, want := range map[string]string{
		own + "/wakeful-server/cgroup.procs": self,
		own + "/cgroup.subtree_control":      "+memory +pids +cpu",
		child[0].dir + "/cpu.weight":         "50",
		child[0].dir + "/memory.max":         "1073741824",
		child[0].dir + "/memory.swap.max":    "0",
		child[0].dir + "/pids.max":           "100",
	} {
		if got := readText(file); got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}

	// A second provider in the process finds the server moved already.
	writeFile(t, filepath.Join(proc, "cgroup"), "0::/system.slice/wakeful.service/wakeful-server\n", 0o644)
	writeFile(t, filepath.Join(own, "cgroup.subtree_control"), "memory pids\n", 0o644)
	if again := findHierarchies(proc); len(again) != 1 || again[0].dir != own {
		t.Errorf("got %v, want %s", again, own)
	}
}

func TestCgroupV2IsLeftAloneUnlessItIsOurs(t *testing.T) {
	self := strconv.Itoa(os.Getpid())
	for _, c := range [][2]string{{"memory pids", "1\n" + self}, {"pids", self}} {
		proc, own := fakeV2(t, c[0], c[1])
		found := findHierarchies(proc)
		if entries, _ := os.ReadDir(own); len(found) > 0 || len(entries) != 2 {
			t.Errorf("with %q: found %v and left %v", c, found, entries)
		}
	}
}

func TestSweepSparesRunningServers(t *testing.T) {
	dir := t.TempDir()
	const neverAPID = 1 << 30
	kept := map[string]bool{
		fmt.Sprint(sandboxCgroup, neverAPID, "-A"):   false,
		fmt.Sprint(sandboxCgroup, os.Getpid(), "-B"): true,
		"unrelated": true,
	}
	for name := range kept {
		must(t, os.Mkdir(filepath.Join(dir, name), 0o755))
	}
	hierarchies{{dir: dir}}.sweep()
	for name, want := range kept {
		if _, err := os.Stat(filepath.Join(dir, name)); (err == nil) != want {
			t.Errorf("%s: kept is %t, want %t", name, err == nil, want)
		}
	}
}
