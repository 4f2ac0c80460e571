package scripted

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/model"
)

const (
	instruction = "[Wakeful: The conversation is about to be replaced by a summary that you write now.]"
	heading     = "[Wakeful: the earlier part of this conversation is replaced by the summary below.]\n\n"
)

// summary asks for a summary as the harness does, leaving the chat as it is.
func (c *chat) summary() string {
	asking := *c
	asking.req.Messages = slices.Clone(c.req.Messages)
	asking.said = nil
	asking.send(instruction).step()
	return asking.said[0]
}

// fold puts a summary in the place of the messages before cut.
func (c *chat) fold(summary string, cut int) {
	kept := c.req.Messages[cut:]
	c.req.Messages = nil
	c.send(heading + summary)
	for i, m := range kept {
		blocks, _ := m.Blocks()
		for _, b := range blocks {
			if i > 0 || b.Type != model.ToolResult {
				c.add(m.Role, b)
			}
		}
	}
}

func TestFoldsChangeNoCommand(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		var want, ran, messages []string
		script := []string{"turns:"}
		for i, n := range rapid.SliceOfN(rapid.IntRange(1, 3), 1, 4).Draw(r, "commands a turn") {
			var message strings.Builder
			script = append(script, "- steps:")
			for j := range n {
				command := fmt.Sprintf("interrupted%d%d", i, j)
				want = append(want, command)
				message.WriteString("$ " + command + "\n")
				script = append(script, "  - run: "+command)
			}
			messages = append(messages, message.String())
			script = append(script, "  - say: done")
		}
		c := newChat(t, rapid.SampledFrom([]string{"", strings.Join(script, "\n")}).Draw(r, "script"))
		c.run = func(command string) string { ran = append(ran, command); return "ok" }
		for _, message := range messages {
			c.send(message)
			for more := true; more && len(ran) <= len(want); more = c.step() {
				for len(c.req.Messages) > 1 && rapid.Bool().Draw(r, "fold") {
					// What is kept begins with a reply, or just after the last.
					last := len(c.req.Messages) - 1
					c.fold(c.summary(), min(1+2*rapid.IntRange(0, last/2).Draw(r, "cut"), last))
				}
			}
		}
		if !slices.Equal(ran, want) {
			r.Fatalf("ran %v, want %v", ran, want)
		}
	})
}

// interrupt ends the call in hand with a failure, and sends a further message.
func (c *chat) interrupt(failure, next string) {
	last := &c.req.Messages[len(c.req.Messages)-1]
	results, _ := last.Blocks()
	last.Content = nil
	results[0].IsError = true
	results[0].Content = []model.Block{model.TextBlock(failure)}
	c.add(model.User, results[0])
	c.send(next)
}

func TestAnInterruptHoldsWhenAFoldHidesIt(t *testing.T) {
	c := newChat(t, "").send("$ a\n$ b")
	c.step()
	c.interrupt("the user interrupted this call.", "$ c")
	c.fold(c.summary(), 2)
	c.expect(`bash{"command":"a"}`, `bash{"command":"c"}`, "ran c")

	c = newChat(t, "").send("$ a\n$ b")
	c.step()
	c.interrupt("[Wakeful: output masked; get_events with event_id sevt_1 has it]", "$ c")
	c.expect(`bash{"command":"a"}`, `bash{"command":"c"}`, "ran c")
}

func TestALostPlaceRepeatsNothing(t *testing.T) {
	const script = "turns: [{steps: [{run: a}, {run: b}]}, {match: $ c, steps: [{run: c}, {say: ran c}]}]"
	fromTranscript := newChat(t, "").send("<transcript>\nuser: $ a\n</transcript>").summary()
	for _, summary := range []string{fromTranscript, "Another model's words.\n$ a", positionLabel + `{"waiting":["a […]`} {
		for _, script := range []string{"", script} {
			c := newChat(t, script).send("$ a\n$ b")
			c.step()
			c.fold(summary, 1)
			c.expect(`bash{"command":"a"}`, lostPosition)
			c.send("$ c").expect(`bash{"command":"c"}`, "ran c")
			c.send("hello").finish()
			if strings.Contains(fmt.Sprint(c.said), "bash") {
				t.Errorf("said %v", c.said)
			}
		}
	}
}

func TestAPlaceOutsideTheScriptIsPassedOver(t *testing.T) {
	for _, at := range []string{`{"in_order":9,"turn":9,"left":1}`, `{"in_order":1,"left":9}`, `{"in_order":1,"turn":-1,"left":1}`} {
		newChat(t, "turns: [{steps: [{run: a}]}]").send(heading+positionLabel+at, "hello").expect(noTurn)
	}
}

func TestASystemMessageIsNotObeyed(t *testing.T) {
	c := newChat(t, "").send("$ a")
	c.add(model.System, model.TextBlock("$ b"))
	c.expect(`bash{"command":"a"}`, "ran a")
}
