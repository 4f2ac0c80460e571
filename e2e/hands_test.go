//go:build linux

package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2/option"
)

func TestTheModelPicksAmongHands(t *testing.T) {
	t.Parallel()
	r := team(t).serve()
	s := r.coordinating(obj{"type": "self"})
	s.turn("$ echo main >name")
	lacks(t, r.told(), "Where to run this")
	environment := s.addHand("lab", nil)
	equal(t, "the hands", r.all(s.hands()).each("[name,status]"), []string{`["main","running"]`, `["lab","stopped"]`})
	equal(t, "the new hand", s.on("lab", "ls; echo lab >name; KEPT=yes"), "")
	equal(t, "the default", s.sh("cat name"), "main\n")
	contains(t, s.on("elsewhere", "true"), "name a hand that has this tool: main, lab")

	// One hand's death leaves the other alone, and each has its own checkpoints.
	s.signalGuest(syscall.SIGKILL)
	equal(t, "the other's shell", s.on("lab", "echo $KEPT"), "yes\n")
	report := s.turn(call("create_agent", obj{"agent_name": "tester", "hands": list{"lab"}, "message": "$ cat name"}))
	equal(t, "what a child with one hand sees", said(report.of("agent.thread_message_received")), "lab")
	eventually(t, "the checkpoints", func() bool { return r.storedRows("sessions WHERE needs_brain") == 0 })
	r.server.signal(syscall.SIGTERM)
	r.destroySandboxes()
	r.serve()
	s.reconnect()
	contains(t, s.on("lab", "cat name"), "lab\n", "rebuilt")
	contains(t, s.on("main", "cat name"), "main\n", "rebuilt")
	equal(t, "a fork's hands", r.all(s.fork(obj{}).hands()).each("name"), []string{"main"})

	r.refuses(400, "is used by session", "DELETE /v1/environments/"+environment, nil)
	r.do("DELETE "+s.hands()+"/lab", nil)
	eventually(t, "the sandbox's end", func() bool { return len(r.sandboxes()) == 1 })
	r.do("DELETE /v1/environments/"+environment, nil)
	s.stillWorks()
}

func TestASharedHandKeepsItsLendersRules(t *testing.T) {
	t.Parallel()
	r := team(t)
	site := r.site()
	r.serve()
	vault, _ := r.vaultWith(secretFor("TOKEN", "the-lenders-secret", "api."+here))
	own, _ := r.vaultWith(secretFor("TOKEN", "the-borrowers-secret", "api."+here))
	lender, s := r.sessionWith(nil, limitedTo("api."+here), obj{"vault_ids": list{vault}}), r.sessionWith(nil, nil, obj{"vault_ids": list{own}})
	lender.needs("curl")
	lender.turn("$ echo lent >file; MINE=yes")
	has(t, r.post(s.hands(), obj{"name": "theirs", "from_session_id": lender.id, "from_hand": "main"}), obj{"from_session_id": lender.id, "status": "running"})
	equal(t, "files and shell", s.on("theirs", "cat file; echo ${MINE-own}; echo back >reply"), "lent\nown\n")
	fetch := func(name string) string { return `curl -s -H "Authorization: $TOKEN" ` + site.url(name, "/echo") }
	s.on("theirs", fetch("api")+"; "+fetch("other"))
	s.on("main", fetch("api"))
	equal(t, "what the site heard", site.drain(), []string{"api /echo the-lenders-secret", "api /echo the-borrowers-secret"})
	contains(t, strings.Join(lender.audit(), "\n"), "refused")

	// The borrower's work is checkpointed too.
	eventually(t, "the checkpoints", func() bool { return r.storedRows("sessions WHERE needs_brain") == 0 })
	r.server.signal(syscall.SIGTERM)
	r.destroySandboxes()
	r.serve()
	lender.reconnect()
	s.reconnect()
	contains(t, lender.sh("cat reply"), "back\n")

	// The lender's end takes the hand back, even in the middle of a call.
	job, marker := sleeper()
	s.send(message(call("bash", obj{"hand": "theirs", "command": job})))
	eventually(t, "the command", func() bool { return running(marker) })
	r.refuses(400, "while it is running", "DELETE "+s.hands()+"/theirs", nil)
	r.do("DELETE "+lender.path, nil)
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "detached", "unknown")
	eventually(t, "the command's end", func() bool { return !running(marker) })
	equal(t, "the hands", r.all(s.hands()).each("name"), []string{"main"})
}

func TestANewSessionTakesAnothersMainHandForItsOwn(t *testing.T) {
	t.Parallel()
	r := start(t)
	lender, s := r.session(), r.session()
	share := obj{"name": "main", "from_session_id": lender.id}
	lender.turn("$ echo lent >file")
	r.post(s.hands(), share)
	equal(t, "the file", s.sh("cat file"), "lent\n")
	contains(t, s.fork(obj{}).history().last().Raw, "may lack")

	job, marker := sleeper()
	s.send(message("$ " + job))
	eventually(t, "the command", func() bool { return running(marker) })
	r.post(lender.path+"/archive", nil)
	contains(t, said(s.untilIdle("end_turn").of("agent.tool_result")), "unknown")
	contains(t, s.sh("ls file"), "No such file", "another sandbox")
	share["from_session_id"] = r.session().id
	r.refuses(409, "from_hand", "POST "+s.hands(), share)
}

