package outside

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A requestLog has the two sides of a log: a writer that keeps only hashes, and a reader that
// has only what was stored.
type requestLog struct {
	writer, reader Recent
	count          int
}

// store logs a request, and fails the test unless the reader gets it back byte for byte.
func (l *requestLog) store(t *testing.T, whole *model.Request) Request {
	t.Helper()
	l.count++
	compressed := l.writer.Compress(whole)
	entry := Effect{Wake: "sevt_1", Key: fmt.Sprint(l.count), Model: &ModelCall{Request: compressed}}.Entry()
	l.writer = l.writer.Add(entry.ID, &compressed, nil)

	stored := &session.PrivateAs[Effect](entry).Model.Request
	expanded, err := l.reader.Expand(stored)
	if err != nil {
		t.Fatalf("request %d: %v", l.count, err)
	}
	if string(wire.JSON(whole.Messages)) != string(wire.JSON(expanded.Messages)) || !cmp.Equal(whole.Tools, expanded.Tools, cmpopts.EquateEmpty()) || whole.System != expanded.System {
		t.Fatalf("request %d came back changed:\n%s", l.count, cmp.Diff(whole, expanded))
	}
	l.reader = l.reader.Add(entry.ID, stored, expanded)
	if len(l.reader) > MaxRecent {
		t.Fatalf("%d requests are kept", len(l.reader))
	}
	return compressed
}

func textMessage(role model.Role, text string) model.Message {
	return model.Message{Role: role, Content: []json.RawMessage{wire.JSON(model.TextBlock(text))}}
}

func newRequest(name string) model.Request {
	return model.Request{
		System:   "You are " + name,
		Tools:    []model.Tool{{Name: name, InputSchema: json.RawMessage(`{"type":"object","description":"<&>"}`)}},
		Messages: []model.Message{textMessage(model.User, "a task for "+name)},
	}
}

// continued returns a request with one more step.
func continued(r model.Request, text string) model.Request {
	r.Messages = append(slices.Clip(r.Messages), textMessage(model.Assistant, text), textMessage(model.User, text))
	return r
}

func TestExpandUndoesCompress(t *testing.T) {
	t.Parallel()
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			// There are few texts, so that conversations often share a part by chance.
			text := func() string { return []string{"a", "b", "<é>&\u2028"}[random.IntN(3)] }
			conversations := make([]model.Request, 1+random.IntN(2*MaxRecent))
			for i := range conversations {
				conversations[i] = newRequest(text())
			}
			var log requestLog
			for range 100 {
				r := &conversations[random.IntN(len(conversations))]
				switch random.IntN(12) {
				case 0: // the same request again
				case 1:
					*r = conversations[random.IntN(len(conversations))]
				case 2:
					r.Messages = r.Messages[:1+random.IntN(len(r.Messages))]
				case 3:
					r.Messages = slices.Clone(r.Messages)
					r.Messages[random.IntN(len(r.Messages))] = textMessage(model.System, text())
				case 4:
					r.System = []string{"", text()}[random.IntN(2)]
				case 5:
					r.Tools = newRequest(text()).Tools[:random.IntN(2)]
				case 6:
					r.Tools = nil
				default:
					*r = continued(*r, text())
				}
				log.store(t, r)
			}
		})
	}
}

func TestOnlyWhatIsNewIsStored(t *testing.T) {
	t.Parallel()
	var log requestLog
	conversations := []model.Request{newRequest("main"), newRequest("first"), newRequest("second")}
	for i := range conversations {
		log.store(t, &conversations[i])
	}
	for step := range 40 {
		for i := range conversations {
			conversations[i] = continued(conversations[i], fmt.Sprint(step))
			got := log.store(t, &conversations[i])
			if len(got.Messages) != 2 || got.System != nil || got.Tools != nil {
				t.Fatalf("step %d of conversation %d stores %s", step, i, wire.JSON(got))
			}
		}
		// Programs also ask for titles and the like.
		log.store(t, &model.Request{Messages: []model.Message{textMessage(model.User, fmt.Sprint("a title ", step))}})
	}

	rewritten := conversations[0]
	kept := len(rewritten.Messages) - maxRewritten
	rewritten.Messages = append(slices.Clone(rewritten.Messages[:kept]), textMessage(model.Assistant, "something else"))
	if got := log.store(t, &rewritten); got.Keep != kept {
		t.Errorf("a request that rewrites its last messages keeps %d, want %d", got.Keep, kept)
	}
	if got := log.store(t, &rewritten); len(got.Messages) != 0 {
		t.Errorf("a repeat stores %d messages", len(got.Messages))
	}
}

func TestExpandRefusesAMissingBase(t *testing.T) {
	t.Parallel()
	var log requestLog
	first := newRequest("main")
	second := continued(first, "next")
	log.store(t, &first)
	log.store(t, &second)
	for name, compressed := range map[string]Request{
		"unknown":           {Base: "sevt_other"},
		"continued":         {Base: log.reader[0].ID, Keep: 1},
		"too many messages": {Base: log.reader[1].ID, Keep: 4},
		"negative":          {Base: log.reader[1].ID, Keep: -1},
	} {
		if _, err := log.reader.Expand(&compressed); err == nil || !strings.Contains(err.Error(), compressed.Base) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
