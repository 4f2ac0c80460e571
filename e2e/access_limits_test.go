//go:build linux

package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestACopyIsHeldToTheWorkspaceSize(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	s := r.serve("--workspace-size", "1MiB").session()
	local := t.TempDir()
	at := func(name string) string { return filepath.Join(local, name) }
	writeFile(t, at("large"), strings.Repeat("x", 32<<20))
	for _, name := range []string{"a", "b", "c"} {
		writeFile(t, at("tree/"+name), strings.Repeat("x", 200<<10))
	}

	contains(t, r.cliFails("sessions", "cp", at("large"), s.id+":"), "/workspace past its size limit", "--workspace-size")
	r.cli("sessions", "cp", at("tree"), s.id+":")
	r.cli("sessions", "cp", at("tree"), s.id+":") // replaced files give their room back
	contains(t, r.cliFails("sessions", "cp", at("tree"), s.id+":second"), "past its size limit")
	r.cli("sessions", "cp", at("tree"), s.id+":/tmp") // which has a limit of its own
	equal(t, "the files in a fork", s.fork(obj{}).output("find . -type f | wc -l"), "5\n")
}

func TestATerminalReadsTheProfileAsTheAgentsShellDoes(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	workdir := strings.TrimSpace(s.sh(`echo 'export FIRST=login; set -e; cd /' >~/.profile; echo 'SECOND=rc' >~/.bashrc; pwd`))
	const command = `false; echo "[$FIRST $SECOND $PWD]"`
	want := "[login rc " + workdir + "]"

	shown, _ := r.piped("", 0, "sessions", "shell", s.id, command)
	contains(t, shown, want)
	shown, _ = r.piped(command+"; exit\n", 0, "sessions", "shell", s.id)
	contains(t, shown, want)
}

func TestATerminalWhoseClientStallsAndLeavesFreesItsPlace(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	s.sh("touch progress")
	const maxTerminals = 16
	var kills []func()
	for range maxTerminals {
		client := r.wakeful("sessions", "shell", s.id, "echo ready; until [ -e go ]; do sleep 0.1; done; while head -c 256K /dev/zero; do echo >>progress; done")
		eventually(t, "the terminal to open", func() bool { return strings.Contains(client.stdout.String(), "ready") })
		must(t, client.cmd.Process.Signal(syscall.SIGSTOP))
		kills = append(kills, func() { client.signal(os.Kill) })
	}
	s.sh("touch go; until [ -s progress ]; do sleep 0.1; done")
	s.sh(`until [ "$seen" = "$(wc -c <progress)" ]; do seen=$(wc -c <progress); sleep 0.5; done`) // until every buffer is full
	for _, kill := range kills {
		kill()
	}
	eventually(t, "room for a terminal", func() bool { return r.wakeful("sessions", "shell", s.id, "true").wait() == 0 })
}

func TestOnlyAKeyThatRunsCommandsReadsATerminalsRecord(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	r.cli("sessions", "shell", s.id, "echo for-members")
	id := s.lastTerminal().Get("id").Str

	reader, _ := r.newKey(obj{"name": "reader", "role": "read-only"})
	for _, path := range []string{s.path, s.path + "/events", s.accessPath("/events"), s.accessPath("/timeline"), s.accessPath("/executions")} {
		lacks(t, reader.get(path).Raw, "for-members", "terminal.", id)
	}
	reader.refuses(http.StatusForbidden, "member or admin", "GET "+s.accessPath("/export"), nil)
	reader.refuses(http.StatusBadRequest, "types", "GET "+s.accessPath("/events?types=terminal.output"), nil)

	imported := r.do("POST "+importPath+r.environment(), s.export())
	contains(t, r.cli("sessions", "transcript", imported.Get("id").Str), "for-members")
}

func TestACopyMayComeBeforeTheFirstCall(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	site.acceptGitToken("a-token")
	s := r.serve().sessionWith(nil, limitedTo("git."+here), obj{"resources": list{
		obj{"type": "github_repository", "url": site.repository("one"), "authorization_token": "a-token"},
	}})
	local := filepath.Join(t.TempDir(), "early")
	writeFile(t, local, "copied\n")
	r.cli("sessions", "cp", local, s.id+":")
	equal(t, "a fork's copy", s.fork(obj{}).output("cat early"), "copied\n")
	equal(t, "the copy and the repository", s.output("cat early one/version"), "copied\ntwo\n")
}

func TestArchivingEndsATerminalAndKeepsItsWork(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	term := r.atTerminal("sessions", "shell", s.id, "echo kept >file; echo ready; sleep 1000")
	term.expect("ready")
	r.post(s.path+"/archive", nil)
	term.wait()
	s.lastTerminal()
	equal(t, "the file in a fork", s.fork(obj{}).output("cat file"), "kept\n")
}
