package harness

import (
	"slices"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

const leftOutAdvice = "; the input that may have caused this is left out from now on, so the session can go on"

// afterRefusal masks the likeliest cause of a request that the service refused for its
// content. The turn goes on, unless that was all that the user had asked. Each round masks
// more, so the retries end.
func (t *thread) afterRefusal(failure *model.Error) []session.Entry {
	const note = "content is left out here, because the model service refused the request that held it."
	suspects := t.partsAt(failure.Paths)
	if len(suspects) == 0 && t.folds.summary != "" && slices.ContainsFunc(failure.Paths, isFirstBlock) {
		return []session.Entry{failureEvent(failure, leftOutAdvice, wire.Retrying), wire.Private(session.Mask, prompt.Mask{Summary: true, Note: note})}
	}
	if len(suspects) == 0 {
		suspects = t.likeliestRefused()
	}
	if len(suspects) == 0 {
		return []session.Entry{failureEvent(failure, "", wire.Exhausted)}
	}
	status := wire.Retrying
	if t.masksAllAsked(suspects) {
		status = wire.Exhausted
	}
	return []session.Entry{failureEvent(failure, leftOutAdvice, status), mask(suspects, note)}
}

// isFirstBlock reports whether a path names the place of a summary.
func isFirstBlock(path []int) bool {
	return slices.Equal(path, []int{0}) || slices.Equal(path, []int{0, 0})
}

// masksAllAsked reports whether masking some parts leaves none of the messages that are yet to be answered.
func (t *thread) masksAllAsked(masked []prompt.Part) bool {
	asked := t.parts(func(p prompt.Part) bool { return p.Fresh && !p.Output && !t.guidance.has(p) })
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
func (t *thread) partsAt(paths [][]int) (parts []prompt.Part) {
	for _, path := range paths {
		for _, p := range t.prompt.At(path) {
			if p.EventID != "" {
				parts = append(parts, p)
			}
		}
	}
	return parts
}

// likeliestRefused guesses among what the service has never accepted. Tools' outputs and a
// project's guides come from strangers, so they go before what the user wrote, and the newest goes first. Each
// further refusal takes twice as many outputs, so that a wide reply needs few rounds.
func (t *thread) likeliestRefused() []prompt.Part {
	if outputs := byEvent(t.parts(func(p prompt.Part) bool { return p.Fresh && (p.Output || t.guidance.has(p)) })); len(outputs) > 0 {
		count := min(1<<min(t.request.refusals, 20), len(outputs))
		return slices.Concat(outputs[len(outputs)-count:]...)
	}
	if inputs := byEvent(t.parts(isFresh)); len(inputs) > 0 {
		return inputs[len(inputs)-1]
	}
	return nil
}

// byEvent groups the parts of each event.
func byEvent(parts []prompt.Part) (events [][]prompt.Part) {
	for i, p := range parts {
		if i == 0 || parts[i-1].EventID != p.EventID {
			events = append(events, nil)
		}
		events[len(events)-1] = append(events[len(events)-1], p)
	}
	return events
}
