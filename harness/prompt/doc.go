// Package prompt turns a session's log into a model request.
//
// A harness gives each entry of a thread to a [Builder], and asks it for the request
// after appending a [session.RequestStart] event:
//
//	var b prompt.Builder
//	for _, e := range entries {
//		b.Apply(e)
//	}
//	request := b.Request()
//
// The builder reads messages, calls and results from their events. It takes the
// model, the system prompt and the tools from the last [Prefix] entry. [ReplyEvents],
// [CallEvent] and [EndEvent] write a model's reply in the form that it reads back,
// and [Note] tells the model something. A simple harness needs nothing else.
//
// # Guarantees
//
// For any log, the request is valid: each call has one result straight after it,
// and no block is blank. Each request also extends the one before it byte for byte,
// which keeps the model's cache and its signed thinking usable. Only a [Prefix], a
// [Mask], a [Compaction] or a [Context] starts a new sequence, and a request for a
// summary is not part of any.
//
// # Compaction
//
// The builder never shortens a conversation by itself. A harness measures it with
// [Builder.Weight], [Builder.Outline] and [Builder.Parts], and then appends a [Mask]
// to hide blocks or a [Compaction] to replace old messages with a summary. Those
// entries hold their own text, so a change to a harness never changes a stored
// conversation.
package prompt
