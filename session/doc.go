// Package session defines a session's log and the events in it.
//
// The log is an append-only list of entries, and it is the only truth about a
// session. Status, usage and the model's prompt are all computed from it by
// folding: applying each entry in turn to a state. [Log] reads and appends entries.
//
// An [Entry] has a type, such as [UserMessage], and two JSON values. Its body is
// what clients see; an entry with a body is an event of the public API. Its private
// data is what only the server and the harness read, such as a model's thinking.
//
// This package has a Go type for the body of each event. The comments on the
// constants say which type goes with which event.
//
//	e := session.NewEvent(session.AgentMessage, session.Message{Content: blocks})
//	text := session.BodyAs[session.Message](e).Content[0].Text
//
// The JSON names of these types are both the API's and the stored format, so they
// do not change. The "is" tags are the rules by which the server checks requests
// and imported logs.
package session
