// Package repeats notices a model that makes the same failing call again and again,
// alone or in a cycle with others.
//
// A call that succeeds with a new input or a new result is progress, so a test that
// keeps failing between edits is no repeat. A call that succeeds is never counted, so
// polling goes on.
package repeats

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

const (
	// In so many replies the same call may fail in the same way, with no progress between.
	warnAfterRepeats = 3
	stopAfterRepeats = 6

	// maxRemembered bounds the length of a cycle of calls that is noticed.
	maxRemembered = 32
)

// A Detector follows the calls of one turn.
type Detector struct {
	Recent []attempt // the distinct ones, oldest first

	WarnOf string // the tool about which a warning is due
	StopOn string // the tool that ends the turn
}

// An attempt is a call together with its result.
type attempt struct {
	Digest   uint64
	Failures int

	// Reply is the last reply that was counted. A reply counts once, because the model
	// wrote all its calls before it read any result.
	Reply string
}

// Apply folds in one of the thread's entries. For a result, answered is its call.
func (d *Detector) Apply(e session.Entry, answered *tools.Call) {
	switch {
	case tools.IsResult(e.Type) && answered != nil:
		d.add(answered, e)
	case e.Type == session.Note, e.Type == session.RequestStart:
		d.WarnOf = ""
	case e.Type == session.UserMessage, e.Type == session.AgentReceived:
		*d = Detector{}
	}
}

func (d *Detector) add(c *tools.Call, result session.Entry) {
	failed := tools.IsError(result)
	digest := digestOf(c, result)
	i := slices.IndexFunc(d.Recent, func(a attempt) bool { return a.Digest == digest })
	if i < 0 {
		if !failed {
			d.progress()
		}
		oldest := max(len(d.Recent)+1-maxRemembered, 0)
		d.Recent = append(d.Recent[oldest:], attempt{Digest: digest})
		i = len(d.Recent) - 1
	}
	seen := &d.Recent[i]
	if !failed || seen.Reply == c.Reply {
		return
	}
	seen.Reply = c.Reply
	seen.Failures++
	switch seen.Failures {
	case warnAfterRepeats:
		d.WarnOf = c.Name
	case stopAfterRepeats:
		d.StopOn = c.Name
	}
}

func (d *Detector) progress() {
	for i := range d.Recent {
		d.Recent[i].Failures = 0
	}
	d.WarnOf = ""
	d.StopOn = ""
}

func dropDigit(r rune) rune {
	if '0' <= r && r <= '9' {
		return -1
	}
	return r
}

// digestOf ignores the spacing of a call's input and the order of its fields. It ignores the
// numbers in a result too, which differ from run to run: timings, and names of saved outputs.
func digestOf(c *tools.Call, result session.Entry) uint64 {
	input := gjson.GetBytes(c.Input, `@pretty:{"sortKeys":true}`).Raw
	content := strings.Map(dropDigit, gjson.GetBytes(result.Body, "content").Raw)
	hash := fnv.New64a()
	for _, part := range []string{c.MCPServer, c.Name, input, content} {
		hash.Write([]byte(part))
		hash.Write([]byte{0})
	}
	return hash.Sum64()
}

// Warning returns the note that tells the model to do something else.
func (d *Detector) Warning() session.Entry {
	const text = "you have made the same %s call %d times, and it has failed in the same way each time. " +
		"Do something else, or tell the user what is in the way. To wait for something, use one command that waits. If this goes on, your turn will be stopped."
	return prompt.Note(fmt.Sprintf(text, wire.Quote(d.WarnOf), warnAfterRepeats))
}

// StopMessage tells the client why the turn stops.
func (d *Detector) StopMessage() string {
	return fmt.Sprintf("The model made the same %s call %d times, and it failed in the same way each time, so the turn stops.", wire.Quote(d.StopOn), stopAfterRepeats)
}
