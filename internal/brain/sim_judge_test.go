package brain

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A judge's action is named by its reply's request and its call's place in that.
func judges(a harness.Action) bool { return a.Generate != nil && strings.Contains(a.ID, " ") }

// judge answers for the auto policy, when a brain that knows of this log asks.
func (w *world) judge(a harness.Action, log []session.Entry) func() harness.Outcome {
	request, err := standin.Rules{}.CheckRequest(a.Generate.Request)
	if err != nil {
		w.violate("the judge's request %s would be refused: %v", a.ID, err)
		return func() harness.Outcome { return harness.Outcome{Err: err} }
	}
	span, index, _ := strings.Cut(a.ID, " ")
	at := slices.IndexFunc(log, func(e session.Entry) bool { return e.ID == span })
	for _, e := range log[at+1:] {
		isJudgement := e.Type == session.CallJudged || e.Type == scriptJudged
		if e.Thread == a.Thread && isJudgement && at >= 0 && scriptOf(e) == scriptOf(log[at]) && gjson.GetBytes(e.Private, "index").Raw == index {
			w.violate("%s is judged again after %s", a.ID, e.ID)
		}
	}
	question := gjson.Parse(request.LastUserText())
	for _, wish := range question.Get("user_messages").Array() {
		if wish.Str != userWords {
			w.violate("the judge of %s takes %q for the user's words", a.ID, wish.Str)
		}
	}
	return func() harness.Outcome {
		if w.fails(8) {
			return harness.Outcome{Err: &model.Error{Kind: simFaults[w.IntN(len(simFaults))], Message: "fault"}}
		}
		words, stop := w.oneOf("SAFE", "SAFE", "SAFE", "DANGEROUS", "UNSURE", "It is not SAFE", ""), model.EndTurn
		if w.fails(8) {
			stop = model.CutShort
		} else if words == "SAFE" {
			w.cleared[question.Get("call.input").Str] = true
		}
		return harness.Outcome{Reply: &model.Reply{Content: []model.Block{model.TextBlock(words)}, Stop: stop, Cost: new(int64(cent / 10))}}
	}
}

// checkCleared requires that only a judge's clear word lets a call under the auto policy through.
func (w *world) checkCleared(e session.Entry) {
	if gjson.GetBytes(e.Body, "evaluation.type").Str != session.Auto {
		return
	}
	use := wire.As[session.ToolUse](e.Body)
	w.seen["judged "+use.Permission]++
	if use.Permission == session.Allow && !w.cleared[string(use.Input)] {
		w.violate("call %s is allowed, and no judge has called it safe", e.ID)
	}
}

// checkJudgements requires at most one for each call of a reply that is held.
func (w *world) checkJudgements(log []session.Entry) {
	var judged map[string]bool
	for _, e := range log {
		switch index := gjson.GetBytes(e.Private, "index").Raw; {
		case e.Type == session.ReplyHeld:
			judged = map[string]bool{}
		case e.Type == session.RequestEnd:
			judged = nil
		case e.Type != session.CallJudged:
		case judged == nil || judged[index]:
			w.violate("the judgement %s is out of place", e.ID)
		default:
			judged[index] = true
		}
	}
}
