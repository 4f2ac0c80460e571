//go:build linux

package e2e

import (
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/testing/testsize"
)

// crowd starts sessions with one message each, and returns once all have asked for the model.
func (r *rig) crowd(n int, text string) {
	r.t.Helper()
	body := obj{"agent": r.agent("crowd", nil), "environment_id": r.environment(), "initial_events": list{message(text)}}
	var creating errgroup.Group
	creating.SetLimit(8)
	for range n {
		creating.Go(func() error {
			_, err := r.try("POST /v1/sessions", body)
			return err
		})
	}
	must(r.t, creating.Wait())
	eventually(r.t, "the crowd's requests", func() bool { return r.storedRows("entries WHERE type = '"+opens+"'") >= n })
}

func TestManyBusySessionsDoNotStarveAnotherWorkspace(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The crowd's requests end only as the test lets them, one at a time.
	let := make(chan struct{})
	r.respond = func(req *standin.Request) standin.Reply {
		reply := says("done")
		if req.LastUserText() == "crowd" {
			reply.Gate = let
		}
		return reply
	}
	r.serve("--max-requests", "4").crowd(testsize.Pick(100, 1000), "crowd")
	r.awaitRequests(4)
	other, _ := r.newKey(obj{"workspace": "other"})
	s := other.session()
	s.send(message("alone"))
	s.until(opens)
	equal(t, "the requests under way", len(r.model.Requests()), 4)
	ahead := 0
	for ; !slices.ContainsFunc(r.model.Requests(), func(req *standin.Request) bool { return req.LastUserText() == "alone" }); ahead++ {
		let <- struct{}{}
		r.awaitRequests(5 + ahead)
	}
	s.untilIdle("end_turn")
	// It waits for one of the crowd's, and a few more if it was slow to join the line.
	if ahead > 10 {
		t.Errorf("%d of the crowd's requests went first", ahead)
	}
}

func TestSandboxesAreSharedOutBetweenWorkspaces(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.respond = func(req *standin.Request) standin.Reply {
		if req.LastUserText() == "both" && req.Step() == 0 {
			return standin.Answer(standin.Bash("echo main | tee file"), standin.Call("bash", `{"hand":"lab","command":"echo lab"}`), standin.Bash("cat file"))
		}
		return standin.Shell(req)
	}
	r.serve("--max-sandboxes", "2", "--max-sandboxes-per-workspace", "1")
	busy := r.session()
	busy.startGated("")
	r.crowd(5, "$ true")
	other, _ := r.newKey(obj{"workspace": "other"})

	// Within one turn, its two hands take turns at its one place.
	s := other.session()
	s.addHand("lab", nil)
	results := s.turn("both").of("agent.tool_result")
	equal(t, "the results", results.texts(), []string{"main\n", "lab\n", "main\n"})
	equal(t, "the crowd's sessions that have finished", len(r.all("/v1/sessions?statuses[]=idle")), 0)
	writeFile(t, busy.file("go"), "")
	eventually(t, "the crowd to finish", func() bool { return len(r.all("/v1/sessions?statuses[]=idle")) == 6 })
}
