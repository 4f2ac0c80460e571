package standin

import (
	"net/http"
	"slices"
	"strings"
)

// A Request is a request that passed every check.
type Request struct {
	Number int         // 1 for the first request that a server accepted
	Header http.Header // nil without a server
	Body   []byte

	Model, Effort, InferenceGeo string
	Speed                       string // empty if it names none
	System                      string
	Tools                       []string  // their names
	Messages                    []Message // neighbours with one role are joined
	Tokens                      int       // the size of the prompt

	traits      traits
	thinks      bool // whether the reply may hold thinking
	showsThinks bool // whether that thinking has its text
	prefixes    []prefix
	signer      signer
}

// A Message is one side's turn. Its role is "user", "assistant" or "system".
type Message struct {
	Role   string
	Blocks []Block
}

// A Block is a piece of a request's message or of a [Reply].
type Block struct {
	Type string // as the API names it
	Text string // text, thinking, or a result's text blocks joined by newlines

	ID    string // of a call, or of the call that a result answers
	Name  string // of the tool called
	Input string // a call's JSON; in a reply it is sent as it is, even if broken

	IsError bool    // for a result
	Content []Block // for a result
}

// Step counts the replies in the conversation: it is 0 in a first request.
func (r *Request) Step() (replies int) {
	for _, m := range r.Messages {
		if m.Role == "assistant" {
			replies++
		}
	}
	return replies
}

// LastUserText returns the newest text that the user wrote.
func (r *Request) LastUserText() string {
	for _, m := range slices.Backward(r.Messages) {
		for _, b := range slices.Backward(m.Blocks) {
			if m.Role == "user" && isUserText(b) {
				return b.Text
			}
		}
	}
	return ""
}

// LastResults returns the tool results in the last message but for a system one.
func (r *Request) LastResults() []Block {
	last := len(r.Messages) - 1
	if r.Messages[last].Role == "system" {
		last--
	}
	var results []Block
	for _, b := range r.Messages[last].Blocks {
		if b.Type == "tool_result" {
			results = append(results, b)
		}
	}
	return results
}

// Sign returns signatures for the thinking blocks of a reply to r, in order.
// A server does this itself; it is for callers of [Rules.Check].
func (r *Request) Sign(thinking ...string) []string {
	s := r.signer
	signatures := make([]string, len(thinking))
	for i, text := range thinking {
		signatures[i] = s.sign(text)
	}
	return signatures
}

func (r *Request) endsOnAssistant() bool { return r.Messages[len(r.Messages)-1].Role == "assistant" }

// isUserText tells the user's words from the notes that the harness adds.
func isUserText(b Block) bool { return b.Type == "text" && !strings.HasPrefix(b.Text, "[Wakeful: ") }
