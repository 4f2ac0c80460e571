//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestRemovingIsFinishedWithNoServerRunning(t *testing.T) {
	t.Parallel()
	r := start(t)
	archived, deleted := r.session(), r.session()
	jobs := []string{archived.startJob(), deleted.startJob()}
	deleted.turn("$ echo FORGET-THIS; head -c 200000 /dev/urandom >data")
	r.server.signal(syscall.SIGTERM)

	r.cli("sessions", "rm", "--archive", archived.id)
	equal(t, "that the archived session's job runs", running(jobs[0]), false)
	r.cli("sessions", "rm", deleted.id)
	equal(t, "that the deleted session's job runs", running(jobs[1]), false)
	equal(t, "that its files are there", exists(deleted.folder()), false)

	r.cli("sessions", "rm", archived.id)
	for _, table := range []string{"sandboxes", "trash", "entries", "blobs"} {
		equal(t, "the rows of "+table, r.storedRows(table), 0)
	}
	files, err := filepath.Glob(filepath.Join(r.data, "wakeful.db*"))
	must(t, err)
	for _, file := range files {
		equal(t, "that the log is still in "+file, strings.Contains(readFile(t, file), "FORGET-THIS"), false)
	}
}

func TestExecKeepsTheOrderOfStreamsThatGoToOnePlace(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	const command = `echo one; echo two >&2; printf 'three\033]0;title\007\n'`
	term := r.atTerminal("sessions", "exec", s.id, command)
	term.expect("one", "two", "three\uFFFD]0;title\uFFFD")
	equal(t, "the exit status", term.wait(), 0)
	contains(t, r.cliJSON("sessions", "exec", s.id, command).Get("content.0.text").Str, "one\ntwo\nthree")
}

func TestOutputsAreNotSavedThroughALinkByDefault(t *testing.T) {
	t.Parallel()
	r := start(t)
	dir, elsewhere := t.TempDir(), t.TempDir()
	must(t, os.Symlink(elsewhere, filepath.Join(dir, "outputs")))
	args := []string{"run", "--model", "scripted", "$ echo x >../mnt/session/outputs/report"}
	p := launch(t, binary, r.environ(), args, func(cmd *exec.Cmd) { cmd.Dir = dir })
	equal(t, "the exit status", p.wait(), 1)
	contains(t, p.stderr.String(), "./outputs is a link", "--out FOLDER")
	equal(t, "that the output was saved", exists(filepath.Join(elsewhere, "report")), false)
}
