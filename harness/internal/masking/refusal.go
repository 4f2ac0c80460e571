package masking

import (
	"slices"

	"github.com/wakeful/wakeful/harness/internal/request"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

// A Refusal is a request that a model service has refused for its content.
type Refusal struct {
	Prompt  *prompt.Builder
	Failure *model.Error

	Earlier    int                    // how many refusals came just before it
	HasSummary bool                   // the conversation begins with a summary
	IsGuide    func(prompt.Part) bool // reports whether a part is a project's instructions
}

// Recover masks the likeliest cause of the refusal. The turn goes on, unless the cause
// was all that the user had asked. Each round masks more, so the retries end.
func (r Refusal) Recover() []session.Entry {
	const note = "content is left out here, because the model service refused the request that held it."
	suspects := r.partsAt(r.Failure.Paths)
	if len(suspects) == 0 && r.HasSummary && slices.ContainsFunc(r.Failure.Paths, isFirstBlock) {
		return []session.Entry{request.FailureEvent(r.Failure, leftOutAdvice, session.Retrying), session.NewPrivate(session.Mask, prompt.Mask{Summary: true, Note: note})}
	}
	if len(suspects) == 0 {
		suspects = r.likeliestRefused()
	}
	if len(suspects) == 0 {
		return []session.Entry{request.FailureEvent(r.Failure, "", session.Exhausted)}
	}
	status := session.Retrying
	if r.masksAllAsked(suspects) {
		status = session.Exhausted
	}
	return []session.Entry{request.FailureEvent(r.Failure, leftOutAdvice, status), Entry(suspects, note)}
}

// isFirstBlock reports whether a path names the place of a summary.
func isFirstBlock(path []int) bool {
	return slices.Equal(path, []int{0}) || slices.Equal(path, []int{0, 0})
}

// masksAllAsked reports whether masking some parts leaves none of the messages that are yet to be answered.
func (r Refusal) masksAllAsked(masked []prompt.Part) bool {
	asked := Parts(r.Prompt, func(p prompt.Part) bool { return p.Fresh && !p.Output && !r.IsGuide(p) })
	for _, p := range asked {
		if !hasPart(masked, p) {
			return false
		}
	}
	return len(asked) > 0
}

func hasPart(parts []prompt.Part, part prompt.Part) bool {
	return slices.ContainsFunc(parts, func(p prompt.Part) bool { return p.Ref == part.Ref })
}

// partsAt returns what can be masked at the places that a service has named.
func (r Refusal) partsAt(paths [][]int) (parts []prompt.Part) {
	for _, path := range paths {
		for _, p := range r.Prompt.At(path) {
			if p.EventID != "" {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// likeliestRefused guesses among the parts that the service has never accepted. Tools'
// outputs and a project's guides come from strangers, so they go before what the user
// wrote, and the newest goes first. Each further refusal takes twice as many outputs,
// so that a reply with many calls needs few rounds.
func (r Refusal) likeliestRefused() []prompt.Part {
	if outputs := ByEvent(Parts(r.Prompt, func(p prompt.Part) bool { return p.Fresh && (p.Output || r.IsGuide(p)) })); len(outputs) > 0 {
		count := min(1<<min(r.Earlier, 20), len(outputs))
		return slices.Concat(outputs[len(outputs)-count:]...)
	}
	if inputs := ByEvent(Parts(r.Prompt, isFresh)); len(inputs) > 0 {
		return inputs[len(inputs)-1]
	}
	return nil
}
