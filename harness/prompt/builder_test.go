package prompt_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Entries come in any order here, far from what a harness would append.
func TestAnyLogMakesValidGrowingRequests(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var b prompt.Builder
		prefix := session.NewPrivate(session.Prefix, prompt.Prefix{Model: "claude-opus-5-6"})
		b.Apply(prefix)
		var last []byte
		instructions, paused := 0, false

		for i := range 40 {
			e := anyEntry(random, i)
			e.ID = fmt.Sprint("e", i)
			b.Apply(e)
			fixed, unexplained := b.Weight()
			for _, turn := range b.Outline() {
				unexplained -= turn.Weight
			}
			if unexplained != 0 {
				t.Fatalf("seed %d: after %s, the weight differs from that of the turns by %d", seed, e.Type, unexplained)
			}
			switch e.Type {
			case session.Mask, session.AgentCompacted, session.NewContext:
				last = nil
			case session.SystemMessage:
				instructions++
			case session.RequestEnd:
				if b.Summarizing() == nil {
					paused = wire.As[prompt.Ending](e.Private).Stop == model.Paused
				}
			}
			if e.Type != session.RequestStart {
				continue
			}
			request := b.Request()
			if _, err := (standin.Rules{Paused: true}).CheckRequest(request); err != nil {
				t.Fatalf("seed %d: %v\n%s", seed, err, flatten(request))
			}
			if b.Summarizing() != nil {
				continue
			}
			switch end := len(request.Messages) - 1; {
			case request.Messages[end].Role == model.Assistant:
				if !paused {
					t.Fatalf("seed %d: the request ends on a reply that did not pause\n%s", seed, flatten(request))
				}
			case bytes.Count(flatten(request), []byte("Obey.")) != instructions:
				t.Fatalf("seed %d: the request does not have %d system messages\n%s", seed, instructions, flatten(request))
			case fixed != len(prefix.Private)+systemSize(request):
				t.Fatalf("seed %d: the prefix and the system messages weigh %d\n%s", seed, fixed, flatten(request))
			case request.Messages[end].Role == model.System:
				request.Messages = request.Messages[:end] // it moves on, until a reply follows it
			}
			next := flatten(request)
			if !bytes.HasPrefix(next, last) {
				t.Fatalf("seed %d: the request\n%s\ndoes not extend\n%s", seed, next, last)
			}
			last = next
		}
	}
}

func systemSize(request *model.Request) (size int) {
	for _, m := range request.Messages {
		for _, block := range m.Content {
			if m.Role == model.System {
				size += len(block)
			}
		}
	}
	return size
}

var pictures = []model.Block{picture(1), picture(9000), {Type: model.Image, Source: &model.Source{Type: "base64", Data: "?"}}}

func anyEntry(random *rand.Rand, i int) session.Entry {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	var content []model.Block
	for range random.IntN(4) {
		text := pick("hi", "", " \n", "a\x00b")
		from := append([]model.Block{model.TextBlock(text), found(text), found(text, "b")}, pictures...)
		content = append(content, from[random.IntN(len(from))])
	}
	recent := fmt.Sprint("e", i-random.IntN(5))

	size := []int{-1, 0, 1, 2, 3, 4, 50, math.MinInt, math.MaxInt}
	keep, mask := size[random.IntN(len(size))], prompt.Mask{Blocks: []prompt.Ref{{EventID: recent, Index: i % 3}, {EventID: recent}, {}}}
	with := func(entryType string, private any) session.Entry {
		e := session.NewEvent(entryType, nil)
		e.Private = wire.JSON(private)
		return e
	}

	switch random.IntN(17) {
	case 0:
		return session.NewEvent(session.UserMessage, session.Message{Content: content})
	case 1:
		return session.NewEvent(session.AgentMessage, session.Message{Content: content})
	case 2, 3:
		e := session.NewEvent(session.AgentToolUse, session.ToolUse{Name: pick("bash", "", "a b"), Input: []byte(pick("{}", "[]", "null"))})
		e.Private = wire.JSON(prompt.Call{ID: pick("", "toolu_1", "toolu_2", "not valid")})
		return e
	case 4:
		return session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: recent, Content: content, IsError: i%2 == 0})
	case 5:
		return session.NewEvent(session.UserCustomToolResult, session.ToolResult{CustomToolUseID: recent, Content: content})
	case 6:
		return session.NewEvent(pick(session.RequestEnd, session.AgentThinking, session.UserMessage, session.AgentToolUse, session.Note), nil)
	case 7:
		return session.NewPrivate(session.Mask, mask)
	case 8:
		return with(session.AgentCompacted, []prompt.Compaction{{Mask: &mask}, {Summary: pick("so far", " "), Keep: keep, Reasoning: "I thought"}}[i%2])
	case 9:
		return with(session.RequestStart, prompt.Summarize{Instruction: pick("Sum up.", ""), Keep: keep, Piece: size[random.IntN(len(size))]})
	case 10:
		return session.NewEvent(session.SystemMessage, session.Message{Content: append(content, model.TextBlock("Obey."))})
	case 11:
		return with(session.RequestEnd, prompt.Ending{Stop: model.StopReason(pick(string(model.Paused), string(model.EndTurn)))})
	case 12:
		junk := pick(`null`, `7`, `[]`, `{}`, `{"message":"anew"}`, `{"keep":"x","mask":{"blocks":[null]}}`)
		return with(pick(session.AgentCompacted, session.NewContext, session.Forked, session.RequestStart, session.RequestEnd), json.RawMessage(junk))
	}
	return session.NewEvent(session.RequestStart, nil)
}

