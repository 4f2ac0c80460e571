//go:build linux

package e2e

import "testing"

func TestAScriptKeepsAChangeThatItsModelHasNotSeen(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := team(t).serve()
	m := r.memory("notes", "/plan", "old\n")
	s := r.sessionWith(nil, nil, obj{"async_tools": withAsyncTools["async_tools"], "resources": list{m.as("read_write")}})
	s.turn(runScript(`await tools.bash({command: "true"})`))
	m.write("/plan", "old\ntheirs\n")
	s.turn(runScript(`await tools.bash({command: "true"}); await tools.bash({command: "echo mine >/mnt/memory/notes/plan"})`))
	equal(t, "the store", m.contents(), texts{"/plan": "mine\n", "/plan.conflict": "old\ntheirs\n"})
}
