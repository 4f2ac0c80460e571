package permission

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/format/modeltext"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Review is a reply that is held until its calls are judged.
type Review struct {
	Events   []heldEvent
	Unjudged []int // indexes into Events
}

// A heldEvent is one of a held reply's events. A call that is never judged asks the user.
type heldEvent struct {
	ID       string          `json:"id,omitempty"`
	Type     string          `json:"type"`
	Body     json.RawMessage `json:"body,omitempty"`
	Private  json.RawMessage `json:"private,omitempty"`
	Surfaced bool            `json:"surfaced,omitempty"`
}

// judgement is the data of a [session.CallJudged] entry.
type judgement struct {
	Index      int    `json:"index"` // among the held events
	Permission string `json:"permission"`
	Words      string `json:"words"` // the judge's, or why there are none
}

// Hold returns a reply's entries, or the one that holds them if a call needs a judge.
func Hold(entries []session.Entry) []session.Entry {
	events := make([]heldEvent, len(entries))
	for i, e := range entries {
		events[i] = heldEvent{e.ID, e.Type, e.Body, e.Private, e.Surfaced}
	}
	if !slices.ContainsFunc(events, heldEvent.needsJudge) {
		return entries
	}
	return []session.Entry{session.NewPrivate(session.ReplyHeld, tools.Object{"events": events})}
}

func (e heldEvent) needsJudge() bool {
	if !tools.IsUse(e.Type) || !e.Surfaced { // every call that asks is surfaced
		return false
	}
	use := wire.As[session.ToolUse](e.Body)
	return use.Evaluation != nil && use.Evaluation.Type == session.Auto && len(use.Input) <= maxJudgedInput
}

// NewReview returns the review that a [session.ReplyHeld] entry begins. If the budget
// is spent, no call is judged.
func NewReview(held session.Entry, budgetSpent bool) *Review {
	r := &Review{Events: wire.As[struct{ Events []heldEvent }](held.Private).Events}
	for i, event := range r.Events {
		if !budgetSpent && event.needsJudge() {
			r.Unjudged = append(r.Unjudged, i)
		}
	}
	return r
}

// ApplyJudgement folds in a [session.CallJudged] entry.
func (r *Review) ApplyJudgement(e session.Entry) {
	j := wire.As[judgement](e.Private)
	if i := slices.Index(r.Unjudged, j.Index); i >= 0 {
		r.Unjudged = slices.Delete(r.Unjudged, i, i+1)
		r.Events[j.Index].decide(j.Permission)
	}
}

func (e *heldEvent) decide(permission string) {
	use := wire.As[session.ToolUse](e.Body)
	data := wire.As[tools.Data](e.Private)
	switch permission {
	case session.Allow:
		e.Surfaced = data.Worker || e.Type == session.AgentCustomToolUse
	case session.Deny:
		data.Refusal = "it was judged too risky for what the user has asked. Do not try to get the same done another way; if it is needed, ask the user."
		e.Surfaced = false
		data.Worker = false
		if e.Type == session.AgentCustomToolUse {
			e.Type = session.AgentToolUse // as for any refused call
		}
	default:
		return
	}
	use.Permission = permission
	use.Evaluation = session.Judged(permission)
	e.Body = wire.JSON(use)
	e.Private = wire.JSON(data)
}

// Due returns the indexes of the calls that are to be with a judge now.
func (r *Review) Due() []int { return r.Unjudged[:min(len(r.Unjudged), maxJudges)] }

// Release returns the reply's events, with the decisions made so far.
func (r *Review) Release() (entries []session.Entry) {
	for _, e := range r.Events {
		entries = append(entries, session.Entry{ID: e.ID, Type: e.Type, Body: e.Body, Private: e.Private, Surfaced: e.Surfaced})
	}
	return entries
}

// Judgement returns the entry for a judge's reply or error. The call asks the user,
// unless a whole reply ends in SAFE or DANGEROUS.
func Judgement(index int, reply *model.Reply, err error) session.Entry {
	const maxWords = 2000
	j := judgement{Index: index, Permission: session.Ask}
	if err != nil {
		j.Words = fmt.Sprintf("%.*s", maxWords, err)
		return session.NewPrivate(session.CallJudged, j)
	}
	words := strings.TrimSpace(modeltext.Plain(reply.Content))
	j.Words = modeltext.Shorten(words, maxWords)
	if reply.Stop == model.EndTurn && reply.Warning == "" {
		lastLine := words[strings.LastIndexByte(words, '\n')+1:]
		switch strings.Trim(lastLine, " *.") {
		case "SAFE":
			j.Permission = session.Allow
		case "DANGEROUS":
			j.Permission = session.Deny
		}
	}
	return session.NewPrivate(session.CallJudged, j)
}
