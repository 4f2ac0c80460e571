package brain

import (
	"github.com/wakeful/wakeful/session"
)

// A focus tilts a seed toward one feature. Without it, hundreds of seeds would pass before
// that feature's rarest hazard. A focus only changes the odds: every seed has every check.
type focus int

const (
	onAnything focus = iota
	onGradings
	onReads
	onScripts
	onRuns
	onOutsideCalls // those of MCP servers, judges and workers
)

// focuses are taken in turn, by seed.
var focuses = []focus{onAnything, onGradings, onReads, onAnything, onScripts, onRuns, onAnything, onOutsideCalls}

// favours says yes two times in three if the seed has a focus, and otherwise never.
func (w *world) favours(f focus) bool { return w.focus == f && w.IntN(3) > 0 }

// aimsAt reports whether an effect is one of the short-lived ones that a focus is after.
func (f focus) aimsAt(e *simEffect) bool {
	switch f {
	case onGradings:
		return e.Thread == session.GraderThread
	case onReads:
		return e.Early && e.sent != nil && e.sent.result == nil
	case onOutsideCalls:
		return judges(e.Action) || e.Invoke != nil && e.sent != nil
	}
	return false
}

// strike may disturb an effect that the focus aims at, and reports whether it has.
func (w *world) strike() bool {
	for _, b := range w.brains {
		for _, e := range b.running {
			if w.strikes == 0 || e.outcome != nil || !w.focus.aimsAt(e) || w.IntN(3) > 0 {
				continue
			}
			w.strikes--
			switch n := w.IntN(3); {
			case n == 0:
				w.send(session.NewEvent(session.UserInterrupt, nil), true)
			case n == 1 && w.focus == onGradings && w.head.Budget != nil:
				w.setBudget(&session.Budget{MaxListCost: session.MoneyOf(w.head.Cost + cent)})
			case n == 1 && e.Execute != nil:
				w.boxFor(e).kill(w, false)
			default:
				w.crash(b)
			}
			return true
		}
	}
	return false
}