func flatten(r *model.Request) (flat []byte) {
	for _, m := range r.Messages {
		for _, block := range m.Content {
			flat = fmt.Appendf(flat, "%s %s\n", m.Role, block)
		}
	}
	return flat
}

func TestAnEmptyResultGetsAPlaceholder(t *testing.T) {
	var b prompt.Builder
	call := session.NewEvent(session.AgentToolUse, session.ToolUse{Name: "bash", Input: []byte("{}")})
	call.ID = "c"
	for _, e := range []session.Entry{
		session.NewEvent(session.UserMessage, session.Message{Content: []model.Block{model.TextBlock(" ")}}),
		call,
		session.NewEvent(session.AgentToolResult, session.ToolResult{ToolUseID: "c"}),
		session.NewEvent(session.RequestStart, nil),
	} {
		b.Apply(e)
	}
	// Stored sessions have thinking signed over exactly these bytes.
	const want = `user {"type":"text","text":"(empty message)"}
assistant {"type":"tool_use","id":"c","name":"bash","input":{}}
user {"type":"tool_result","tool_use_id":"c","content":[{"type":"text","text":"(no output)"}]}
`
	if got := string(flatten(b.Request())); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

// A paused reply ends its request, and loses blocks when its thinking is dropped.
func TestASummaryKeepsWhatWasSeenApartFromWhatWasNot(t *testing.T) {
	var b prompt.Builder
	said := session.Message{Content: []model.Block{model.TextBlock("words")}}
	start := session.NewEvent(session.RequestStart, nil)
	end := func(stop model.StopReason) session.Entry {
		return session.NewPrivate(session.RequestEnd, prompt.Ending{Stop: stop})
	}
	for i, e := range []session.Entry{
		session.NewEvent(session.UserMessage, said), start, session.NewEvent(session.AgentMessage, said), end(model.EndTurn),
		session.NewEvent(session.UserMessage, said), start,
		session.NewPrivate(session.AgentThinking, model.Block{Type: model.RedactedThinking, Data: "x"}), session.NewEvent(session.AgentMessage, said), end(model.Paused),
		start, end(model.EndTurn),
		session.NewPrivate(session.Prefix, prompt.Prefix{}),
		session.NewEvent(session.UserMessage, said),
		session.NewPrivate(session.AgentCompacted, prompt.Compaction{Summary: "so far", Keep: 4}),
	} {
		e.ID = fmt.Sprint("e", i)
		b.Apply(e)
	}
	fresh := map[string]bool{}
	for p := range b.Parts() {
		fresh[p.EventID] = p.Fresh
	}
	if want := map[string]bool{"e4": false, "e12": true}; !maps.Equal(fresh, want) {
		t.Errorf("got %v, want %v", fresh, want)
	}
}
