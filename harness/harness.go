// Package harness decides what a session does next.
//
// A harness is pure: it folds a log into a [State], and says what to append and which
// actions should be under way, with no I/O, clock or randomness. A driver does the
// rest. After a crash the driver folds the same log and asks the same question, so
// there is no recovery code to get wrong.
//
// # Reading this package
//
//   - harness.go and actions.go are the interface.
//   - turn.go is the loop of the [Default] harness. Start there.
//   - default.go, thread.go, conversation.go, team.go and evaluator.go are the types
//     that the loop works with: a session, its threads, what each thread's model is
//     sent, messages between threads, and the grading of outcomes.
//   - The files named workflow run scripts that direct many threads.
//   - The files named sandboxes are [Sandboxes], which any harness can use to run calls.
//   - The files named async run the scripts by which a model with async tools makes its calls.
//   - The files named outside hand the primary thread's turns to a loop that runs elsewhere:
//     a [Remote] process or, in the files named program, an agent [Program].
//   - Each folder under internal holds one policy of the default harness, such as
//     compaction, permission or retries.
package harness

import (
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

// A Harness returns the state of an empty log.
type Harness func(Setup) State

// Setup is what a server tells a harness.
type Setup struct {
	Tools []sandbox.Tool // what the server and its default provider's hands can do

	// Providers holds the tools of each provider that a hand may name.
	Providers map[string][]sandbox.Tool

	// Policy is for agents that choose none, and Window, in tokens, for models
	// whose provider does not know theirs. Either may be zero.
	Policy Policy
	Window int
}

// A State is the fold of one session's log. Only Apply may change it, and the
// driver may drop it and fold the log again at any moment.
type State interface {
	// Apply folds in the next entry. It must get past any entry.
	Apply(session.Entry)

	// Next says what to do now.
	Next() Step

	// Record returns the entries that tell of an action's outcome, or none if
	// the log no longer waits for it.
	Record(Outcome) []session.Entry
}

// A Step is a decision. The zero Step means that there is nothing to do until
// more input comes.
type Step struct {
	// Emit holds entries to append. The driver applies them and asks again,
	// and commits all that it has gathered once a step has none.
	Emit []session.Entry

	// Do lists every action that should be under way; it counts only when
	// Emit is empty. After the commit, the driver starts those that are not
	// running and abandons any others.
	Do []Action

	// Intent marks the points at which a harness that wraps [Default] may take
	// another step instead. The driver ignores it.
	Intent Intent
}

// An Intent is what a step of [Default]'s primary thread leads to. At each, all
// of that thread's input has been taken up, every call has its result and no request is open.
type Intent string

// The intents.
const (
	Ask    Intent = "ask"    // a request to the model
	Finish Intent = "finish" // the end of the turn, since the model has no more to say
)

// A Snapshotter is a [State] that can be saved, so that a wake need not fold the
// log from its start. The driver takes a snapshot at each
// [session.AgentCompacted] event, and now and then otherwise. It is only a cache.
type Snapshotter interface {
	// Snapshot returns the state, in a form of the harness's own.
	Snapshot() []byte

	// Restore turns the state of an empty log into that of a snapshot, which
	// another version may have taken. If it fails, the state is dropped.
	Restore(snapshot []byte) error
}

func emit(entries ...session.Entry) Step { return Step{Emit: entries} }

func do(actions ...Action) Step { return Step{Do: actions} }

func (s Step) withIntent(intent Intent) Step {
	s.Intent = intent
	return s
}
