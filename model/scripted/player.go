package scripted

import (
	"strings"

	"golang.org/x/text/unicode/norm"
)

const noTurn = "The script has no turn for this message. (This is a scripted model, which is no AI.)"

// A player is the responder that answers each message with a turn of a script.
type player struct {
	script  *script
	inOrder int      // where the search for the next turn without a match starts
	waiting []string // messages whose turns have not begun
	message string   // the message being answered
	turn    int      // the index of its turn
	steps   []step   // the remaining steps of that turn
	outputs []string // the results of the latest calls
	stale   bool     // whether the next result starts a new set of outputs
}

func (p *player) onUserText(text string) { p.waiting = append(p.waiting, text) }

func (p *player) onResult(output string) {
	if p.stale {
		p.outputs = nil
		p.stale = false
	}
	p.outputs = append(p.outputs, output)
}

func (p *player) interrupt() {
	for _, text := range p.waiting {
		p.choose(text) // an interrupted turn still counts as played
	}
	p.waiting = nil
	p.steps = nil
}

func (p *player) save(at *position) {
	at.InOrder = p.inOrder
	at.Waiting = p.waiting
	if len(p.steps) > 0 {
		at.Message = p.message
		at.Turn = p.turn
		at.Left = len(p.steps)
	}
}

func (p *player) restore(at *position) {
	turns := p.script.turns
	if at == nil {
		p.inOrder = len(turns) // any of them may have been played
		return
	}
	p.inOrder = max(at.InOrder, 0)
	p.waiting = at.Waiting
	p.message = at.Message
	p.turn = at.Turn
	p.outputs = []string{outputGone}
	p.stale = true
	// The script may have been edited since.
	if at.Turn >= 0 && at.Turn < len(turns) && at.Left > 0 && at.Left <= len(turns[at.Turn].steps) {
		steps := turns[at.Turn].steps
		p.steps = steps[len(steps)-at.Left:]
	}
}

// next plays up to the next call. It continues into the turns of waiting messages, since a
// reply without calls is the last that is asked for.
func (p *player) next() []step {
	p.stale = true
	var reply []step
	for len(p.steps) > 0 || len(p.waiting) > 0 {
		if len(p.steps) == 0 {
			p.message = p.waiting[0]
			p.waiting = p.waiting[1:]
			p.steps = p.choose(p.message)
		}
		s := p.steps[0]
		p.steps = p.steps[1:]
		if s.fail != "" && len(p.waiting) > 0 {
			// A failure leaves no trace in the history. A newer message shows
			// that it has happened and that the user has moved on.
			reply = nil
			continue
		}
		if len(p.waiting) > 0 {
			s.wait = 0 // it may be the very wait that the user interrupted
		}
		fill := strings.NewReplacer("{{output}}", strings.Join(p.outputs, "\n"), "{{message}}", p.message)
		s.think = fill.Replace(s.think)
		s.say = fill.Replace(s.say)
		reply = append(reply, s)
		if len(s.calls) > 0 || s.fail != "" {
			break
		}
	}
	return reply
}

// choose returns the steps of the first turn that matches text, or else of the
// next turn that has no match.
func (p *player) choose(text string) []step {
	text = normalize(text)
	for i, t := range p.script.turns {
		if t.match != "" && strings.Contains(text, t.match) {
			p.turn = i
			return t.steps
		}
	}
	for p.inOrder < len(p.script.turns) {
		t := p.script.turns[p.inOrder]
		p.turn = p.inOrder
		p.inOrder++
		if t.match == "" {
			return t.steps
		}
	}
	return []step{{say: noTurn}}
}

// normalize evens out case, spacing and Unicode forms, so that text that looks the same matches.
func normalize(text string) string {
	return strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(text))), " ")
}
