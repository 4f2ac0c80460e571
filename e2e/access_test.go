//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

func (s *session) accessPath(rest string) string { return "/wakeful/v1/sessions/" + s.id + rest }

// lastTerminal returns the record of the newest terminal, once that has ended.
func (s *session) lastTerminal() (record gjson.Result) {
	s.t.Helper()
	eventually(s.t, "the terminal's end in the log", func() bool {
		record = s.rig.get(s.accessPath("/terminals")).Get("data.0")
		return record.Get("closed_at").Str != ""
	})
	return record
}

func TestAShellIsATerminalOnTheRecord(t *testing.T) {
	t.Parallel()
	r := start(t)
	vault, _ := r.vaultWith(secretFor("TOKEN", "s3cr3t", "api."+here))
	s := r.sessionWith(nil, nil, obj{"vault_ids": list{vault}})

	term := r.atTerminal("sessions", "shell", s.id) // the sandbox has never run
	term.expect("$ ")
	term.press("stty size; echo $TERM $((6 * 7)); env >env; cat env\r")
	term.expect("40 200", "xterm 42", "HTTPS_PROXY=")
	must(t, unix.IoctlSetWinsize(int(term.keys.(*os.File).Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 30, Col: 150}))
	term.press(`until [ "$(stty size)" = "30 150" ]; do sleep 0.02; done; printf '\e]52;c;aGk=\a\e[1m%s\n' resized` + "\r")
	term.expect("\x1b[1mresized")

	sleep, marker := sleeper()
	term.press(sleep + "\r")
	eventually(t, "the command to start", func() bool { return running(marker) })
	term.press(ctrlC)
	eventually(t, "Ctrl-C to end the command", func() bool { return !running(marker) })
	contains(t, s.sh("grep ^TOKEN= env | grep -cF $TOKEN"), "1") // the agent works meanwhile, with the same placeholder
	term.press("exit 7\r")
	equal(t, "the exit status", term.wait(), 7)
	lacks(t, term.screen.String(), "s3cr3t", "\x1b]52")

	record := s.lastTerminal()
	has(t, record, obj{"hand": "main", "exit_status": 7, "omitted_bytes": 0})
	contains(t, r.cli("sessions", "terminals", s.id), record.Get("id").Str, "first")
	transcript := r.cli("sessions", "transcript", s.id)
	contains(t, transcript, "\nxterm 42\n", "exit 7")
	lacks(t, transcript, "s3cr3t", "\x1b")
	s.stillWorks()
	lacks(t, encode(r.lastRequest()), "xterm 42")

	shown, _ := r.piped("", 0, "sessions", "shell", s.id, "--", "seq", "300000")
	equal(t, "the lines shown", strings.Count(shown, "\r\n"), 300000)
	has(t, s.lastTerminal(), obj{"shown_bytes": len(shown), "omitted_bytes": len(shown) - 1<<20 - 256<<10})
	contains(t, r.cli("sessions", "transcript", s.id), "1\n2\n3\n", "bytes were not recorded]", "\n300000")
	r.piped("echo typed >file; (exit 3)\n", 3, "sessions", "shell", s.id)

	fork := s.fork(obj{})
	contains(t, fork.sh("cat file"), "typed\n")
	equal(t, "the terminals in a fork's record", len(r.all(fork.accessPath("/terminals"))), 3)
}

func TestATerminalAndACopyWorkThroughAnotherNode(t *testing.T) {
	t.Parallel()
	r := newRig(t).clustered().serve()
	s := r.session()
	s.sh("echo here >/tmp/file")
	other := r.peer().serve()
	other.env["WAKEFUL_URL"] = other.url

	shown, _ := other.piped("", 5, "sessions", "shell", s.id, "cat /tmp/file; exit 5")
	equal(t, "what the terminal showed", shown, "here\r\n")
	local := filepath.Join(t.TempDir(), "file")
	other.cli("sessions", "cp", s.id+":/tmp/file", local)
	other.cli("sessions", "cp", local, s.id+":back")
	equal(t, "the file after both copies", s.sh("cat back"), "here\n")
}

