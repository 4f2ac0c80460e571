package checkpoint

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

var (
	oddNames = []string{"a", "b", "c", "-rf", " ", "new\nline", "\xff\xfe", "...", "é", strings.Repeat("n", maxName)}
	oddSizes = []int{0, 1, 1, 100, 100, 5000, maxChunk - 1, maxChunk, maxChunk + 1, 2 * maxChunk}
	oddModes = []uint32{0o500, 0o555, 0o700, 0o755, 0o777, 0o1777, 0o4755}
)

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// mutate makes one random change. Many are impossible, and change nothing.
func mutate(rng *rand.Rand, top string) {
	folders, all := []string{top}, []string{filepath.Join(top, "a")}
	_ = filepath.WalkDir(top, func(path string, e fs.DirEntry, err error) error {
		if err == nil && path != top && e.IsDir() {
			folders = append(folders, path)
		}
		if err == nil && path != top && e.Type()&fs.ModeNamedPipe == 0 && (e.Name()[0] != '#' || rng.IntN(50) == 0) {
			all = append(all, path)
		}
		return nil
	})
	fresh, old := filepath.Join(pick(rng, folders), pick(rng, oddNames)), pick(rng, all)
	write := func(path string, flags int, data []byte) {
		if f, err := os.OpenFile(path, flags|os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o644); err == nil {
			_, _ = f.Write(data)
			f.Close()
		}
	}
	switch rng.IntN(14) {
	case 0, 1:
		write(fresh, os.O_CREATE|os.O_TRUNC, noise(rng.Uint64(), pick(rng, oddSizes)))
	case 2:
		write(old, os.O_APPEND, make([]byte, pick(rng, oddSizes)))
	case 3: // the same size and time
		var st unix.Stat_t
		_ = unix.Lstat(old, &st)
		write(old, 0, noise(rng.Uint64(), 1))
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, old, []unix.Timespec{st.Atim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
	case 4, 5:
		_ = os.Mkdir(fresh, 0o755)
	case 6:
		_ = os.Symlink(pick(rng, []string{"missing", "\xff\n", strings.Repeat("t", maxTarget)}), fresh)
	case 7:
		_ = os.RemoveAll(old)
	case 8:
		_ = os.Rename(old, fresh)
	case 9:
		_ = unix.Chmod(old, pick(rng, oddModes))
	case 10:
		when := unix.NsecToTimespec(rng.Int64N(3e18) - 1e18)
		_ = unix.UtimesNanoAt(unix.AT_FDCWD, old, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	case 11:
		_ = os.Link(old, fresh)
	case 12:
		_ = unix.Mkfifo(fresh, 0o644)
	case 13:
		for range rng.IntN(200) {
			write(filepath.Join(filepath.Dir(fresh), fmt.Sprint("#", rng.IntN(500))), os.O_CREATE, noise(rng.Uint64N(20), 3))
		}
	}
}

func TestRandomTreesSurviveRandomChanges(t *testing.T) {
	defer func(n int) { namesAtOnce = n }(namesAtOnce)
	namesAtOnce = 40
	for seed := range testsize.Pick[uint64](1, 5) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, rng := newRig(t), rand.New(rand.NewPCG(seed, 0))
			for range 6 {
				for range rng.IntN(25) {
					mutate(rng, r.path)
				}
				r.save()
				if rng.IntN(2) == 0 {
					r.restart()
				}
				if blobs, _ := r.save(); blobs > 0 {
					t.Fatalf("%d blobs were sent for no change", blobs)
				}
				other := r.roundTrip()
				if rng.IntN(3) == 0 {
					r = other
				}
			}
		})
	}
}

func TestASaveBesideABusyJobStaysInTheWorkspace(t *testing.T) {
	r, outside := newRig(t), newRig(t)
	outside.write("secret", []byte("secret"))
	r.write("still", []byte("here"))

	var done atomic.Bool
	var jobs sync.WaitGroup
	defer jobs.Wait()
	defer done.Store(true)
	jobs.Go(func() {
		for rng := rand.New(rand.NewPCG(1, 0)); !done.Load(); {
			spare := outside.at("spare")
			switch rng.IntN(6) {
			case 0:
				_ = os.Symlink(outside.path, spare)
			case 1:
				_ = os.Symlink(outside.at("secret"), spare)
			case 2:
				_ = unix.Mkfifo(spare, 0o644)
			case 3:
				_ = os.MkdirAll(spare+"/inner", 0o755)
			default:
				_ = os.WriteFile(spare, make([]byte, 1000), 0o644)
			}
			name := r.at(fmt.Sprint(rng.IntN(3)))
			if unix.Renameat2(unix.AT_FDCWD, spare, unix.AT_FDCWD, name, unix.RENAME_EXCHANGE) != nil {
				_ = os.Rename(spare, name)
			}
			_ = os.RemoveAll(spare)
		}
	})
	r.write("resized", nil)
	jobs.Go(func() {
		for rng := rand.New(rand.NewPCG(2, 0)); !done.Load(); {
			_ = os.Truncate(r.at("resized"), rng.Int64N(2*maxChunk))
		}
	})
	secret := blob.Blob{Data: []byte("secret")}.Hash()
	for i := range testsize.Pick(21, 200) {
		r.save()
		if i%20 == 0 && r.clone().describe()["still"] == "" {
			t.Fatal("a file that never changed is missing")
		}
	}
	if _, err := r.store.Get(t.Context(), secret); err == nil {
		t.Error("a file outside the workspace was saved")
	}
}
