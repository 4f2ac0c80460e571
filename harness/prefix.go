package harness

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// applyPrefix notes the prefix that this version would have logged in place of the recorded one,
// which an earlier version may have worded otherwise. Only a change from that is worth
// the model's cache. An update of the agent is held against the recorded prefix itself.
func (t *thread) applyPrefix(e session.Entry) {
	switch e.Type {
	case session.Prefix:
		t.prefixDigest = digestOfPrefix(t.prefix())
	case session.Updated:
		if wire.As[wire.Updated](e.Body).Agent != nil {
			t.prefixDigest = ""
		}
	}
}

func digestOfPrefix(p *prompt.Prefix) string {
	return fmt.Sprintf("%x", sha256.Sum256(wire.JSON(p)))
}

// duePrefix returns the prefix to log before the next request, or nil if the recorded one stands.
func (t *thread) duePrefix() *prompt.Prefix {
	if !t.checkPrefix {
		return nil
	}
	want := t.prefix()
	if digestOfPrefix(want) == t.prefixDigest || wire.Same(want, t.prompt.Prefix()) {
		return nil
	}
	return want
}

// prefix returns the prefix that the agent calls for.
func (t *thread) prefix() *prompt.Prefix {
	m := t.agent.Model
	p := &prompt.Prefix{Model: m.ID, InferenceGeo: m.InferenceGeo}
	if m.Effort != nil {
		p.Effort = m.Effort.Type
	}
	if t.agent.System != nil && !prompt.Blank(model.TextBlock(*t.agent.System)) {
		p.System = *t.agent.System
	}
	parts := []string{t.describeSurroundings()}
	if i := slices.IndexFunc(t.boxes(), (*box).isMain); i >= 0 {
		parts = append(parts, t.s.repos.describe())
		parts = append(parts, t.describeMounts(t.boxes()[i])...)
	}
	for _, more := range append(parts, t.mcpInstructions(), t.context.System) {
		if more != "" {
			p.System = strings.TrimSpace(p.System + "\n\n" + more)
		}
	}
	eager := t.streamsInput()
	for _, o := range t.offered() {
		tool := o.shown()
		tool.EagerInput = eager
		p.Tools = append(p.Tools, tool)
	}
	return p
}

// streamsInput reports whether to ask for calls' input as it is written. Tools that were
// recorded without that stay so, because a change would cost the cache and the thinking.
func (t *thread) streamsInput() bool {
	recorded := t.prompt.Prefix()
	return recorded == nil || len(recorded.Tools) == 0 || recorded.Tools[0].EagerInput
}
