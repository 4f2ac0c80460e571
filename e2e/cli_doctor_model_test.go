//go:build linux

package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/standin/patient"
)

func TestCLIDoctorTalksToAModelOfARunningServer(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.respond = patient.Respond(nil)
	r.env["WAKEFUL_ANTHROPIC_API_KEY"] = "" // the server's own counts
	stdout, stderr := r.piped("", 0, "doctor", "--model", claude, "--json")
	equal(t, "the checks that are not ok", gjson.Get(stdout, `#(status!="ok")#`).Raw, "[]")
	contains(t, strings.Join(items(gjson.Parse(stdout).Array()).each("check"), " "), "cost models tools cache image compaction cost")
	contains(t, stderr, "at list price")

	var steps []patient.Step
	for _, req := range r.model.Requests() {
		steps = append(steps, patient.StepOf(req))
	}
	equal(t, "the requests", steps, []patient.Step{
		patient.Answer, patient.Call, patient.UseResult, patient.Image, patient.CallAgain, patient.Summary, patient.GoOn,
	})
	equal(t, "the results in the request after the summary", len(r.lastRequest().LastResults()), 1)
	equal(t, "the sessions left", len(r.all("/v1/sessions")), 0)
	equal(t, "the agents", r.all("/v1/agents?include_archived=true").each("name"), []string{"wakeful run"})
}

func TestCLIDoctorTalksToAModelWithNoServer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.env["TMPDIR"] = t.TempDir()
	r.respond = patient.Respond(map[patient.Step]standin.Reply{patient.UseResult: says("Done.")})
	stdout, stderr := r.piped("", 1, "doctor", "--model", claude)
	contains(t, stdout, "failed   tools", "ok       compaction", "Mend what failed")
	lacks(t, stdout+stderr, modelKey)

	// The cost is told while the first request has no answer, and Ctrl-C leaves nothing behind.
	reply, release := held(says("one two"))
	defer release()
	r.respond = patient.Respond(map[patient.Step]standin.Reply{patient.Answer: reply})
	before := len(r.model.Requests())
	doctor := r.wakeful("doctor", "--model", claude)
	r.awaitRequests(before + 1)
	doctor.await("it stops at $")
	equal(t, "the status", doctor.signal(syscall.SIGINT) != 0, true)
	left, err := os.ReadDir(r.env["TMPDIR"])
	must(t, err)
	equal(t, "the temporary files", len(left), 0)
	equal(t, "the stored sessions and agents", r.storedRows("sessions")+len(r.serve().all("/v1/agents")), 0)
}