func TestATerminalIsCleanedUp(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	open := func() (term *terminal, marker string) {
		sleep, marker := sleeper()
		term = r.atTerminal("sessions", "shell", s.id, "stty raw -echo; setsid nohup "+sleep+" & sleep 1000")
		eventually(t, "the job to start", func() bool { return running(marker) && exists(s.file("nohup.out")) })
		must(t, os.Remove(s.file("nohup.out")))
		return term, marker
	}
	ends := func(marker, reason string) {
		t.Helper()
		contains(t, s.lastTerminal().Get("reason").Str, reason)
		eventually(t, "the job to end", func() bool { return !running(marker) })
	}
	s.sh("true")

	term, marker := open()
	term.signal(os.Kill)
	ends(marker, "the client left")

	// The end of the connection lies behind input that nothing reads.
	term, marker = open()
	term.press(strings.Repeat("x", 400<<10))
	term.signal(os.Kill)
	ends(marker, "the client left")

	member, keyID := r.newKey(obj{"name": "guest", "role": "member"})
	r.env["WAKEFUL_URL"] = r.url
	r.env["WAKEFUL_API_KEY"] = member.key
	term, marker = open()
	r.env["WAKEFUL_URL"] = ""
	r.env["WAKEFUL_API_KEY"] = ""
	r.post(keysPath+"/"+keyID+"/revoke", obj{})
	equal(t, "the exit status after a revocation", term.wait(), 1)
	ends(marker, "revoked")
	has(t, s.lastTerminal(), obj{"key_id": keyID})

	term, marker = open()
	r.restart(syscall.SIGTERM)
	equal(t, "the exit status after a shutdown", term.wait(), 1)
	ends(marker, "shutting down")
}

func TestFilesAreCopiedBothWays(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	local := t.TempDir()
	at := func(name string) string { return filepath.Join(local, name) }
	large := make([]byte, 5<<20)
	rand.Read(large)
	must(t, os.MkdirAll(at("tree/empty"), 0o755))
	must(t, os.WriteFile(at("tree/run"), []byte("echo ran"), 0o700))
	must(t, os.WriteFile(at("tree/large \xff"), large, 0o600))
	must(t, os.Symlink("run", at("tree/link")))

	has(t, r.cliJSON("sessions", "cp", at("tree"), s.id+":"), obj{"files": 3})
	r.cli("sessions", "cp", at("tree/link"), s.id+":tree/empty/renamed")
	equal(t, "the copy", s.sh("cd tree; ./link; stat -c '%a %F' run link empty/renamed; mkfifo pipe; ln -s /etc out; cd .."),
		"ran\n700 regular file\n777 symbolic link\n700 regular file\n")

	_, remarks := r.piped("", 0, "sessions", "cp", s.id+":tree", at("back"))
	contains(t, remarks, `Left out "pipe"`, "Copied 5 files")
	equal(t, "the large file came back", readFile(t, at("back/large \xff")) == string(large), true)
	target, err := os.Readlink(at("back/out"))
	must(t, err)
	equal(t, "a link's target", target, "/etc")
	r.cli("sessions", "cp", s.id+":tree/empty/.", local)
	equal(t, "a folder's contents", readFile(t, at("renamed")), "echo ran")

	// A link that an earlier copy planted leads no later copy out.
	outside := t.TempDir()
	s.sh("mkdir trap; ln -s " + outside + " trap/door")
	r.cli("sessions", "cp", s.id+":trap", local)
	s.sh("rm trap/door; mkdir trap/door; touch trap/door/file")
	contains(t, r.cliFails("sessions", "cp", s.id+":trap", local), "in the way")
	equal(t, "a file outside", exists(filepath.Join(outside, "file")), false)

	s.sh("mkdir /tmp/bad; ln -s /proc/self/environ /tmp/environ; chmod 0 $(mktemp -p /tmp/bad)")
	contains(t, r.cliFails("sessions", "cp", s.id+":/tmp/bad", local), "permission denied")
	contains(t, r.cliFails("sessions", "cp", s.id+":/tmp/environ", local), "/proc")
	contains(t, r.cliFails("sessions", "cp", s.id+":missing", local), "no such file")
	contains(t, r.cliFails("sessions", "cp", at("tree"), s.id+":missing/below"), "no such folder")
	contains(t, r.cliFails("sessions", "cp", at("tree"), s.id+":tree/run"), "in the way")
	contains(t, r.cliFails("sessions", "cp", at("tree"), s.id+":", "--hand", "other"), "no hand named")
	contains(t, r.cliFails("sessions", "cp", at("tree"), at("other")), "SESSION:PATH")

	var cut bytes.Buffer
	must(t, tar.NewWriter(&cut).WriteHeader(&tar.Header{Name: "run", Size: 100}))
	r.refuses(400, "cut short", "PUT "+s.accessPath("/hands/main/files?path=tree/run"), cut.String())
	equal(t, "the file after a cut copy", s.sh("cat tree/run"), "echo ran")

	// The sandbox dies in the middle of a download.
	s.sh("truncate -s 10G /tmp/endless")
	writeFile(t, at("kept/endless"), "old")
	copying := r.wakeful("sessions", "cp", s.id+":/tmp/endless", at("kept"))
	names := func() int {
		entries, _ := os.ReadDir(at("kept"))
		return len(entries)
	}
	eventually(t, "the copy to begin", func() bool { return names() == 2 })
	s.signalGuest(syscall.SIGKILL)
	equal(t, "the exit status of a cut copy", copying.wait(), 1)
	contains(t, copying.stderr.String(), "cut short")
	equal(t, "what is left", []any{names(), readFile(t, at("kept/endless"))}, []any{1, "old"})
}

