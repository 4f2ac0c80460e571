package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

const (
	modelID  = "claude-opus-5-6" // its thinking is signed over the whole prompt
	modelKey = "stand-in"

	bytesPerToken = 4  // as the stand-in counts
	stepsPerTurn  = 25 // on average
)

// A size is a log-normal number of tokens, with a cap.
type size struct{ median, sigma, most float64 }

var (
	systemSize   = size{1500, 0, 1500}
	messageSize  = size{60, 1, 2000}
	thinkingSize = size{80, 0.8, 2000}
	remarkSize   = size{20, 0.5, 200}
	commandSize  = size{30, 0.9, 2000}
	outputSize   = size{300, 1.1, 8000}
	answerSize   = size{150, 0.6, 1000}
	summarySize  = size{2000, 0, 2000}
)

var words = strings.Fields(`the a of to in is that it for with test file error line function returns value config
	request handler package import missing expected found build failed passed check module update internal server`)

func (s size) text(random *rand.Rand) string {
	tokens := min(s.median*math.Exp(s.sigma*random.NormFloat64()), s.most)
	var b strings.Builder
	for b.Len() == 0 || b.Len() < int(tokens*bytesPerToken) {
		b.WriteString(words[random.IntN(len(words))] + " ")
	}
	return strings.TrimSpace(b.String())
}

// A workload is the content of a session. It is the same under every policy.
type workload struct {
	seed  uint64
	steps int
}

// A step is a reply with one call, and its output. The first of a turn has the
// user's message before it, and the last an answer after it.
type step struct {
	message string
	call    standin.Reply
	output  string
	answer  standin.Reply
}

func (w workload) random(stream int) *rand.Rand { return rand.New(rand.NewPCG(w.seed, uint64(stream))) }

func (w workload) system() string { return systemSize.text(w.random(-1)) }

func (w workload) summary(n int) standin.Reply {
	return standin.Answer(standin.Say(summarySize.text(w.random(-2 - n))))
}

// beginsTurn is also true for the middle step, where the server is restarted.
func (w workload) beginsTurn(n int) bool {
	return n == 0 || n == w.steps/2 || n == w.steps || w.random(2*n+1).IntN(stepsPerTurn) == 0
}

func (w workload) step(n int) step {
	r := w.random(2 * n)
	think := func() standin.Block { return standin.Think(thinkingSize.text(r)) }
	return step{
		message: messageSize.text(r),
		call:    standin.Answer(think(), standin.Say(remarkSize.text(r)), standin.Bash(fmt.Sprintf("step %d %s", n, commandSize.text(r)))),
		output:  outputSize.text(r),
		answer:  standin.Answer(think(), standin.Say(answerSize.text(r))),
	}
}

// A script gives a workload's replies in order.
type script struct {
	workload
	done     int  // steps
	answered bool // the last of them has had its answer
}

func (s *script) next() standin.Reply {
	if s.done > 0 && s.beginsTurn(s.done) && !s.answered {
		s.answered = true
		return s.step(s.done - 1).answer
	}
	s.done++
	s.answered = false
	return s.step(s.done - 1).call
}
