package harness

import (
	"cmp"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Text that no model has counted yet is taken to be this dense, in tokens a
// byte. Prose has about 0.25, and code and Chinese about 0.33.
const usualDensity = 1.0 / 3

// A gauge tells how full the model's context window is, with no tokenizer: it
// scales what the model last counted. All that it knows comes from the log.
type gauge struct {
	model   string
	window  int // as the provider gives it
	named   int // as an overflow has named it, which outranks that
	ceiling int // as an overflow has shown it, without naming it

	asked   int     // the weight of the last request
	counted int     // that of the last which the model counted,
	density float64 // and its tokens a byte
}

func (g *gauge) tokens(weight int) int {
	return int(g.density*float64(min(weight, g.counted)) + max(g.density, usualDensity)*float64(max(weight-g.counted, 0)))
}

// weight is the reverse of tokens, and errs low.
func (g *gauge) weight(tokens int) int { return int(float64(tokens) / max(g.density, usualDensity)) }

func (t *thread) applyGauge(e session.Entry) {
	g := &t.gauge
	switch e.Type {
	case session.Prefix:
		if id := t.prompt.Prefix().Model; id != g.model {
			*g = gauge{model: id}
		}
	case session.AgentCompacted, session.NewContext:
		g.counted = min(g.counted, t.weightBeforeReply()) // the rest is still uncounted
	case session.RequestStart:
		fixed, messages := t.prompt.Weight()
		g.asked = fixed + messages
		if t.inPieces() {
			g.asked = t.prompt.Summarizing().Piece
		}
	case session.RequestEnd:
		ending, used := wire.As[requestEnding](e.Private), wire.As[wire.RequestEnd](e.Body).Usage
		g.learnWindow(ending)
		switch tokens := used.Input + used.CacheRead + used.CacheWrite; {
		case g.asked <= 0:
		case ending.Failure == model.Overflow && ending.Window > 0:
			g.density = float64(max(g.tokens(g.asked), ending.Window*11/10)) / float64(g.asked)
			g.counted = g.asked
		case ending.Failure == model.Overflow:
			g.ceiling = least(g.ceiling, g.tokens(g.asked)*9/10)
		case tokens > 0 && !ending.Warned && !t.inPieces():
			g.density = float64(tokens) / float64(g.asked)
			g.counted = g.asked
		}
	}
}

func (g *gauge) learnWindow(ending requestEnding) {
	switch {
	case ending.Window == 0:
	case ending.Failure == model.Overflow:
		g.named = ending.Window
	case g.window > 0 && ending.Window > g.window: // the server has been given a larger one
		g.window = ending.Window
		g.named = 0
		g.ceiling = 0
	default:
		g.window = ending.Window
		g.named = min(g.named, g.window)
	}
}

// weightBeforeReply weighs the next request up to the model's last reply in it.
func (t *thread) weightBeforeReply() int {
	fixed, _ := t.prompt.Weight()
	before, all := fixed, fixed
	for _, turn := range t.prompt.Outline() {
		if turn.Role == model.Assistant {
			before = all
		}
		all += turn.Weight
	}
	return before
}

func (t *thread) inPieces() bool {
	return t.prompt.Summarizing() != nil && t.prompt.Summarizing().Piece > 0
}

// window returns how many tokens a request may have, or 0 if that is not known.
func (t *thread) window() int {
	return least(least(cmp.Or(t.gauge.named, t.gauge.window, t.s.setup.Window), t.gauge.ceiling), t.options.Window)
}

// least takes 0 for no limit.
func least(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }
