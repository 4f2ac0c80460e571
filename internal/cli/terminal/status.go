package terminal

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// Escape sequences.
const (
	dim       = "\x1b[2m"
	plain     = "\x1b[0m"
	EraseLine = "\r\x1b[K"

	// NoWrap and Wrap enclose a line that must not take a second row, which could not be erased.
	NoWrap = "\x1b[?7l"
	Wrap   = "\x1b[?7h"
)

// SupportsEscapes reports whether a stream is a terminal that takes escape sequences.
func SupportsEscapes(stream any) bool {
	kind := os.Getenv("TERM")
	return IsTerminal(stream) && kind != "" && kind != "dumb"
}

// A statusLine shows a turn's time and the session's cost whenever the agent is quiet.
type statusLine struct {
	On, Drawn bool
	Cost      string
	Current   bool // no model request has ended since cost was read

	output string // the end of what the running command has written
}

// maxStatusOutput is how many characters of a command's output fit the line.
const maxStatusOutput = 45

// Text returns the line for a turn that has lasted this long, with a [Workflows.Summary].
func (l *statusLine) Text(elapsed time.Duration, workflow string) string {
	text := fmt.Sprintf("working for %s%s%s", max(elapsed, 0).Round(time.Second), l.Cost, workflow)
	lines := strings.FieldsFunc(l.output, func(r rune) bool { return r == '\n' || r == '\r' })
	if len(lines) == 0 {
		return text
	}
	last := strings.Join(strings.Fields(escapeSequence.ReplaceAllString(lines[len(lines)-1], "")), " ")
	return fmt.Sprintf("%s: %.*s", text, maxStatusOutput, Printable(last))
}

var escapeSequence = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

func (l *statusLine) track(event gjson.Result) {
	switch event.Get("type").Str {
	case session.RequestEnd, session.ThreadTerminated: // the session's stream lacks the requests of other threads
		l.Current = false
	case wire.EventDelta:
		l.output = event.Get("delta.text").Str // which a message's delta lacks
	case session.AgentToolResult, session.RequestStart:
		l.output = ""
	}
}

// Clear erases the status line. Call it before any other output.
func (s *Screen) Clear() {
	if s.Status.Drawn {
		fmt.Fprint(s.Stderr, EraseLine)
		s.Status.Drawn = false
	}
}

// Faint dims text, to set it apart from the agent's messages.
func (s *Screen) Faint(text string) string {
	if s.Status.On && os.Getenv("NO_COLOR") == "" {
		return dim + text + plain
	}
	return text
}
