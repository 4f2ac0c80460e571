package harness_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// TestMain fixes the seed of the property tests; -rapid.seed picks another. With
// this one, a long reply is still uncounted when the history before it is folded.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "6305005213207524877")
	m.Run()
}

// Whatever the window and the sizes, a turn gets to its end; and if the provider
// knows the window, no request is refused on the way.
func TestAnyTurnFitsAnyWindow(t *testing.T) {
	agent := (&play{t: t}).agentWith("{toolset}")
	rapid.Check(t, func(t *rapid.T) {
		window, told := rapid.IntRange(2000, 6000).Draw(t, "window"), rapid.Bool().Draw(t, "told")
		policy := rapid.SampledFrom([]harness.Policy{harness.MaskFirst, harness.Summarize}).Draw(t, "policy")
		text := func(tokens int) string { return strings.Repeat("word", 1+rapid.IntRange(0, tokens).Draw(t, "tokens")) }

		state, seq, steps, refused := harness.Default(harness.Setup{Tools: handTools, Policy: policy}), int64(0), 20, 0
		add := func(entries ...session.Entry) {
			for _, e := range entries {
				if e.Type == session.Error {
					t.Fatalf("%s", e.Body)
				}
				seq++
				e.Seq = seq
				e.ID = fmt.Sprint("e", seq)
				e.Time = time.Unix(0, 0)
				state.Apply(e)
			}
		}
		generate := func(g *harness.Generate) (*model.Reply, error) {
			request, err := standin.Rules{Window: window}.CheckRequest(g.Request)
			if err != nil && !told && strings.Contains(err.Error(), "too long") {
				refused++
				return nil, &model.Error{Kind: model.Overflow}
			}
			if err != nil {
				t.Fatal(err)
			}
			reply := &model.Reply{Content: []model.Block{model.TextBlock(text(window))}, Usage: model.Usage{Input: int64(request.Tokens)}}
			if told {
				reply.Window = window
			}
			if !g.Quiet && steps > 0 {
				thought := text(200)
				steps, reply.Stop, reply.Content = steps-1, model.CallTools, []model.Block{
					{Type: model.Thinking, Thinking: &thought, Signature: request.Sign(thought)[0]},
					{Type: model.ToolUse, ID: fmt.Sprint("call", seq), Name: "bash", Input: wire.JSON(map[string]string{"command": text(window)})},
				}
			}
			return reply, nil
		}

		add(session.NewPrivate(session.Created, wire.Created{Agent: agent}), session.NewEvent(session.StatusRunning, nil), session.NewEvent(session.ThreadRunning, nil),
			session.NewEvent(session.UserMessage, session.Message{Content: content("text:100")}))
		for step := state.Next(); step.Intent != harness.Finish; step = state.Next() {
			if seq > 2000 {
				t.Fatal("the turn does not end")
			}
			add(step.Emit...)
			if len(step.Emit) > 0 {
				continue
			}
			a := step.Do[0]
			o := harness.Outcome{ID: a.ID, Instance: harness.Instance{ID: "A"}}
			if a.Generate != nil {
				o.Reply, o.Err = generate(a.Generate)
			} else if a.Execute != nil {
				o.Result = &sandbox.Result{Content: []model.Block{model.TextBlock(text(3 * window))}}
			}
			add(state.Record(o)...)
		}
		if steps > 0 || refused > 12 {
			t.Fatalf("%d steps are left, and %d requests were refused", steps, refused)
		}
	})
}
