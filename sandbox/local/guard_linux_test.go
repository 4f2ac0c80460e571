package local

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/internal/quota/disk"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
	"github.com/wakeful/wakeful/internal/testing/testsize"
	"github.com/wakeful/wakeful/sandbox"
)

// withoutCgroups returns a provider such as an ordinary user gets.
func withoutCgroups(t testing.TB, cfg Config) *Provider {
	p := open(t, cfg)
	p.cgroups = nil
	return p
}

func needsPython(t testing.TB, h sandbox.Hand) {
	if !strings.HasPrefix(bash(t, h, "command -v python3"), "/") {
		t.Skip("this machine has no python3")
	}
}

// await runs a command until its output has want in it.
func await(t testing.TB, h sandbox.Hand, command, want string) {
	t.Helper()
	var got string
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		got = bash(t, h, command)
		if strings.Contains(got, want) {
			return
		}
	}
	t.Fatalf("%s\ngave %q, want %q in it", command, got, want)
}

// python returns a command that runs a script, and then holds on to its memory for a while.
func python(script string) string {
	return "python3 -c 'import ctypes, mmap, os, subprocess, time\nM = 1 << 20\n" + script + "\ntime.sleep(60)'"
}

const (
	outOfMemory = "was ended because the sandbox ran out of memory"
	diskIsFull  = "because the disk is nearly full"

	fillSegments = "c = ctypes.CDLL(None)\nc.shmat.restype = ctypes.c_void_p\n" +
		"for i in range(32): ctypes.memset(c.shmat(c.shmget(0, 8 * M, 0o600), None, 0), 1, 8 * M)"

	startBystander = "sleep 1000 >/dev/null 2>&1 & bystander=$!"
	bystanderLives = `kill -0 $bystander && ! grep -q stopped /proc/$bystander/status && echo lives`
)

func TestMemoryIsLimitedInTotalWithoutCgroups(t *testing.T) {
	t.Parallel()
	h := provision(t, withoutCgroups(t, Config{Memory: 64 << 20}))
	needsPython(t, h)
	bash(t, h, startBystander)
	for name, command := range map[string]string{
		"a shared mapping": python("m = mmap.mmap(-1, 256 * M)\nfor i in range(256): m.write(bytes(M))"),
		"a mapping that a child filled": python(
			"m = mmap.mmap(-1, 96 * M)\nif os.fork() == 0:\n  for i in range(96): m.write(bytes(M))\n  os._exit(0)"),
		"a memfd":             python("f = os.memfd_create(\"f\")\nfor i in range(256): os.write(f, bytes(M))"),
		"System V segments":   python(fillSegments),
		"/dev/shm and a heap": "head -c 30M /dev/zero >/dev/shm/f; " + python(`b = b"x" * (40 * M)`),
		"many processes":      "for i in {1..6}; do setsid -w " + python(`b = b"x" * (16 * M)`) + " & done; wait $!",
	} {
		got := bash(t, h, command+"; echo carried on")
		if !strings.Contains(got, "The call "+outOfMemory) || strings.Contains(got, "carried on") {
			t.Errorf("%s gave %q", name, got)
		}
		expect(t, h, "rm -f /dev/shm/f; echo [$(grep -l python /proc/[0-9]*/comm)]", "[]")
		expect(t, h, bystanderLives, "lives")
	}

	bash(t, h, "(until [ -e go ]; do sleep 0.01; done; "+python("m = mmap.mmap(-1, 96 * M)\nfor i in range(96): m.write(bytes(M))")+") >/dev/null 2>&1 &")
	await(t, h, "touch go", `A background job ("python3") `+outOfMemory)
	expect(t, h, bystanderLives, "lives")
}

func TestTheJobThatHoldsSystemVMemoryIsTheOneEnded(t *testing.T) {
	t.Parallel()
	h := provision(t, withoutCgroups(t, Config{Memory: 64 << 20}))
	needsPython(t, h)
	bash(t, h, python("b = b\"x\" * (16 * M)\nopen(\"ready\", \"w\")")+" >/dev/null 2>&1 & bystander=$!")
	await(t, h, "ls", "ready")
	expect(t, h, python(fillSegments), "The call "+outOfMemory)
	expect(t, h, bystanderLives, "lives")
}

