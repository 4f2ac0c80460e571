package compaction

import (
	"cmp"

	"github.com/wakeful/wakeful/harness/internal/request"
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
	Model   string
	Window  int // as the provider gives it
	Named   int // as an overflow error has named it, which outranks the provider
	Ceiling int // as an overflow has shown it, without naming it

	Asked   int     // the weight of the last request
	Counted int     // the weight of the last request whose tokens the model counted
	Density float64 // that request's tokens per byte
}

func (g *gauge) tokens(weight int) int {
	return int(g.Density*float64(min(weight, g.Counted)) + max(g.Density, usualDensity)*float64(max(weight-g.Counted, 0)))
}

// weight is the reverse of tokens, and errs low.
func (g *gauge) weight(tokens int) int { return int(float64(tokens) / max(g.Density, usualDensity)) }

func (c Compactor) applyGauge(e session.Entry) {
	g := &c.Gauge
	switch e.Type {
	case session.Prefix:
		if id := c.Prompt.Prefix().Model; id != g.Model {
			*g = gauge{Model: id}
		}
	case session.AgentCompacted, session.NewContext:
		g.Counted = min(g.Counted, c.weightBeforeReply()) // the rest is still uncounted
	case session.RequestStart:
		fixed, messages := c.Prompt.Weight()
		g.Asked = fixed + messages
		if c.inPieces() {
			g.Asked = c.Prompt.Summarizing().Piece
		}
	case session.RequestEnd:
		ending := wire.As[request.Ending](e.Private)
		used := wire.As[session.RequestResult](e.Body).Usage
		g.learnWindow(ending)
		switch tokens := used.Input + used.CacheRead + used.CacheWrite; {
		case g.Asked <= 0:
		case ending.Failure == model.Overflow && ending.Window > 0:
			g.Density = float64(max(g.tokens(g.Asked), ending.Window*11/10)) / float64(g.Asked)
			g.Counted = g.Asked
		case ending.Failure == model.Overflow:
			g.Ceiling = least(g.Ceiling, g.tokens(g.Asked)*9/10)
		case tokens > 0 && !ending.Warned && !c.inPieces():
			g.Density = float64(tokens) / float64(g.Asked)
			g.Counted = g.Asked
		}
	}
}

func (g *gauge) learnWindow(ending request.Ending) {
	switch {
	case ending.Window == 0:
	case ending.Failure == model.Overflow:
		g.Named = ending.Window
	case g.Window > 0 && ending.Window > g.Window: // the server has been given a larger one
		g.Window = ending.Window
		g.Named = 0
		g.Ceiling = 0
	default:
		g.Window = ending.Window
		g.Named = min(g.Named, g.Window)
	}
}

// weightBeforeReply weighs the next request up to the model's last reply in it.
func (c Compactor) weightBeforeReply() int {
	fixed, _ := c.Prompt.Weight()
	before, all := fixed, fixed
	for _, message := range c.Prompt.Outline() {
		if message.Role == model.Assistant {
			before = all
		}
		all += message.Weight
	}
	return before
}

func (c Compactor) inPieces() bool {
	return c.Prompt.Summarizing() != nil && c.Prompt.Summarizing().Piece > 0
}

// window returns how many tokens a request may have, or 0 if that is not known.
func (c Compactor) window() int {
	return least(least(cmp.Or(c.Gauge.Named, c.Gauge.Window, c.Window), c.Gauge.Ceiling), c.MaxWindow)
}

// least returns the smaller of two limits, where 0 means none.
func least(a, b int) int { return min(cmp.Or(a, b), cmp.Or(b, a)) }
