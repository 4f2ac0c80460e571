// Package patient plays a model's part in the conversation of `wakeful doctor
// --model`, for either stand-in. It knows only what a request shows it.
package patient

import (
	"regexp"
	"slices"
	"strings"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// A Step is a kind of request in that conversation.
type Step string

// The steps, in their order.
const (
	Answer    Step = "answer"
	Call      Step = "call"
	UseResult Step = "use result"
	Image     Step = "image"
	CallAgain Step = "call again"
	Summary   Step = "summary"
	GoOn      Step = "go on" // after the summary, or after any padding
)

// StepOf says which step a request is.
func StepOf(req *standin.Request) Step {
	last := req.Messages[len(req.Messages)-1].Blocks
	text := req.LastUserText()
	switch results := req.LastResults(); {
	case strings.Contains(string(req.Body), "summary that you write now"):
		return Summary
	case slices.ContainsFunc(last, func(b standin.Block) bool { return b.Type == "image" }), strings.Contains(text, "colours"):
		return Image
	case len(results) > 0 && code.MatchString(results[0].Text):
		return UseResult
	case len(results) > 0, strings.Contains(string(req.Body), "replaced by the summary"):
		return GoOn
	case strings.Contains(text, "capital of France"):
		return Answer
	case strings.Contains(text, `"door"`):
		return Call
	case strings.Contains(text, `"story"`):
		return CallAgain
	}
	return GoOn
}

var code = regexp.MustCompile(`The code of the door is \d+`)

// Respond answers as a sound model would, but for the steps that have a reply in faults.
func Respond(faults map[Step]standin.Reply) func(*standin.Request) standin.Reply {
	return func(req *standin.Request) standin.Reply {
		step := StepOf(req)
		if reply, faulty := faults[step]; faulty {
			return reply
		}
		return standin.Answer(standin.Think("I will do as asked."), soundBlock(step, req))
	}
}

func soundBlock(step Step, req *standin.Request) standin.Block {
	switch step {
	case Answer:
		return standin.Say("The capital of France is Paris.")
	case Call:
		return standin.Call("lookup", `{"name":"door"}`)
	case CallAgain:
		return standin.Call("lookup", `{"name":"story"}`)
	case Image:
		if !strings.Contains(string(req.Body), "image/png") {
			return standin.Say("I see no image.")
		}
		return standin.Say("Green and yellow.")
	default:
		return standin.Say("What I know: " + code.FindString(string(req.Body)))
	}
}
