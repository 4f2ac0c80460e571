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

func TestAScriptStopsAtTheStorageQuota(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	operator := team(t).serve("--storage-quota", "2MiB")
	r := operator.as(operator.post("/wakeful/v1/keys", obj{"workspace": "team"}).Get("secret").Str)
	s := r.sessionWith(nil, nil, withAsyncTools)
	s.send(message(runScript(`
		await tools.bash({command: "head -c 2200000 /dev/urandom >/mnt/session/outputs/large"})
		await tools.bash({command: "true"})`)))
	events := s.until("session.status_idle")
	equal(t, "the calls", len(events.of("agent.tool_use")), 1)
	contains(t, events.of("session.error").last().Get("error.message").Str, "storage quota")
}