func TestAnOperatorsCallIsOnTheRecordAndRunsOnce(t *testing.T) {
	t.Parallel()
	r := start(t)
	s := r.session()
	equal(t, "the output", s.operate("main", "echo mine >file; MINE=yes; echo done"), "done\n")
	equal(t, "the events", []any{len(s.history()), s.status()}, []any{0, "idle"})
	equal(t, "the agent's view", s.sh("cat file; echo ${MINE-own}"), "mine\nown\n")

	route, slow := "POST "+s.hands()+"/main/execute", obj{"name": "bash", "input": obj{"command": gated + "; cat runs"}}
	once, lost := option.WithHeader("Idempotency-Key", "once"), make(chan error, 1)
	go func(c *rig) {
		_, err := c.try(route, slow, once)
		lost <- err
	}(r.as(r.key))
	s.awaitFile("runs")
	r.refuses(400, "while it is running", "POST "+s.path+"/archive", nil)
	r.restart(os.Kill)
	equal(t, "that the first request failed", <-lost != nil, true)
	writeFile(t, s.file("go"), "")
	equal(t, "the repeat's result", said(items{r.do(route, slow, once)}), "before\nran\n")
	record := r.all("/wakeful" + s.path + "/executions?limit=1")
	equal(t, "the record", record.each("[hand,name,key_id,content.0.text]"), []string{`["main","bash","first","before\nran\n"]`, `["main","bash","first","done\n"]`})

	job, marker := sleeper()
	go func(c *rig) {
		_, err := c.try(route, obj{"name": "bash", "input": obj{"command": job}})
		lost <- err
	}(r.as(r.key))
	eventually(t, "the command", func() bool { return running(marker) })
	s.send(interrupt)
	must(t, <-lost)
	has(t, r.get("/wakeful"+s.path+"/executions"), obj{"data.0.is_error": true})
	equal(t, "a fork's file", s.fork(obj{}).output("cat file runs"), "mine\nran\n")
}

func TestBadHandsAreRefused(t *testing.T) {
	t.Parallel()
	r := start(t)
	s, other, environment := r.session(), r.session(), r.environment()
	add := "POST " + s.hands()
	r.refuses(400, "name: must be", add, obj{"name": "Two Words", "environment_id": environment})
	r.refuses(400, "either", add, obj{"name": "a"})
	r.refuses(400, "either", add, obj{"name": "a", "environment_id": environment, "from_session_id": other.id})
	r.refuses(409, "already", add, obj{"name": "main", "environment_id": environment})
	r.refuses(404, `no hand named "a"`, add, obj{"name": "a", "from_session_id": other.id})
	r.refuses(409, "that sandbox", add, obj{"name": "a", "from_session_id": s.id, "from_hand": "main"})
	r.refuses(400, "stays", "DELETE "+s.hands()+"/main", nil)
	r.refuses(400, "it has bash, ", add+"/main/execute", obj{"name": "web_fetch", "input": obj{}})
	s.addHand("far", selfHosted)
	r.refuses(400, "self_hosted already", add, obj{"name": "b", "environment_id": r.all(s.hands()).last().Get("environment_id").Str})
	r.refuses(400, "one session alone", "POST "+other.hands(), obj{"name": "far", "from_session_id": s.id})
	r.refuses(400, "only the agent's calls", add+"/far/execute", obj{"name": "bash", "input": obj{}})
	for i := range 30 {
		r.post(s.hands(), obj{"name": fmt.Sprint("h", i), "environment_id": environment})
	}
	r.refuses(400, "limit of 32", add, obj{"name": "more", "environment_id": environment})
	for want, metadata := range map[string]obj{
		"no provider": {"wakeful.sandbox": "docker"}, "does not allow the image": {"wakeful.image": "debian"}, "is not one of": {"wakeful.imag": "x"},
	} {
		r.refuses(400, want, "POST /v1/environments", obj{"name": "e", "metadata": metadata})
	}
	r.do("DELETE "+s.path, nil)
	eventually(t, "its sandboxes to go", func() bool { return r.storedRows("sandboxes") == 1 })
}

func TestAHandNeedNotBeAShell(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := team(t)
	r.serveExample("device", "127.0.0.1:0")
	s := r.session()
	s.addHand("kitchen", obj{"metadata": obj{"wakeful.sandbox": "kettle"}})
	equal(t, "the kettle", said(s.turn(call("heat", obj{"seconds": 100})).of("agent.tool_result")), "The water is at 70 °C.")
	has(t, r.post(s.hands()+"/kitchen/execute", obj{"name": "thermometer", "input": obj{}}), obj{"content.0.text": "The water is at 70 °C."})
	contains(t, s.on("kitchen", "true"), "has this tool: main.")
	s.stillWorks()
	equal(t, "the errors", s.history().of("session.error").raw(), []string{})
}
