package local

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/guest/jail"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

func TestHostFilesAreOutOfSight(t *testing.T) {
	shown, elsewhere := openDir(t), openDir(t)
	data := filepath.Join(shown, "data")
	writeFile(t, filepath.Join(shown, "bin", "hello"), "#!/bin/sh\necho hello from a mount", 0o755)
	writeFile(t, filepath.Join(data, "key"), "canary", 0o644)
	writeFile(t, filepath.Join(elsewhere, "key"), "canary", 0o644)
	must(t, os.Symlink(elsewhere, filepath.Join(shown, "link")))
	must(t, os.Chmod(shown, 0o777))
	p := open(t, Config{Dir: filepath.Join(shown, "boxes"), Hide: []string{data}, Mounts: []string{shown}})
	h := provision(t, p)

	expect(t, h, "hello", "hello from a mount")
	for _, path := range []string{
		data + "/key", elsewhere + "/key", shown + "/link/key", p.cfg.Dir + "/box", "/root", "/sys",
		"/etc/shadow", "/etc/ssl/private", "/etc/pip.conf", "/etc/npmrc", "/etc/machine-id",
	} {
		expect(t, h, "ls "+path, "No such file")
	}
	for _, dir := range []string{"", "/usr", "/etc", "/dev", "/home", shown, data} {
		expect(t, h, "touch "+dir+"/new", "Read-only file system")
	}
	expect(t, h, "echo [$(ls /home)] [$(ls /dev)]", "[agent] [fd full null ptmx pts random shm stderr stdin stdout tty urandom zero]")
	expect(t, h, "echo [$(find /run/ -mindepth 1 -maxdepth 1 ! -lname '/dev/shm/*')] [$(find /dev/shm ! -type d)]", "[/run/wakeful] []")
	expect(t, h, "touch /var/run/lock/new && echo made", "made")
	expect(t, h, "echo [$(cat /proc/cmdline /proc/kallsyms /proc/keys 2>/dev/null)]", "[]")
	expect(t, h, `echo $(awk '$6 !~ /^ro/ {print $5}' /proc/self/mountinfo | grep -vE '^/proc|/(ca-certificates.crt|ca-bundle.crt|cacerts)$' | sort)`, "/dev/pts /dev/shm /home/agent /mnt/user /run/wakeful /tmp /workspace")
	expect(t, h, `echo [$(awk '$6 !~ /nosuid/ || $6 !~ /nodev/ && $5 !~ /^\/(dev|proc)\//' /proc/self/mountinfo)]`, "[]")
	if got := call(t, h, "read", map[string]any{"file_path": data + "/key"}); strings.Contains(got, "canary") {
		t.Error("the read tool sees the data directory")
	}
}

func TestSingleFilesAreHidden(t *testing.T) {
	shown := openDir(t)
	config := filepath.Join(shown, "wakeful.yaml")
	writeFile(t, config, "canary", 0o644)
	writeFile(t, filepath.Join(shown, "other"), "shown", 0o644)
	// The second is a mount of its own.
	h := provision(t, open(t, Config{Hide: []string{config, "/etc/ld.so.conf"}, Mounts: []string{shown}}))
	expect(t, h, fmt.Sprintf("echo [$(cat %s/* /etc/ld.so.conf 2>/dev/null)]", shown), "[shown]")
}

func TestMountOfHomeIsRefused(t *testing.T) {
	parent := openDir(t)
	home := filepath.Join(parent, "me")
	writeFile(t, filepath.Join(home, "tools", "file"), "shown", 0o644)
	t.Setenv("HOME", home)
	for _, mount := range []string{home, parent} {
		if _, err := New(t.Context(), Config{Dir: t.TempDir(), Mounts: []string{mount}}); err == nil || !strings.Contains(err.Error(), "your home folder") {
			t.Errorf("a mount of %s gave %v", mount, err)
		}
	}
	expect(t, provision(t, open(t, Config{Mounts: []string{home + "/tools"}})), "cat "+home+"/tools/file", "shown")
}

