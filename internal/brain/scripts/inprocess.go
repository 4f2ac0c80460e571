package scripts

import (
	"github.com/wakeful/wakeful/internal/brain/scripts/interpreter"
	"github.com/wakeful/wakeful/internal/wire/script"
)

// InProcess evaluates one session's scripts in the calling goroutine. It has no limit on CPU time
// or memory and its dates are in the machine's time zone, so it is only for tests. Its zero
// value is ready. It is not safe for concurrent use.
type InProcess struct {
	waiting map[string]*localScript // by id
}

type localScript struct {
	position
	interpreter *interpreter.Interpreter
}

// Replay evaluates a script from its start, as [InProcess] does.
func Replay(e script.Evaluation) script.Progress { return new(InProcess).Evaluate(e) }

// Evaluate returns what a script does in the steps that the log does not have.
func (l *InProcess) Evaluate(e script.Evaluation) script.Progress {
	s := l.waiting[e.ID]
	delete(l.waiting, e.ID)
	if s == nil || !s.canContinue(e) {
		s = &localScript{position{kind: e.Kind, source: e.Source}, interpreter.New(e.Kind, e.Source)}
	}
	result := newResult(e)
	for s.steps <= len(e.Answers) {
		step := s.interpreter.Step(answerAfter(e, s.steps))
		s.steps++
		result.add(step)
		if step.End != nil {
			return result.progress()
		}
	}
	if l.waiting == nil {
		l.waiting = map[string]*localScript{}
	}
	l.waiting[e.ID] = s
	return result.progress()
}
