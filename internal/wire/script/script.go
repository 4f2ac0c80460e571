// Package script defines how a harness has JavaScript evaluated, and how it logs that.
//
// A script has no clock, randomness, files or network. All that it can do is print, make
// requests, and wait for their answers. So what it does is a function of its source and of
// the answers that it has been given, in their order. The harness keeps those as a fold of
// the log. An engine's process is only a cache: after a crash, another replays the answers.
//
// A script advances in steps. The first runs its source, and each further one gives it one
// answer. A step ends when the script has nothing left to do but wait.
package script

import "encoding/json"

// Limits on one script.
const (
	MaxSource = 256 << 10 // bytes

	MaxRequests     = 10_000
	MaxRequestBytes = 64 << 20 // of all their inputs together
	MaxAnswerBytes  = 64 << 20 // of all their answers together

	MaxOutput = 1 << 20 // bytes that it prints, or returns
)

// A Kind says which globals a script has, beside console.
type Kind string

// The kinds of script.
const (
	Workflow Kind = "workflow" // agent, parallel, pipeline and phase
	Tools    Kind = "tools"    // tools.NAME
)

// An Evaluation asks for the steps of a script that the log does not have yet.
type Evaluation struct {
	ID     string `json:"id"` // the same for all steps of a script, and unique in its session
	Kind   Kind   `json:"kind"`
	Source string `json:"source"`

	Answers []Answer `json:"answers"` // all so far, in the order in which the script gets them
	Logged  int      `json:"logged"`  // how many steps the log has, which is at most len(Answers)
}

// An Answer settles a request, with a Value in JSON or else with an Error that the script can catch.
type Answer struct {
	Request int             `json:"request"`
	Value   json.RawMessage `json:"value,omitempty"`
	Error   string          `json:"error,omitempty"`
}

// Progress is what a script did in the steps after [Evaluation.Logged].
type Progress struct {
	Steps    int       `json:"steps"` // how many it has taken now, in all
	Requests []Request `json:"requests,omitempty"`
	Output   string    `json:"output,omitempty"` // what it printed
	End      *End      `json:"end,omitempty"`    // set if its code is done, though requests may still be open
}

// The names of a workflow's requests. Those of a script of the kind [Tools] are its tools' names.
const (
	// Agent has the input {"prompt": text, "options": object}.
	Agent = "agent"
	// Phase has the input {"name": text}, and gets no answer.
	Phase = "phase"
)

// A Request is something that a script asks for.
type Request struct {
	Number int             `json:"number"` // counted from 1 for each script
	Name   string          `json:"name"`
	Input  json.RawMessage `json:"input"` // a compact object in valid UTF-8, of at most wire.MaxDepth levels
}

// An End is how a script ended: with the Value that it returned, or with an Error. That is one
// that it threw, a limit that it reached, or a wait for something that can never come.
type End struct {
	Value json.RawMessage `json:"value,omitempty"`
	Error string          `json:"error,omitempty"`
}