func TestMountInAMaskedFolderIsRefused(t *testing.T) {
	t.Setenv("HOME", "/usr/share")
	for _, mount := range expand([]string{"/usr/local/etc", "/usr/share/doc"}) {
		if err := (&Config{Dir: t.TempDir()}).checkMount(mount); err == nil || !strings.Contains(err.Error(), "must not see") {
			t.Errorf("a mount of %s gave %v", mount, err)
		}
	}
}

func TestHandKeepsItsLimits(t *testing.T) {
	h := provision(t, open(t, Config{}))
	expect(t, h, `echo [$(for id in $(ls /proc/1/task); do prlimit --pid $id --core=0 2>/dev/null && echo set; done)]`, "[]")
	expect(t, h, "prlimit --pid 1 --core", "CORE")
	expect(t, h, "prlimit --nofile=99 bash -c 'ulimit -n'", "99")
}

func TestMountNamedByALink(t *testing.T) {
	versions := openDir(t)
	writeFile(t, filepath.Join(versions, "1.0", "bin", "hello"), "#!/bin/sh\necho $0; realpath $0", 0o755)
	must(t, os.Symlink("1.0", filepath.Join(versions, "current")))
	h := provision(t, open(t, Config{Mounts: []string{filepath.Join(versions, "current")}}))
	expect(t, h, "hello", versions+"/current/bin/hello\n"+versions+"/1.0/bin/hello")
}

func TestPlantedLinkDoesNotRedirectAMount(t *testing.T) {
	shown := openDir(t)
	writeFile(t, filepath.Join(shown, "file"), "shown", 0o644)
	p := open(t, Config{})
	parent := filepath.Dir(shown)
	bash(t, provision(t, p), fmt.Sprintf("mkdir -p %s && ln -s /usr %s", filepath.Dir(parent), parent))
	must(t, p.Stop(t.Context(), "box"))

	p = open(t, Config{Dir: p.cfg.Dir, Mounts: []string{shown}})
	expect(t, provision(t, p), fmt.Sprintf("realpath %[1]s; cat %[1]s/file", shown), shown+"\nshown")
}

func TestProcessesHaveNoPrivilege(t *testing.T) {
	h := provision(t, open(t, Config{}))
	const none = "0000000000000000"
	want := fmt.Sprintf("CapAmb: %[1]s CapBnd: %[1]s CapEff: %[1]s CapInh: %[1]s CapPrm: %[1]s NoNewPrivs: 1 Seccomp: 2", none)
	if got := bash(t, h, `echo $(grep -hE '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status /proc/1/task/*/status | sort -u)`); got != want {
		t.Errorf("the threads have %s, want %s", got, want)
	}
	expect(t, h, "id -un; hostname; pwd; cat /proc/1/comm", "agent\nsandbox\n/workspace\nwakeful-hand")
	expect(t, h, "echo [$(cut -d: -f3 /proc/self/cgroup | sort -u)]", "[/]")
	for _, part := range []string{"environ", "mem", "fd/3", "exe", "root/etc/passwd"} {
		expect(t, h, "head -c1 /proc/1/"+part, "Permission denied")
	}
	for _, kind := range []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		ours, err := os.Readlink("/proc/self/ns/" + kind)
		must(t, err)
		if theirs := bash(t, h, "readlink /proc/self/ns/"+kind); theirs == ours || !strings.HasPrefix(theirs, kind) {
			t.Errorf("the sandbox is in %s, and the test in %s", theirs, ours)
		}
	}
	expect(t, h, "echo [$(sort -u /proc/[0-9]*/comm | grep -c '\\.test')]", "[0]")
}

func TestEnvironmentIsClean(t *testing.T) {
	t.Setenv("SERVER_SECRET", "canary")
	bothModes(t, func(t *testing.T, cfg Config) {
		got := bash(t, provision(t, open(t, cfg)), "env")
		if strings.Contains(got, "canary") || strings.Contains(got, "WAKEFUL") || strings.Contains(got, "BASH_ENV") || !strings.Contains(got, "HOME=") {
			t.Errorf("the environment is\n%s", got)
		}
	})
}

