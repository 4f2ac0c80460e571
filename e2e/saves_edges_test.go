//go:build linux

package e2e

import "testing"

func TestDeletingASessionKeepsWhatItsJobsWroteToMemory(t *testing.T) {
	t.Parallel()
	r := start(t)
	notes := r.memory("notes")
	s := r.having(notes.as("read_write"))
	s.startLateJob()
	s.finishJob()
	r.do("DELETE "+s.path, nil)
	equal(t, "the memory", notes.contents(), map[string]string{"/result": "r\n"})
}

func TestAForkIsToldOfOutputsThatWereRemovedBeforeAnImport(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	written := s.turn("$ echo 1 >/mnt/session/outputs/data").last().Get("id").Str
	removed := s.turn("$ rm /mnt/session/outputs/data").last().Get("id").Str
	imported := r.attach(r.do("POST "+importPath+r.environment(), s.export()).Get("id").Str)
	warning := func(from *session, eventID string) string {
		return r.do(from.forkRoute(), obj{"event_id": eventID}).Get("files_warning").Str
	}
	contains(t, warning(imported, written), "outputs may lack")
	contains(t, warning(imported.fork(obj{}), written), "outputs may lack")
	equal(t, "the warning after the last call", warning(imported, removed), "")
	equal(t, "the warning in a fork of the original", warning(s.fork(obj{}), written), "")
}