// A database maps all its buffers when it starts, and fills them only as it needs to.
func TestAnUntouchedSharedMappingIsNotCounted(t *testing.T) {
	t.Parallel()
	h := provision(t, withoutCgroups(t, Config{}))
	needsPython(t, h)
	inUse, err := strconv.Atoi(bash(t, h, `awk '/^(Shmem|SwapTotal):/ { n += $2 } /^SwapFree:/ { n -= $2 } END { print n }' /proc/meminfo`))
	must(t, err)
	if inUse > 2<<20 {
		t.Skipf("this machine has %d MiB in shared memory and swap, which the guest cannot tell from a mapping's", inUse>>10)
	}
	// The guest looks at least once a second.
	expect(t, h, python(fmt.Sprintf("m = mmap.mmap(-1, 8192 * M, flags=%d)\ntime.sleep(1.2)\nexit()", unix.MAP_SHARED|unix.MAP_NORESERVE))+
		" && echo fits", "fits")
}

func TestRootTellsOfTheKernelsKills(t *testing.T) {
	t.Parallel()
	p := open(t, Config{Memory: 64 << 20})
	if len(p.cgroups) == 0 {
		t.Skip("this machine gives the tests no cgroups")
	}
	h := provision(t, p)
	const hog = "dd if=/dev/zero of=/dev/null count=1 bs=128M"
	const note = "The kernel killed a process because the sandbox ran out of memory: the limit is 64"
	expect(t, h, hog, note)
	if got := bash(t, h, "sh -c 'kill -9 $$'"); strings.Contains(got, "memory") {
		t.Errorf("a kill for another reason gave %q", got)
	}
	bash(t, h, "(until [ -e go ]; do sleep 0.01; done; "+hog+") >/dev/null 2>&1 &")
	await(t, h, "touch go", note)
	expect(t, h, "echo [$(ls -l /proc/self/fd/ | grep -c memory)]", "[0]")
}

func TestMemoryThatIsSharedCountsOnce(t *testing.T) {
	t.Parallel()
	h := provision(t, withoutCgroups(t, Config{Memory: 64 << 20}))
	needsPython(t, h)
	// Each of seven processes has 44 MiB, and so does each child between its vfork and exec.
	expect(t, h, python(`b = b"x" * (28 * M)
m = mmap.mmap(-1, 16 * M)
m.write(memoryview(b)[:16 * M])
for i in range(6):
  if os.fork() == 0:
    time.sleep(0.3)
    os._exit(0)
for i in range(6): os.wait()
for i in range(50): subprocess.run("true")
exit()`)+" && head -c 80M /dev/zero >cached && echo fits", "fits")
}

func TestACrowdIsKeptOffOneProcessor(t *testing.T) {
	t.Parallel()
	h := provision(t, withoutCgroups(t, Config{}))
	processors, err := strconv.Atoi(bash(t, h, "nproc"))
	must(t, err)
	if processors < 2 {
		t.Skip("this machine has no processor to spare")
	}
	own, err := unix.Getpriority(unix.PRIO_PROCESS, 0)
	must(t, err)
	expect(t, h, "echo [$(nice -n -5 nice 2>/dev/null)]", fmt.Sprintf("[%d]", min(20-own+10, 19)))

	bash(t, h, fmt.Sprintf("for i in {0..%d}; do setsid sh -c 'while :; do :; done' >/dev/null 2>&1 & done", 2*processors))
	await(t, h, "echo [$(nproc)] $(grep Cpus_allowed: /proc/{$!,$$}/status -h | uniq | wc -l)", fmt.Sprintf("[%d] 1", processors-1))
	await(t, h, "echo [$(cut -d' ' -f19 /proc/$!/stat)]", "[19]")
	bash(t, h, "kill $(jobs -p)")
	await(t, h, "echo [$(nproc)]", fmt.Sprintf("[%d]", processors))
}

