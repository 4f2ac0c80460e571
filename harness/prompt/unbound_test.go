package prompt_test

import (
	"strings"
	"testing"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func TestUnboundThinkingOutlastsAChangedPrefix(t *testing.T) {
	prefix := func(id string) session.Entry {
		return session.NewPrivate(session.Prefix, prompt.Prefix{Model: id, System: "New"})
	}
	refused := session.NewPrivate(session.RequestEnd, prompt.Ending{Failure: model.StaleThinking})
	for name, c := range map[string]struct {
		change []session.Entry
		kept   bool
	}{
		"a mask":        {[]session.Entry{session.NewPrivate(session.Mask, prompt.Mask{})}, true},
		"a compaction":  {[]session.Entry{session.NewPrivate(session.AgentCompacted, prompt.Compaction{Summary: "So far", Keep: 1, Reasoning: "Then: "})}, true},
		"a new prefix":  {[]session.Entry{prefix("a")}, true},
		"another model": {[]session.Entry{prefix("b")}, false},
		"a refusal":     {[]session.Entry{refused, prefix("a")}, false},
	} {
		// Logs of earlier versions hold only bound thinking.
		for _, unbound := range []bool{true, false} {
			thinking := session.NewPrivate(session.AgentThinking, model.Block{Type: model.Thinking, Thinking: new("Hm."), Signature: "sealed", Unbound: unbound})
			var b prompt.Builder
			b.Apply(session.NewPrivate(session.Prefix, prompt.Prefix{Model: "a"}))
			b.Apply(thinking)
			b.Apply(session.NewEvent(session.AgentMessage, session.Message{Content: []model.Block{model.TextBlock("Done.")}}))
			for _, e := range c.change {
				b.Apply(e)
			}
			b.Apply(session.NewEvent(session.RequestStart, nil))
			got := string(wire.JSON(b.Request().Messages))
			if strings.Contains(got, string(thinking.Private)) != (c.kept && unbound) || unbound && strings.Contains(got, "Then: ") {
				t.Errorf("%s, unbound: %t: got %s", name, unbound, got)
			}
		}
	}
}
