package standin

import (
	"cmp"
	"encoding/json"
	"strings"
)

// A Reply says how to answer a request.
type Reply struct {
	// Blocks is the content. Thinking is signed, and left out if the request
	// has it off. A call without an ID gets a new one.
	Blocks []Block
	// Stop is the stop reason. The default is tool_use if there are calls, and
	// otherwise end_turn.
	Stop string
	// Category and Explanation are the details of a "refusal" stop.
	Category, Explanation string

	// Error, if set, is sent as the response instead of a stream.
	Error *Error

	// After is the number of deltas, one a word, that are sent before Gate and
	// Fault apply. If there are fewer, they apply after the last.
	After int
	// Gate, if set, holds the reply until it is closed or sent to.
	Gate <-chan struct{}
	// Fault, if set, keeps the stream from finishing.
	Fault Fault
}

// A Fault is a way for a stream to go wrong after its 200.
type Fault int

// The faults.
const (
	ErrorEvent Fault = iota + 1 // an overloaded_error event
	Cut                         // the connection breaks
	EndEarly                    // the response ends cleanly, but the message does not
	Hang                        // silence until the client leaves
	Pings                       // pings until the client leaves
)

// Answer returns a reply that holds blocks.
func Answer(blocks ...Block) Reply { return Reply{Blocks: blocks} }

// Fail returns a reply that is an HTTP error.
func Fail(status int, message string) Reply {
	return Reply{Error: &Error{Status: status, Message: message}}
}

// Say returns a text block.
func Say(text string) Block { return Block{Type: "text", Text: text} }

// Think returns a thinking block.
func Think(text string) Block { return Block{Type: "thinking", Text: text} }

// Redacted returns a redacted thinking block.
func Redacted() Block { return Block{Type: "redacted_thinking"} }

// Call returns a tool call with the given input, which need not be valid JSON.
func Call(tool, input string) Block { return Block{Type: "tool_use", Name: tool, Input: input} }

// Bash returns a call that runs command.
func Bash(command string) Block {
	input, _ := json.Marshal(object{"command": command}) // any string can be encoded
	return Call("bash", string(input))
}

// Sequence returns a responder that gives a server's requests these replies in
// order, and then answers as [Shell] does.
func Sequence(replies ...Reply) func(*Request) Reply {
	return func(r *Request) Reply {
		if r.Number <= len(replies) {
			return replies[r.Number-1]
		}
		return Shell(r)
	}
}

// Shell is a responder. It runs the user's unanswered "$ " lines as bash calls,
// one a reply, and then answers with their results, a line apart. If there are
// none it repeats the user's last text. Every reply starts with thinking, so
// any change to what was sent before gets the next request refused.
func Shell(r *Request) Reply {
	var commands, outputs []string
	for _, m := range r.Messages {
		if m.Role == "assistant" {
			if m.Blocks[len(m.Blocks)-1].Type != "tool_use" {
				commands = nil
				outputs = nil
			} else if len(commands) > 0 {
				commands = commands[1:]
			}
			continue
		}
		for _, b := range m.Blocks {
			if b.Type == "tool_result" {
				outputs = append(outputs, strings.TrimRight(b.Text, "\n"))
			} else if isUserText(b) {
				commands = append(commands, commandsIn(b.Text)...)
			}
		}
	}
	if len(commands) > 0 {
		return Answer(Think("There is a command to run."), Bash(commands[0]))
	}
	text := r.LastUserText()
	if len(outputs) > 0 {
		text = strings.Join(outputs, "\n")
	}
	return Answer(Think("It is time to answer."), Say(cmp.Or(text, "(nothing)")))
}

func commandsIn(text string) (commands []string) {
	for line := range strings.Lines(text) {
		if command, ok := strings.CutPrefix(strings.TrimSpace(line), "$ "); ok {
			commands = append(commands, command)
		}
	}
	return commands
}