func TestTheWorkspaceCanBeListedAndRead(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.sh(`printf '<script>' >b.html; chmod 640 b.html; mkdir a; ln -s b.html c; mkfifo d; touch $'e\xff' f`)
	files := s.accessPath("/hands/main/files")
	listed := r.all(files + "?limit=1")
	equal(t, "the names", listed.each("name"), []string{"a", "b.html", "c", "d", "e\uFFFD", "f"})
	equal(t, "the types", listed.types(), []string{"directory", "file", "symlink", "other", "file", "file"})
	has(t, listed[1], obj{"size_bytes": 8, "mode": "0640"})
	has(t, listed[2], obj{"target": "b.html"})

	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, r.url+files+"/content?path=c", nil)
	must(t, err)
	req.Header.Set("X-Api-Key", r.key)
	res, err := r.http.Do(req)
	must(t, err)
	defer res.Body.Close()
	content, err := io.ReadAll(res.Body)
	must(t, err)
	equal(t, "the content", string(content), "<script>")
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff", "Content-Security-Policy": "sandbox",
	} {
		contains(t, res.Header.Get(name), want)
	}
	r.refuses(404, "no such file", "GET "+files+"?path=missing", nil)
	r.refuses(400, "not a folder", "GET "+files+"?path=f", nil)
	r.refuses(400, "is a folder", "GET "+files+"/content?path=a", nil)
	r.refuses(400, "pipe", "GET "+files+"/content?path=d", nil)
	r.refuses(400, "root folder", "GET "+files+"/export?path=/", nil)

	r.cli("sessions", "shell", s.id, "true")
	stranger, _ := r.newKey(obj{"name": "stranger", "role": "admin", "workspace": "other"})
	reader, _ := r.newKey(obj{"name": "reader", "role": "read-only"})
	worker, _ := r.newKey(obj{"name": "worker", "role": "worker", "environment_id": r.create("/v1/environments", obj{"name": "own", "config": obj{"type": "self_hosted"}})})
	for _, route := range []string{
		"GET " + files, "GET " + files + "/content?path=f", "GET " + files + "/export", "PUT " + files,
		"GET " + s.accessPath("/hands/main/terminal"), "GET " + s.accessPath("/terminals"),
		"GET " + s.accessPath("/terminals/"+s.lastTerminal().Get("id").Str+"/content"),
	} {
		stranger.refuses(404, "session", route, nil)
		reader.refuses(403, "member or admin", route, nil)
		worker.refuses(403, "", route, nil)
	}
	r.env["WAKEFUL_URL"] = r.url
	for key, why := range map[string]string{stranger.key: "session", reader.key: "member or admin"} {
		r.env["WAKEFUL_API_KEY"] = key
		contains(t, r.cliFails("sessions", "shell", s.id, "true"), why)
	}
	equal(t, "the terminals on the record", len(r.all(s.accessPath("/terminals"))), 1)
}
