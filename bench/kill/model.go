//go:build linux

package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// A user's message is a plan for the model: a name, and a word for each reply.
const (
	oneCommand  = "bash"
	twoCommands = "pair"
	customCall  = "custom"
	mixedCalls  = "mixed"
	idleCommand = "noop"  // it has no effect
	stall       = "stall" // the same, but the first such reply never comes

	// interruptible ends a plan whose requests may never be made again.
	interruptible = "!"
)

const (
	customTool  = "lookup"
	effectsFile = "effects"
	ended       = "-ended" // follows a mark in the line that its command writes last
)

// A model decides the stand-in's replies, and times how soon a request that a
// kill has cut is made again.
type model struct {
	mu    sync.Mutex
	rand  *rand.Rand
	marks int
	away  map[string]bool // the keys of the processes that are

	held    map[*standin.Request]string // unfinished replies, with their plans
	cut     map[string]cut              // by session
	repeats map[string][]time.Duration  // by the kind of fault
	faults  int

	stalled     chan struct{} // gets a token when a reply stalls
	stalledPlan string
}

// A cut is what became of a request.
type cut struct {
	kind string
	at   time.Time
}

func newModel(seed uint64) *model {
	return &model{
		rand: rand.New(rand.NewPCG(seed, 0)), away: map[string]bool{}, stalled: make(chan struct{}, 1),
		held: map[*standin.Request]string{}, cut: map[string]cut{}, repeats: map[string][]time.Duration{},
	}
}

func (m *model) respond(req *standin.Request) standin.Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	plan := req.LastUserText()
	reply := m.reply(plan, step(req))
	if m.away[keyOf(req)] {
		return reply
	}
	if wordAt(plan, step(req)) == stall && m.stalledPlan != plan {
		m.stalledPlan = plan
		m.stalled <- struct{}{}
		return standin.Reply{Blocks: reply.Blocks, Gate: make(chan struct{})}
	}
	if c, ok := m.cut[nameIn(plan)]; ok {
		m.repeats[c.kind] = append(m.repeats[c.kind], time.Since(c.at))
		delete(m.cut, nameIn(plan))
	}

	gate := make(chan struct{})
	reply.Gate = gate
	reply.After = m.rand.IntN(8)
	m.held[req] = plan
	time.AfterFunc(upTo(m.rand, 60*time.Millisecond), func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if _, live := m.held[req]; live && (reply.Fault != 0 || reply.Error != nil) {
			m.faults++
		}
		delete(m.held, req)
		close(gate)
	})
	return reply
}

func keyOf(req *standin.Request) string {
	return strings.TrimPrefix(cmp.Or(req.Header.Get("X-Api-Key"), req.Header.Get("Authorization")), "Bearer ")
}

func nameIn(plan string) string { return strings.Fields(plan)[0] }

func wordAt(plan string, step int) string {
	if words := strings.Fields(plan)[1:]; step < len(words) {
		return words[step]
	}
	return ""
}

// step counts the replies since the user last wrote.
func step(req *standin.Request) (n int) {
	plan := req.LastUserText()
	for _, message := range slices.Backward(req.Messages) {
		if message.Role == "assistant" {
			n++
		} else if slices.ContainsFunc(message.Blocks, func(b standin.Block) bool { return b.Text == plan }) {
			break
		}
	}
	return n
}

func (m *model) reply(plan string, step int) standin.Reply {
	reply := standin.Answer(standin.Think("Let me follow the plan."), standin.Say("One more step."))
	switch wordAt(plan, step) {
	case idleCommand, stall:
		reply.Blocks = append(reply.Blocks, standin.Bash("true"))
	case oneCommand:
		reply.Blocks = append(reply.Blocks, m.command())
	case twoCommands:
		reply.Blocks = append(reply.Blocks, m.command(), m.command())
	case diskHog.word:
		reply.Blocks = append(reply.Blocks, standin.Bash(diskHog.command), m.command())
	case memoryHog.word:
		reply.Blocks = append(reply.Blocks, standin.Bash(memoryHog.command), m.command())
	case customCall:
		reply.Blocks = append(reply.Blocks, standin.Call(customTool, "{}"))
	case mixedCalls:
		reply.Blocks = append(reply.Blocks, m.command(), standin.Call(customTool, "{}"), m.command())
	}

	switch m.rand.IntN(120) {
	case 0:
		reply.Fault = standin.ErrorEvent
	case 1:
		reply.Fault = standin.Cut
	case 2:
		reply.Error = &standin.Error{Status: standin.StatusOverloaded}
	case 3:
		reply.Error = &standin.Error{Status: http.StatusTooManyRequests, RetryAfter: "1"}
	}
	return reply
}

// command returns a call whose effect is a mark that no other call has, not
// even the same call in a reply that is made again.
func (m *model) command() standin.Block {
	m.marks++
	return standin.Bash(fmt.Sprintf("m() { echo $1@$RANDOM$RANDOM >>%[2]s; echo $1; }; m mark%[1]d; sleep %.3[3]f; m mark%[1]d%[4]s",
		m.marks, effectsFile, upTo(m.rand, 120*time.Millisecond).Seconds(), ended))
}

// across injects a fault into the process with the given key while all replies are held back.
// It reports whether that cut off a request.
func (m *model) across(kind, key string, fault func()) (cutAny bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	fault()
	m.away[key] = true
	for req, plan := range m.held {
		if keyOf(req) != key {
			continue
		}
		cutAny = true
		if !strings.HasSuffix(plan, interruptible) {
			m.cut[nameIn(plan)] = cut{kind, time.Now()}
		}
		delete(m.held, req)
	}
	return cutAny
}

func (m *model) revive(key string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.away, key)
}

func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Float64() * float64(limit))
}
