// Package compaction keeps a conversation within its model's context window.
//
// When the window is nearly full, old tool outputs are masked. If that does not free
// enough, the model is asked for a summary that replaces the older messages. Either
// is logged as a [session.AgentCompacted] event. A compaction costs the model's cache,
// so compactions are rare and deep.
//
// Sizes come in two units. A weight is in bytes of text, as [prompt.Builder] gives it.
// The gauge converts between weights and tokens.
package compaction

import (
	"cmp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/masking"
	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// Shares of the room that the window has for messages, in percent.
const (
	compactAbove = 80 // the rest is for the reply, and for the gauge's error
	maskDownTo   = 20
	enough       = 50 // a compaction that leaves more is followed by another
	inPlaceBelow = 90 // past this there is no room to ask for a summary
	keepRecent   = 15 // what a summary leaves as it is
	summarySize  = 15
	pieceSize    = 60
)

const (
	// A shorter output is not worth the note that would replace it.
	leastMasked = 300 // bytes

	leastRoom  = 256 // tokens
	maxSummary = 8000

	reasoningLabel = "(My reasoning at this point:) "
)

// State is what one thread's log says about compaction.
type State struct {
	Gauge gauge

	Compacted bool   // ever
	UnderWay  bool   // there has been a compaction since the last ordinary request
	Summary   string // the one that the conversation begins with, if any

	// InPlaceFailed says that the model gave no summary when it was asked at the end
	// of the conversation itself. It is then asked with a transcript.
	InPlaceFailed bool

	UserMessages []userMessage // the latest, to be quoted after a summary
}

// Settings say how a thread's conversation is compacted.
type Settings struct {
	Mask      bool // mask old outputs before resorting to a summary
	Disabled  bool
	Window    int // in tokens, for a model whose provider does not know its own
	MaxWindow int // the agent's limit, or zero
}

// A Compactor joins a thread's state of compaction to its conversation.
type Compactor struct {
	*State
	Settings
	Prompt *prompt.Builder
}

// Apply folds in one of the thread's entries. The prompt must have it already.
func (c Compactor) Apply(e session.Entry) {
	c.applyGauge(e)
	c.applyUserMessages(e)
	switch e.Type {
	case session.AgentCompacted:
		summary := strings.TrimPrefix(wire.As[prompt.Compaction](e.Private).Summary, summaryHeading)
		summary, _, _ = strings.Cut(summary, verbatimHeading)
		c.Summary = cmp.Or(summary, c.Summary)
		c.Compacted = true
		c.UnderWay = true
		c.InPlaceFailed = false
	case session.NewContext:
		c.Summary = ""
		c.UnderWay = false
		c.InPlaceFailed = false
	case session.Mask:
		if wire.As[prompt.Mask](e.Private).Summary {
			c.Summary = ""
		}
	case session.RequestStart:
		c.UnderWay = c.Prompt.Summarizing() != nil
	case session.RequestEnd:
		if c.Prompt.Summarizing() != nil && !isRetried(wire.As[prompt.Ending](e.Private)) {
			c.InPlaceFailed = true // a summary, if there is one, follows and resets this
		}
	}
}

// isRetried reports whether a request that ended so is made again unchanged.
func isRetried(ending prompt.Ending) bool {
	return ending.Stop == "" && ending.Failure != model.Overflow && !request.IsFiltered(ending.Failure)
}

// Room returns how many bytes of text take a percentage of the room for messages.
// It returns false if the window is not known.
func (c Compactor) Room(percent int) (_ int, known bool) {
	if c.window() == 0 {
		return 0, false
	}
	return c.Gauge.weight(c.space().share(percent)), true
}

// ResultRoom returns how many bytes one call's result may take, or zero for any number.
// The calls that run together share the room.
func (c Compactor) ResultRoom(together int) int {
	room, known := c.Room(maskDownTo)
	if !known {
		return 0
	}
	return max(room/max(together, 1), leastMasked)
}

// A space is the context in tokens, less the part that no compaction can shrink.
type space struct{ room, used int }

func (sp space) share(percent int) int { return sp.room * percent / 100 }

func (c Compactor) space() space {
	fixed, messages := c.Prompt.Weight()
	fixedTokens := c.Gauge.tokens(fixed)
	return space{room: c.window() - fixedTokens, used: c.Gauge.tokens(fixed+messages) - fixedTokens}
}

// Due returns the entry that makes the context smaller or begins to, if the
// policy wants that and it can be done.
func (c Compactor) Due() (_ session.Entry, due bool) {
	if c.Disabled || c.window() == 0 {
		return session.Entry{}, false
	}
	sp := c.space()
	limit := compactAbove
	if c.UnderWay {
		limit = enough
	}
	if sp.room < max(leastRoom, c.window()/10) || sp.used <= sp.share(limit) {
		return session.Entry{}, false
	}

	// Input that can never fit must not cost the history first. The gauge may be
	// a third over.
	if input := masking.Parts(c.Prompt, func(p prompt.Part) bool { return p.Fresh && !p.Output }); c.Gauge.tokens(weightOf(input)) > sp.share(133) {
		return session.Entry{}, false
	}
	// No compaction of the past would make room for these.
	if fresh := c.outputs(true); c.tokensOf(fresh) > sp.share(enough) {
		slices.SortStableFunc(fresh, func(a, b []prompt.Part) int { return weightOf(b) - weightOf(a) })
		const note = "this output is too long for your context window. Read it in pages: get_events with event_id {event_id}."
		return maskOutputs(c.enoughOf(fresh, c.tokensOf(fresh)-sp.share(enough)), note), true
	}
	if c.Mask {
		old := c.enoughOf(c.outputs(false), sp.used-sp.share(maskDownTo))
		suffices := sp.used-c.tokensOf(old) <= sp.share(enough)
		// If a summary must follow, it is cheaper from the cache, and better.
		if len(old) > 0 && (suffices || !c.fitsInPlace(sp)) {
			return maskOutputs(old, "output masked; get_events with event_id {event_id} has it"), true
		}
	}
	return c.startSummary(sp)
}

// outputs returns the parts of each tool result that is worth masking, oldest
// first: those that the model has yet to see, or the others.
func (c Compactor) outputs(fresh bool) [][]prompt.Part {
	outputs := masking.ByEvent(masking.Parts(c.Prompt, func(p prompt.Part) bool { return p.Output && p.Fresh == fresh }))
	return slices.DeleteFunc(outputs, func(parts []prompt.Part) bool { return weightOf(parts) < leastMasked })
}

func weightOf(parts []prompt.Part) (weight int) {
	for _, p := range parts {
		weight += p.Weight
	}
	return weight
}

// tokensOf returns about how much masking some outputs would free.
func (c Compactor) tokensOf(outputs [][]prompt.Part) int {
	const note = 120
	return c.Gauge.tokens(weightOf(slices.Concat(outputs...)) - note*len(outputs))
}

// enoughOf returns as many of the first outputs as free so many tokens.
func (c Compactor) enoughOf(outputs [][]prompt.Part, tokens int) [][]prompt.Part {
	for i := range outputs {
		tokens -= c.tokensOf(outputs[i : i+1])
		if tokens <= 0 {
			return outputs[:i+1]
		}
	}
	return outputs
}

func maskOutputs(outputs [][]prompt.Part, note string) session.Entry {
	return event(prompt.Compaction{Mask: masking.Of(slices.Concat(outputs...), note)})
}

func event(compaction prompt.Compaction) session.Entry {
	compaction.Reasoning = reasoningLabel
	e := session.NewEvent(session.AgentCompacted, nil)
	e.Private = wire.JSON(compaction)
	return e
}
