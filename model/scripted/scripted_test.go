package scripted

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

// A chat plays the harness. It makes a new provider for each reply, as if the
// server had restarted.
type chat struct {
	t    *testing.T
	cfg  Config
	req  model.Request
	run  func(command string) string
	said []string
}

func newChat(t *testing.T, script string) *chat {
	c := &chat{t: t, run: func(command string) string { return "ran " + command + "\n" }}
	c.req = model.Request{Model: "scripted", Tools: []model.Tool{{Name: "bash", InputSchema: []byte(`{"type":"object"}`)}}}
	if script != "" {
		c.req.Model = "scripted/test"
		c.cfg.Scripts = []string{save(t, "test.yml", script)}
	}
	return c
}

func save(t *testing.T, name, content string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (c *chat) add(role model.Role, b model.Block) {
	if n := len(c.req.Messages); n == 0 || c.req.Messages[n-1].Role != role {
		c.req.Messages = append(c.req.Messages, model.Message{Role: role})
	}
	raw, err := json.Marshal(b)
	if err != nil {
		c.t.Fatal(err)
	}
	last := &c.req.Messages[len(c.req.Messages)-1]
	last.Content = append(last.Content, raw)
}

func (c *chat) send(texts ...string) *chat {
	for _, text := range texts {
		c.add(model.User, model.TextBlock(text))
	}
	return c
}

// step gets one reply, answers its calls, and reports whether there were any.
func (c *chat) step() bool {
	p, err := New(c.cfg)
	if err != nil {
		c.t.Fatal(err)
	}
	if _, err := (standin.Rules{}).CheckRequest(&c.req); err != nil {
		c.t.Fatalf("the conversation is invalid: %v", err)
	}
	streamed := map[int]string{}
	reply, err := p.Generate(c.t.Context(), &c.req, func(d model.Delta) { streamed[d.Index] += d.Text })
	if e, ok := errors.AsType[*model.Error](err); ok {
		c.said = append(c.said, "error "+string(e.Kind))
		return false
	} else if err != nil {
		c.t.Fatal(err)
	}
	if reply.Stop == model.Refused {
		c.said = append(c.said, "refused")
		return false
	}
	for i, b := range reply.Content {
		switch b.Type {
		case model.Thinking:
			c.said = append(c.said, "("+*b.Thinking+")")
			continue // it has no real signature
		case model.Text:
			c.said = append(c.said, streamed[i])
		case model.ToolUse:
			c.said = append(c.said, b.Name+string(b.Input))
		}
		c.add(model.Assistant, b)
	}
	for _, b := range reply.Content {
		if b.Type == model.ToolUse {
			output := model.TextBlock(c.run(gjson.GetBytes(b.Input, "command").Str))
			c.add(model.User, model.Block{Type: model.ToolResult, ToolUseID: b.ID, Content: []model.Block{output}})
		}
	}
	return reply.Stop == model.CallTools
}

func (c *chat) finish() {
	if c.step() {
		c.finish()
	}
}

// expect finishes the turn and checks what was said since the last check.
func (c *chat) expect(want ...string) {
	c.t.Helper()
	c.finish()
	if got, want := strings.Join(c.said, " | "), strings.Join(want, " | "); got != want {
		c.t.Errorf("\n got %q\nwant %q", got, want)
	}
	c.said = nil
}

func ran(command string) string { return `bash{"command":"` + command + `"}` }

func TestShell(t *testing.T) {
	c := newChat(t, "")
	c.send("hello").expect(introduction)
	c.send("Please:\r\n$ a\r\n  $ b > c\nIt costs 5 $ or so").expect(ran("a"), ran("b > c"), "ran a\nran b > c")
	c.send("[Wakeful: a note\n$ no]", "$ a").expect(ran("a"), "ran a")

	c.send("$ one\n$ two").step()
	c.send("$ queued", "$ later").expect(ran("one"), ran("two"), ran("queued"), ran("later"), "ran one\nran two\nran queued\nran later")

	c.send("$ slow\n$ never").step()
	c.send("[Wakeful: the user interrupted the turn.]", "$ next").expect(ran("slow"), ran("next"), "ran next")
}

func TestAnInterruptedCallDropsTheCommandsAfterIt(t *testing.T) {
	c := newChat(t, "").send("$ slow\n$ never")
	c.add(model.Assistant, model.Block{Type: model.ToolUse, ID: "a", Name: "bash", Input: []byte("{}")})
	note := model.TextBlock("The command was interrupted and killed.")
	c.add(model.User, model.Block{Type: model.ToolResult, ToolUseID: "a", IsError: true, Content: []model.Block{note}})
	c.send("$ next").expect(ran("next"), "ran next")
}

func TestShellWithoutBash(t *testing.T) {
	c := newChat(t, "")
	c.req.Tools = nil
	c.send("$ ls").expect(noBash)
}

const sample = `
turns:
  - steps:
      - think: Let me see.
        say: Looking.
        calls:
          - run: a
          - call: weather
            input: {city: Zürich, days: 3, on: 2030-01-01, metric: true}
      - say: "Got {{output}}"
  - match: Busy
    steps:
      - run: b
      - fail: overloaded
  - match: secret
    steps: [{say: Well, fail: refusal}]
  - steps:
      - wait: 1ms
      - say: "You said {{message}}"
`

func TestScript(t *testing.T) {
	first := []string{"(Let me see.)", "Looking.", ran("a"), `weather{"city":"Zürich","days":3,"on":"2030-01-01","metric":true}`, "Got ran a\nran "}
	c := newChat(t, sample)
	c.send("go").expect(first...)
	c.send("are you BUSY?").expect(ran("b"), "error overloaded")
	c.expect("error overloaded")
	c.send("a ｓecret").expect("refused")
	c.send("{{output}}").expect("You said {{output}}")
	c.send("more").expect(noTurn)

	c = newChat(t, sample)
	c.send("go").step()
	c.send("queued").expect(append(first, "You said queued")...)
}

func TestANewMessageCutsAWaitShort(t *testing.T) {
	c := newChat(t, `turns: [{steps: [{wait: 1h, say: slow}]}, {steps: [{say: quick}]}]`)
	c.send("one", "two").expect("slow", "quick")
}

func TestFixBugExample(t *testing.T) {
	c, dir := newChat(t, ""), t.TempDir()
	c.req.Model = "scripted/fix-bug"
	c.cfg.Scripts = []string{"../../examples/scripts/fix-bug.yaml"}
	var outputs string
	c.run = func(command string) string {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", command)
		cmd.Dir = dir
		out, _ := cmd.CombinedOutput() // the first test is meant to fail
		outputs += string(out)
		return string(out) + "."
	}
	c.send("go").finish()
	if answer := c.said[len(c.said)-1]; !strings.HasPrefix(outputs, "FAIL: got 7") || !strings.Contains(answer, "PASS") {
		t.Errorf("the outputs are %q and the answer is %q", outputs, answer)
	}
}

func TestModels(t *testing.T) {
	c := newChat(t, sample)
	p, err := New(c.cfg)
	if err != nil {
		t.Fatal(err)
	}
	infos, _ := p.Models(t.Context())
	if len(infos) != 2 || infos[1].ID != "scripted/test" || !strings.Contains(infos[0].DisplayName, "no AI") {
		t.Errorf("got %+v", infos)
	}
	if _, err := p.Generate(t.Context(), &model.Request{Model: "scripted/tset"}, nil); err == nil || !strings.Contains(err.Error(), "scripted/test") {
		t.Errorf("an unknown script: %v", err)
	}
	if _, err := New(Config{Scripts: append(c.cfg.Scripts, save(t, "test.json", sample))}); err == nil || !strings.Contains(err.Error(), "rename one") {
		t.Errorf("two scripts with one name: %v", err)
	}
}

func TestCancelling(t *testing.T) {
	c := newChat(t, `turns: [{steps: [{say: one two three}, {wait: 1h}]}]`).send("go")
	for delay, want := range map[time.Duration]string{0: "one ", time.Hour: ""} {
		c.cfg.Delay = delay
		p, err := New(c.cfg)
		if err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		if delay > 0 {
			cancel()
		}
		var got string
		_, err = p.Generate(ctx, &c.req, func(d model.Delta) {
			got += d.Text
			if got != "" {
				cancel()
			}
		})
		cancel()
		if !errors.Is(err, context.Canceled) || got != want {
			t.Errorf("got %q, %v", got, err)
		}
	}
}