func TestOnlyItsOwnLoopback(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer l.Close()
	h := provision(t, open(t, Config{}))
	expect(t, h, `echo [$(awk 'NR>2 {print $1}' /proc/net/dev | grep -vE 'tunl0|sit0|gre|erspan|_vti|ip6tnl|wakeful0')]`, "[lo:]")
	// Refused and not unreachable: loopback is up, and is not the host's.
	expect(t, h, fmt.Sprintf("(: </dev/tcp/127.0.0.1/%d)", l.Addr().(*net.TCPAddr).Port), "Connection refused")
}

func TestFilterIsInForce(t *testing.T) {
	h := provision(t, open(t, Config{}))
	expect(t, h, "unshare --user true", "Operation not permitted")
	// The arguments are invalid, so without the filter the errors would differ.
	for call, want := range map[string]syscall.Errno{
		fmt.Sprint(unix.SYS_KEYCTL, ",-1"):                                unix.EPERM,
		fmt.Sprint(unix.SYS_CLONE, ",", unix.CLONE_NEWUSER|unix.CLONE_FS): unix.EPERM,
		fmt.Sprint(unix.SYS_CLONE3, ",0,0"):                               unix.ENOSYS,
		fmt.Sprint(unix.SYS_IO_URING_SETUP, ",0,0"):                       unix.ENOSYS,
		fmt.Sprint(unix.SYS_SOCKET, ",", unix.AF_VSOCK, ",0,0"):           unix.EAFNOSUPPORT,
	} {
		expect(t, h, fmt.Sprintf(`perl -e 'syscall(%s); printf "[%%d]", $!'`, call), fmt.Sprintf("[%d]", want))
	}
}

func TestHandSurvivesSignalsFromInside(t *testing.T) {
	h := provision(t, open(t, Config{}))
	// The guard makes sure that these signals stay within the sandbox.
	const inside = `[ "$(</proc/1/comm)" = wakeful-hand ] && `
	expect(t, h, inside+"for s in {1..64}; do kill -$s 1; done; echo sent", "sent")
	bash(t, h, inside+"bash -c 'kill -9 -1'")
	bash(t, h, "true") // may report the shell's end
	expect(t, h, "echo $((6*7))", "42")
}

func TestMemoryLimit(t *testing.T) {
	h := provision(t, open(t, Config{Memory: 128 << 20}))
	const hold = "dd if=/dev/zero of=/dev/null count=1 bs=%dM 2>/dev/null && echo held || echo refused"
	expect(t, h, fmt.Sprintf(hold, 16), "held")
	expect(t, h, fmt.Sprintf(hold, 512), "refused")
	expect(t, h, "head -c 65M /dev/zero >/dev/shm/file; rm /dev/shm/file", "No space left")
	expect(t, h, "echo $(cat /proc/self/oom_score_adj) $(($(cat /proc/1/oom_score_adj) < 1000))", "1000 1")
}

func TestProcessLimit(t *testing.T) {
	h := provision(t, open(t, Config{Processes: 64}))
	// The children stay, so the sandbox is at its limit from here on.
	got := bash(t, h, `perl -e 'for (1..500) { $p = fork; last unless defined $p; if (!$p) { close STDOUT; close STDERR; sleep 1000; exit } $n++ } print "forked $n"'`)
	var forked int
	if _, err := fmt.Sscanf(got, "forked %d", &forked); err != nil || forked < 16 || forked >= 64 {
		t.Fatalf("got %q, want fewer than 64 forks", got)
	}
	expect(t, h, "ulimit -u 1000", "not permitted")
	expect(t, h, `read -r _ _ most _ < <(grep processes /proc/1/limits); echo "[$most]"`, fmt.Sprintf("[%d]", 64+guest.Threads))
	call(t, h, "write", map[string]any{"file_path": "/workspace/file", "content": "alive\n"})
	expect(t, h, `read -r line <file; echo "$line"`, "alive")
}

