package harness

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/projection"
	"github.com/wakeful/wakeful/session"
)

const (
	// In so many replies the same call may fail in the same way, with no progress between.
	warnAfterRepeats = 3
	stopAfterRepeats = 6

	// maxRemembered bounds the length of a cycle of calls that is noticed.
	maxRemembered = 32
)

// repeats notices a model that makes the same failing call again and again, alone or
// in a cycle with others. A call that succeeds with a new input or a new result is
// progress, so a test that keeps failing between edits is no repeat. A call that
// succeeds is never counted, so polling goes on.
type repeats struct {
	recent []attempt // the distinct ones, oldest first

	warnOf string // the tool about which a warning is due
	stopOn string // the tool that ends the turn
}

// An attempt is a call together with its result.
type attempt struct {
	digest   int64
	failures int
	reply    string // the last that was counted: its calls were all written before any result was read
}

// applyRepeats must see a result while its call is still open.
func (t *thread) applyRepeats(e session.Entry) {
	r := &t.turn.repeats
	switch e.Type {
	case session.AgentToolResult, session.AgentMCPToolResult, session.UserToolResult, session.UserCustomToolResult:
		if c := t.call(projection.AnsweredCall(e)); c != nil {
			r.add(c, e)
		}
	case session.Note, session.RequestStart:
		r.warnOf = ""
	case session.UserMessage, session.AgentReceived:
		*r = repeats{}
	}
}

func (r *repeats) add(c *call, result session.Entry) {
	failed := gjson.GetBytes(result.Body, "is_error").Bool()
	digest := digestOf(c, result)
	i := slices.IndexFunc(r.recent, func(a attempt) bool { return a.digest == digest })
	if i < 0 {
		if !failed {
			r.progress()
		}
		oldest := max(len(r.recent)+1-maxRemembered, 0)
		r.recent = append(r.recent[oldest:], attempt{digest: digest})
		i = len(r.recent) - 1
	}
	seen := &r.recent[i]
	if !failed || seen.reply == c.reply {
		return
	}
	seen.reply = c.reply
	seen.failures++
	switch seen.failures {
	case warnAfterRepeats:
		r.warnOf = c.Name
	case stopAfterRepeats:
		r.stopOn = c.Name
	}
}

func (r *repeats) progress() {
	for i := range r.recent {
		r.recent[i].failures = 0
	}
	r.warnOf = ""
	r.stopOn = ""
}

func dropDigit(r rune) rune {
	if '0' <= r && r <= '9' {
		return -1
	}
	return r
}

// digestOf ignores the spacing of a call's input and the order of its fields. It ignores the
// numbers in a result too, which differ from run to run: timings, and names of saved outputs.
func digestOf(c *call, result session.Entry) int64 {
	input := gjson.GetBytes(c.Input, `@pretty:{"sortKeys":true}`).Raw
	content := strings.Map(dropDigit, gjson.GetBytes(result.Body, "content").Raw)
	hash := fnv.New64a()
	for _, part := range []string{c.MCPServer, c.Name, input, content} {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return int64(hash.Sum64())
}

func (r *repeats) warning() session.Entry {
	const text = "you have made the same %s call %d times, and it has failed in the same way each time. " +
		"Do something else, or tell the user what is in the way. To wait for something, use one command that waits. If this goes on, your turn will be stopped."
	return prompt.Note(fmt.Sprintf(text, wire.Quote(r.warnOf), warnAfterRepeats))
}

func (r *repeats) failure() session.Entry {
	return giveUp("The model made the same %s call %d times, and it failed in the same way each time, so the turn stops.", wire.Quote(r.stopOn), stopAfterRepeats)
}
