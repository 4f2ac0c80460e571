package harness_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
)

// allowParallel marks the tools as a server does. Without it, calls are logged as the first release logged them.
func (p *play) allowParallel() {
	p.tools = slices.Clone(p.tools)
	for i := range p.tools {
		p.tools[i].Parallel = p.tools[i].ReadOnly
	}
	if p.state == nil {
		return
	}
	p.state = harness.Default(p.setup()) // an upgrade
	for _, e := range p.log {
		p.state.Apply(e)
	}
}

// placeOf shows how an action stands among those that run together.
func placeOf(a harness.Action) (place string) {
	if a.Early {
		place = "early: "
	}
	if a.Execute != nil && a.Execute.Slot != 0 {
		place += fmt.Sprintf("slot %d: ", a.Execute.Slot)
	}
	return place
}

// fetching returns a session whose model has asked for some fetches in one reply.
func fetching(t *testing.T, fetches int) *play {
	p := &play{t: t, window: 100_000}
	p.run("web & parallel & agent {toolset} & message Go.")
	p.run("reply tool_use " + strings.Repeat("web_fetch {}; ", fetches))
	return p
}

func TestCallsThatRunTogetherShareTheirRoom(t *testing.T) {
	alone := fetching(t, 1).state.Next().Do[0].Invoke.Room
	p := fetching(t, 4)
	for left := 4; left > 0; left-- {
		next := p.state.Next().Do[0]
		if room := next.Invoke.Room; room > alone/3 || room < alone/5 {
			t.Errorf("with %d of 4 calls left, one has room for %d bytes; a lone call has %d", left, room, alone)
		}
		p.run("@" + next.ID + ": gives A page.")
	}
}

func TestAtMostEightCallsRunTogether(t *testing.T) {
	p := fetching(t, 10)
	for left := 10; left > 0; left-- {
		actions := p.state.Next().Do
		if len(actions) != min(left, 8) {
			t.Fatalf("with %d calls left, %d run", left, len(actions))
		}
		p.run("@" + actions[0].ID + ": gives A page.")
	}
}

func TestUsageCountsTheFetchesThatMayHaveEndedBeforeAnInterrupt(t *testing.T) {
	p := fetching(t, 10)
	p.run("interrupt")
	var state projection.State
	for _, e := range p.log {
		state.Apply(e)
	}
	// The first was still running, and the last two were never sent.
	if usage := string(wire.JSON(state.Usage(state.Updated))); !strings.Contains(usage, `"web_fetch_requests":7`) {
		t.Errorf("the usage is %s", usage)
	}
}
