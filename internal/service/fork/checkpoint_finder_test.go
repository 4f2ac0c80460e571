package fork

import (
	"fmt"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/session"
)

func TestWhichCheckpointACutGets(t *testing.T) {
	idle := func(reason string) session.Entry {
		return session.NewEvent(session.StatusIdle, session.Stop{Reason: session.StopReason{Type: reason}})
	}
	private := func(entryType, data string) session.Entry {
		return session.Entry{Type: entryType, Private: []byte(data)}
	}
	words := map[string]session.Entry{
		"run": {Type: session.StatusRunning}, "idle": idle(session.EndTurn), "ask": idle(session.RequiresAction), "cap": idle(session.BudgetReached),
		"call": private(session.AgentToolResult, `{"instance":"A"}`), "fetch": {Type: session.AgentToolResult},
		"write":  private(session.AgentToolResult, `{"instance":"A","workspace":"changed"}`),
		"read":   private(session.AgentToolResult, `{"instance":"A","workspace":"unchanged"}`),
		"other":  private(session.AgentToolResult, `{"instance":"B","workspace":"changed","sandbox":"b"}`),
		"saved1": private(session.CheckpointSaved, `{"turn":1}`), "saved2": private(session.CheckpointSaved, `{"turn":2}`),
		"saved9": private(session.CheckpointSaved, `{"turn":9}`), "lacks1": private(session.CheckpointSaved, `{"turn":1,"lacks":1}`),
		"job2": private(session.CheckpointSaved, `{"turn":2,"background":true}`), "jobfail": private(session.CheckpointFailed, `{"background":true}`),
		"fail": private(session.CheckpointFailed, `{}`), "final": private(session.CheckpointFailed, `{"final":true}`),
		"own":    {Type: "the harness is not the default"},
		"forked": {Type: session.Forked}, "|": {Type: "cut"},
	}
	for log, want := range map[string]string{
		// A checkpoint for each call.
		"run | write saved1":                         "-1",
		"run write | saved1 write saved2":            "1",
		"run write saved1 read | write saved2":       "1",
		"run write saved1 write |":                   "1 due behind",
		"run write saved1 write | fail saved2":       "2",
		"run write saved1 write | final read saved2": "1 behind",
		"run write saved1 other |":                   "1",
		"run write idle | run saved1":                "1",

		// Threads that share the sandbox.
		"run write | write lacks1 saved2":       "1",
		"run write write | lacks1 saved2":       "2",
		"run write write lacks1 |":              "1 due behind",
		"run write write | lacks1 write saved2": "2 ahead",

		// Background jobs.
		"run write saved1 idle | job2":         "1",
		"run write saved1 idle job2 |":         "2",
		"run write job2 saved1 |":              "2",
		"run write saved1 idle jobfail |":      "1 behind",
		"run write saved1 idle jobfail job2 |": "2",
		"run write final idle job2 |":          "2",

		// A checkpoint for each turn, as in older logs.
		"| run call idle saved1":                    "-1",
		"run | call idle saved1 run call":           "-1",
		"run call | idle saved1 run call":           "1",
		"run call | call idle saved1":               "1 ahead",
		"run call idle |":                           "-1 due behind",
		"run call idle | run fetch idle run":        "-1 due behind",
		"run call idle | run fetch saved1 call":     "1",
		"run call idle | run fail fail fail saved2": "-1 behind",
		"run call idle | final":                     "-1 behind",
		"run call idle | fail":                      "-1 due behind",
		"run call idle saved1 run | idle run call":  "1",
		"run call idle saved1 run call |":           "1 behind",
		"run call | ask saved1 run call cap":        "1",
		"run call ask forked run |":                 "-1",
		"run call | idle forked run call saved2":    "-1 behind",
		"run call idle | run saved9 call":           "9",

		// A harness that logs none.
		"own run ask run cap run idle run |":  "2",
		"own run | idle run":                  "1",
		"own run ask forked run |":            "2",
		"own run | write saved1 write saved2": "-1",
	} {
		list := strings.Fields(log)
		got := checkpointFinder{cut: int64(len(strings.Fields(log[:strings.Index(log, "|")+1]))), byTurn: list[0] == "own"}
		for i, word := range list {
			e := words[word]
			e.Seq = int64(i + 1)
			if got.apply(e) != nil {
				break
			}
		}
		said := fmt.Sprint(got.number())
		if got.due && !got.found() {
			said += " due"
		}
		if got.behind() {
			said += " behind"
		}
		if got.ahead {
			said += " ahead"
		}
		if said != want {
			t.Errorf("%q gave %q, want %q", log, said, want)
		}
	}
}
