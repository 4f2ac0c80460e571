package checkpoint

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

// monitored returns a saved workdir with a monitor, although it is small and no mount.
func monitored(t *testing.T) *rig {
	r := newRig(t)
	r.write("a/b/file", make([]byte, 4096))
	r.write("c/other", []byte("other"))
	top, release, err := cwd.enter(r.path, toList)
	must(t, err)
	defer release()
	r.monitor = newMonitor(top)
	if r.monitor == nil {
		t.Skip("this user has no inotify instance left")
	}
	t.Cleanup(r.monitor.close)
	r.settle()
	return r
}

// tickCounter tells whether a save has walked.
type tickCounter struct {
	Remote
	ticks int
}

func (c *tickCounter) Tick() error {
	c.ticks++
	return nil
}

func (r *rig) walks() bool {
	r.Helper()
	receiver := NewReceiver(r.Context(), r.root, r.store, r.limit)
	counter := &tickCounter{Remote: receiver}
	root, err := r.Save(r.root, counter, r.limit)
	must(r, err)
	_, err = receiver.Finish(root)
	must(r, err)
	r.root = root
	return counter.ticks > 0
}

// settle saves until a save needs no walk.
func (r *rig) settle() {
	r.Helper()
	for range 5 {
		if !r.walks() {
			return
		}
	}
	r.Fatal("saves with no change still walk")
}

func (r *rig) openForWriting(name string) *os.File {
	file, err := os.OpenFile(r.at(name), os.O_RDWR, 0)
	must(r, err)
	r.Cleanup(func() { file.Close() })
	return file
}

func (r *rig) mapFile(file *os.File) []byte {
	page, err := unix.Mmap(int(file.Fd()), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(r, err)
	return page
}

// The machine's other processes may be out of reach, which a sandbox's seldom are.
func onlyThisProcess(t *testing.T) {
	all := processes
	processes = func() []string { return []string{"/proc/self"} }
	t.Cleanup(func() { processes = all })
}

func TestAMonitorMissesNoChange(t *testing.T) {
	onlyThisProcess(t)
	for name, change := range map[string]func(r *rig){
		"a write": func(r *rig) { r.write("a/b/file", []byte("new")) },
		"a mode":  func(r *rig) { must(r, os.Chmod(r.at("a/b"), 0o700)) },
		"a size":  func(r *rig) { must(r, os.Truncate(r.at("a/b/file"), 5)) },
		"a write in a new folder": func(r *rig) {
			r.write("new/inner/file", nil)
			r.settle()
			r.write("new/inner/file", []byte("new"))
		},
		"a write through a link that is gone again": func(r *rig) {
			must(r, os.Link(r.at("a/b/file"), r.at("c/link")))
			r.write("c/link", []byte("new"))
			must(r, os.Remove(r.at("c/link")))
		},
		"a write through a link outside": func(r *rig) {
			outside := r.TempDir() + "/link"
			must(r, os.Link(r.at("a/b/file"), outside))
			r.write("c/other", nil)
			r.save()
			must(r, os.WriteFile(outside, []byte("new"), 0o644))
		},
		"a mapping that has come and gone": func(r *rig) {
			file := r.openForWriting("a/b/file")
			page := r.mapFile(file)
			copy(page, "new")
			must(r, unix.Munmap(page))
			must(r, file.Close())
		},
		"such a mapping of a file that stays open": func(r *rig) {
			file := r.openForWriting("a/b/file")
			r.settle()
			page := r.mapFile(file)
			copy(page, "new")
			must(r, unix.Munmap(page))
		},
		"each write to a mapping that stays": func(r *rig) {
			file := r.openForWriting("a/b/file")
			page := r.mapFile(file)
			r.Cleanup(func() { must(r, unix.Munmap(page)) })
			must(r, file.Close())
			copy(page, "one")
			r.save()
			r.roundTrip()
			copy(page, "two")
		},
		"more folders than watches": func(r *rig) {
			r.monitor.maxWatches = 2
			r.write("c/other", nil)
			r.save()
			r.write("c/other", []byte("new"))
		},
		"a save that the server has not kept": func(r *rig) {
			kept := r.root
			r.write("c/other", nil)
			r.settle()
			r.root = kept
		},
		"a save that failed": func(r *rig) {
			r.write("c/other", make([]byte, 5000))
			if _, err := r.Save(r.root, NewReceiver(r.Context(), r.root, r.store, r.limit), 5000); err == nil {
				r.Fatal("it succeeded")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := monitored(t)
			change(r)
			r.save()
			r.roundTrip()
		})
	}
}

func TestReadingAndAnIdleWriterCostNoWalk(t *testing.T) {
	onlyThisProcess(t)
	r := monitored(t)
	r.openForWriting("c/other")
	must(t, os.Link(r.at("a/b/file"), r.at("c/link")))
	r.settle()
	r.describe()
	if r.walks() {
		t.Error("it walked")
	}
}

func TestAProcessOutOfReachCostsAWalk(t *testing.T) {
	onlyThisProcess(t)
	r := monitored(t)
	processes = func() []string { return []string{"/proc/self", "/dev/null"} }
	if !r.walks() {
		t.Error("it did not walk")
	}
}

func TestAFolderThatIsNoMountGetsNoMonitor(t *testing.T) {
	r := newRig(t)
	top, release, err := cwd.enter(r.path, toList)
	must(t, err)
	defer release()
	if canMonitor(top) {
		t.Error("a link from outside it could go unnoticed")
	}
}

func TestAMonitorAgreesWithAWalk(t *testing.T) {
	onlyThisProcess(t)
	for seed := range testsize.Pick[uint64](1, 10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, rng := monitored(t), rand.New(rand.NewPCG(seed, 1))
			for step := range testsize.Pick(25, 100) {
				mutate(rng, r.path)
				r.save()
				walked, err := NewWorkdir(r.path).Save(r.root, NewReceiver(t.Context(), r.root, r.store, r.limit), r.limit)
				if err != nil || walked != r.root || walked == (blob.Hash{}) {
					t.Fatalf("after step %d a walk finds another tree: %v", step, err)
				}
			}
		})
	}
}