func TestDevelopmentToolsWork(t *testing.T) {
	t.Parallel()
	var cfg Config
	goCommand, err := exec.LookPath("go")
	must(t, err)
	if root := filepath.Dir(filepath.Dir(goCommand)); root != "/usr" && root != "/usr/local/go" {
		cfg.Mounts = []string{root}
	}
	h := provision(t, open(t, cfg))
	expect(t, h, `git init -q . && git commit -q --allow-empty -m first && git log --format="%s %an %ae"`, "first Agent agent@example.com")
	expect(t, h, `echo 'package p' >p.go && printf 'package p\nimport "testing"\nfunc TestP(*testing.T) {}' >p_test.go && go mod init p`, "creating")
	// A sandbox has no build cache, so a test must first compile much of the standard library.
	expect(t, h, testsize.Pick(`go build && echo PASS`, `go test -vet=off -gcflags='all=-N -l -dwarf=false'`), "PASS")
	for tool, arguments := range map[string]string{
		"python3": `-c 'import multiprocessing as m, os, ssl; os.openpty(); print(m.Pool(2).apply(abs, [-42]))'`,
		"node":    `-e 'require("fs/promises").readdir("/").then(() => console.log(6*7))'`,
		"java":    `$(echo 'class A { public static void main(String[] a) { System.out.println(6*7); } }' >A.java; echo A.java)`,
	} {
		if strings.HasPrefix(bash(t, h, "command -v "+tool), "/") {
			expect(t, h, "echo [$("+tool+" "+arguments+")]", "[42]")
		}
	}
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("this checks sandboxes that root starts; run the tests as root")
	}
}

// someone is an unprivileged id for tests that root runs.
const someone = 54321

func TestRootGivesUpItsAccess(t *testing.T) {
	needRoot(t)
	// As under sudo, everything lies in another user's closed home.
	home := t.TempDir()
	shown := filepath.Join(home, "tools")
	for name, mode := range map[string]os.FileMode{"owner": 0o600, "group": 0o640, "all": 0o644} {
		writeFile(t, filepath.Join(shown, name), "content", mode)
	}
	writeFile(t, filepath.Join(shown, "theirs"), "content", 0o640)
	must(t, os.Chown(filepath.Join(shown, "theirs"), someone, someone))
	must(t, os.Chown(home, someone, someone))
	must(t, os.Chmod(home, 0o700))
	p := open(t, Config{Dir: filepath.Join(home, "data"), Mounts: []string{shown}})
	s := startServer(t, p.cfg, func(cmd *exec.Cmd) {
		cmd.SysProcAttr.Credential = &syscall.Credential{Groups: []uint32{0, someone}}
	})
	s.line(t)
	h := provision(t, p)

	expect(t, h, "cat "+shown+"/all", "content")
	for _, name := range []string{"owner", "group", "theirs"} {
		expect(t, h, "cat "+shown+"/"+name, "Permission denied")
	}
	uid, gid := jail.Owner()
	want := fmt.Sprintf(`(?s)Uid:(\s+%d){4}\nGid:(\s+%d){4}\n.*Groups:\s*\nNS`, uid, gid)
	if status := readText("/proc", fmt.Sprint(handOf(t, p).PID), "status"); uid == 0 || !regexp.MustCompile(want).MatchString(status) {
		t.Errorf("on the host, the guest is\n%s", status)
	}
}

func TestRootRerunsTheTestsAsAnOrdinaryUser(t *testing.T) {
	needRoot(t)
	home, err := os.MkdirTemp("", "ordinary")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	must(t, os.Chown(home, someone, someone))

	// Without isolation, the suite does much the same for any user.
	skip := testsize.Pick("^TestRoot|^TestSuite$/^unisolated$", "^TestRoot")
	cmd := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.v", "-test.skip="+skip, "-test.timeout=5m")
	cmd.Dir = home
	cmd.Env = []string{"PATH=" + strings.Join(systemPath, ":") + ":" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: someone, Gid: someone}}
	var output strings.Builder
	cmd.Stdout = &output
	cmd.Stderr = &output
	must(t, cmd.Start())
	t.Parallel() // only now, so that it runs beside the serial tests too
	err = cmd.Wait()
	// Indented, so that go test does not take the lines for its own.
	report := strings.ReplaceAll("\n"+output.String(), "\n", "\n| ")
	switch {
	case err != nil || !strings.Contains(report, "--- PASS: TestSuite"):
		t.Errorf("%v%s", err, report)
	case strings.Contains(report, "--- SKIP"):
		t.Skipf("an ordinary user cannot run them all here:%s", report)
	}
}