// smallDisk returns a provider whose sandboxes are on a file system of their own.
func smallDisk(t testing.TB, options string) *Provider {
	dir := t.TempDir()
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, options); err != nil {
		t.Skip("a small disk takes root:", err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return open(t, Config{Dir: filepath.Join(dir, "boxes")})
}

// Ext4 gives a file its blocks some time after the write, and a tmpfs at once.
func TestRootSandboxesLeaveRoomOnExt4(t *testing.T) {
	t.Parallel()
	image, dir := filepath.Join(t.TempDir(), "disk"), t.TempDir()
	cmd := exec.Command("sh", "-c", `mkfs.ext4 -qF "$0" $2 && mount -o loop "$0" "$1"`, image, dir, testsize.Pick("100M", "400M"))
	cmd.Env = []string{"PATH=" + strings.Join(systemPath, ":")}
	if said, err := cmd.CombinedOutput(); err != nil {
		t.Skipf("an ext4 disk takes root, mkfs.ext4 and a loop device: %s", said)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	p := open(t, Config{Dir: filepath.Join(dir, "boxes")})
	h := provision(t, p)

	expect(t, h, "head -c 1G /dev/zero >big", "The call was ended "+diskIsFull)
	if room := spaceOf(t, p).Bytes; room.Free < room.LowestFloor() {
		t.Errorf("it left %+v", room)
	}
	expect(t, h, "rm big; head -c 9M /dev/zero >big && echo wrote", "wrote")
}

func spaceOf(t testing.TB, p *Provider) disk.Space {
	space, err := disk.Stat(p.cfg.Dir)
	must(t, err)
	return space
}

func another(t testing.TB, p *Provider, id string) sandbox.Hand {
	h, err := p.Provision(t.Context(), sandbox.Spec{ID: id})
	must(t, err)
	t.Cleanup(func() { h.Close() })
	return h
}

func TestRootSandboxesLeaveRoomOnTheDisk(t *testing.T) {
	t.Parallel()
	p := smallDisk(t, testsize.Pick("size=160m", "size=400m")+",nr_inodes=12k")
	h, neighbour := provision(t, p), another(t, p, "neighbour")
	bash(t, h, startBystander)
	goesOn := func(after string) {
		t.Helper()
		space := spaceOf(t, p)
		t.Logf("%s left %d MiB and %d files", after, space.Bytes.Free>>20, space.Files.Free)
		if space.Bytes.Free < space.Bytes.LowestFloor() || space.Files.Free < space.Files.LowestFloor() {
			t.Errorf("%s left %+v", after, space)
		}
		if got := bash(t, neighbour, "head -c 1M /dev/zero >file && rm file && echo wrote"); got != "wrote" {
			t.Errorf("after %s the neighbour got %q", after, got)
		}
		bash(t, h, "rm -rf big* /tmp/big*")
		if got := bash(t, h, "head -c 9M /dev/zero >big && "+bystanderLives); got != "lives" {
			t.Errorf("cleaning up after %s gave %q", after, got)
		}
	}

	for _, command := range []string{
		"head -c 1G /dev/zero >big",
		"for i in {1..1000}; do head -c 1M /dev/zero >/tmp/big$i; done",
		"(exec 3>big; rm big; head -c 1G /dev/zero >&3)",
		"mkdir big.d; for i in {1..13000}; do : >big.d/$i; done",
	} {
		got := bash(t, h, command+"; echo carried on")
		if !strings.Contains(got, "The call was ended "+diskIsFull) || strings.Contains(got, "carried on") {
			t.Errorf("%s gave %q", command, got)
		}
		goesOn(command)
	}

	expect(t, h, "dd if=/dev/zero of=big bs=380M count=1", "No space left on device")
	expect(t, h, "dd if=/dev/zero bs=200M count=1 status=none | head -c 1 | wc -c; echo ${PIPESTATUS[0]}", "1\n141")
	expect(t, h, "fallocate -l 380M big", "No space left on device")
	expect(t, h, "fallocate -l 50M big && fallocate -l 60M big && echo fits", "fits")
	goesOn("fallocate")

	bash(t, h, "(until [ -e go ]; do sleep 0.01; done; head -c 1G /dev/zero >big) >/dev/null 2>&1 &")
	await(t, h, "touch go", `A background job ("head") was ended `+diskIsFull)
	goesOn("a background job")
}

func TestRootSandboxesTogetherLeaveRoomOnTheDisk(t *testing.T) {
	t.Parallel()
	p := smallDisk(t, testsize.Pick("size=160m", "size=400m"))
	t.Run("at once", func(t *testing.T) {
		for _, id := range []string{"a", "b", "c", "box"} {
			t.Run(id, func(t *testing.T) {
				t.Parallel()
				expect(t, another(t, p, id), "head -c 1G /dev/zero >big", diskIsFull)
			})
		}
	})
	leavesRoom := func(after string) {
		t.Helper()
		room := spaceOf(t, p).Bytes
		t.Logf("%s left %d MiB", after, room.Free>>20)
		if room.Free < room.Reserve/8 {
			t.Errorf("%s left %+v", after, room)
		}
	}
	leavesRoom("four sandboxes")

	h := provision(t, p)
	for i := 0; !strings.Contains(bash(t, h, fmt.Sprint("head -c 1G /dev/zero >big", i)), "could remove files but not write"); i++ {
		if i == 200 {
			t.Fatal("it may still write")
		}
	}
	leavesRoom("trying again and again")
	if got := call(t, h, "write", map[string]any{"file_path": "note", "content": "text"}); !strings.Contains(got, "Nothing was written "+diskIsFull) {
		t.Errorf("the write tool gave %q", got)
	}
	for _, id := range []string{"a", "b", "c", "box"} {
		bash(t, another(t, p, id), "rm big*")
	}
	expect(t, h, "head -c 20M /dev/zero >file && echo wrote", "wrote")

	expect(t, h, "mkdir -m 300 unlisted; head -c 1G /dev/zero >unlisted/big", "The call was ended "+diskIsFull)
	leavesRoom("a folder that cannot be listed")
}

func TestRootRestoresNoWorkspaceThatWouldFillTheDisk(t *testing.T) {
	t.Parallel()
	p, store := smallDisk(t, "size=32m"), new(blobtest.Store)
	first := provision(t, p).(*guest.Link)
	must(t, first.Restore(t.Context(), blob.Hash{}, store))
	bash(t, first, "head -c 14M /dev/urandom >file")
	saved, err := first.Save(t.Context(), blob.Hash{}, store, 1<<30)
	must(t, err)

	err = another(t, p, "fork").(*guest.Link).Restore(t.Context(), saved.Root, store)
	if err == nil || !strings.Contains(err.Error(), "the disk is nearly full") {
		t.Errorf("the restore gave %v", err)
	}
	if room := spaceOf(t, p).Bytes; room.InReserve() {
		t.Errorf("it left %+v", room)
	}
}

func TestRootPostponesAFileThatWouldFillTheDisk(t *testing.T) {
	t.Parallel()
	p := smallDisk(t, "size=32m")
	h, err := p.Provision(t.Context(), sandbox.Spec{ID: "box", Mounts: []sandbox.Mount{{Name: mnt.Uploads}}})
	must(t, err)
	defer h.Close()
	link := h.(*guest.Link)
	content := make([]byte, 10<<20)
	place := func() string {
		change := mnt.Change{Path: "upload", Hash: fmt.Sprintf("%x", sha256.Sum256(content)), Size: int64(len(content))}
		problems, err := link.Place(t.Context(), mnt.Uploads, []mnt.Change{change}, func(mnt.Change) (io.Reader, error) {
			return bytes.NewReader(content), nil
		})
		must(t, err)
		return strings.Join(problems, "\n")
	}

	bash(t, h, "head -c 14M /dev/zero >file")
	if got := place(); !strings.Contains(got, "the disk is nearly full") {
		t.Errorf("placing gave %q", got)
	}
	bash(t, h, "true")
	if link.Stale(mnt.Uploads) {
		t.Error("the guest asks for the file while there is no room")
	}
	bash(t, h, "rm file")
	if !link.Stale(mnt.Uploads) {
		t.Error("the guest does not ask for the file again")
	}
	if got := place(); got != "" {
		t.Errorf("placing again gave %q", got)
	}
	expect(t, h, "wc -c </mnt/"+mnt.Uploads+"/upload", fmt.Sprint(len(content)))
}

func TestRootDestroysASandboxOnAFullDisk(t *testing.T) {
	t.Parallel()
	p := smallDisk(t, "size=8m")
	bash(t, provision(t, p), "head -c 1M /dev/zero >file")
	filler, err := unix.Open(filepath.Join(p.cfg.Dir, "..", "filler"), unix.O_CREAT|unix.O_WRONLY|unix.O_CLOEXEC, 0o600)
	must(t, err)
	defer unix.Close(filler)
	must(t, unix.Fallocate(filler, 0, 0, spaceOf(t, p).Bytes.Free))

	h, err := p.Join(t.Context(), "box")
	must(t, err)
	defer h.Close()
	expect(t, h, "ls", "file")
	must(t, p.Destroy(t.Context(), "box"))
	if free := spaceOf(t, p).Bytes.Free; free < 1<<20 {
		t.Errorf("%d bytes are free", free)
	}
}

func TestABackgroundJobCannotOutgrowItsFolder(t *testing.T) {
	t.Parallel()
	h := provision(t, open(t, Config{WorkspaceSize: 1 << 20}))
	bash(t, h, "for i in {1..1000}; do head -c 500K /dev/urandom >many$i; sleep 0.05; done >/dev/null 2>&1 &")
	await(t, h, "sleep 0.2", "was ended because /workspace kept growing past its size limit")
	expect(t, h, "wait; echo over", "over")
}
