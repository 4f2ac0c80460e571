package harness

import "encoding/json"

// A Recipe says how to start an agent program that speaks the Agent Client Protocol on its
// standard input and output.
type Recipe struct {
	// Script is run by bash in the session's main sandbox, and ends by running the program with
	// exec. Beside the variables for the model's gateway, it gets WAKEFUL_MODEL, and
	// WAKEFUL_BASH_POLICY and WAKEFUL_CONTEXT_WINDOW if the agent has those. If it fails, clients
	// see the end of its standard error.
	Script string

	// AuthMethod is the id with which to call "authenticate", for a program that needs it.
	AuthMethod string

	// SessionMeta is the "_meta" of the requests that create and resume the program's session.
	SessionMeta json.RawMessage

	// Mode is the id of the mode to put that session in, if not its default.
	Mode string
}

// Program returns the harness that hands each turn to an agent program in the session's sandbox.
func Program(recipe Recipe) Harness {
	return func(setup Setup) State {
		s := newState(setup, &outsideLoop{Program: new(agentProgram)})
		s.recipe = recipe
		return s
	}
}
