//go:build linux

package e2e

import "testing"

// colleague returns a user of the rig's server with a key, and a home folder of their own.
func (r *rig) colleague(key string) *rig {
	other := r.as(key)
	other.env = map[string]string{"HOME": r.t.TempDir(), "PATH": r.env["PATH"], "WAKEFUL_URL": r.url, "WAKEFUL_API_KEY": key}
	return other
}

func TestLastIsTheCallersOwnSession(t *testing.T) {
	t.Parallel()
	r := start(t)
	member, _ := r.newKey(obj{"role": "member"})
	first, sameKey, otherKey := r.colleague(r.key), r.colleague(r.key), r.colleague(member.key)
	last := func(user *rig) string { return user.cliJSON("sessions", "show", "last").Get("id").Str }

	first.cliFails("run", "--ask", "--model", "scripted", "$ echo mine")
	waiting := last(first)
	for _, user := range []*rig{sameKey, otherKey} {
		contains(t, user.cliFails("sessions", "approve", "last"), "that you started", "wakeful sessions list")
		contains(t, user.cliFails("files", "list", "--session", "last"), "that you started")
		fork := user.cli("sessions", "fork", waiting)
		equal(t, "a colleague's last", last(user), fork)
	}
	equal(t, "the last after colleagues' newer ones", last(first), waiting)
	equal(t, "the approved call's output", first.cli("sessions", "approve", "--wait", "last"), "mine")

	// A program's session is its key's.
	byProgram := member.session()
	equal(t, "the last of that key", last(otherKey), byProgram.id)
	equal(t, "the last of another", last(first), waiting)
}
