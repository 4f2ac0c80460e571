package terminal

import (
	"fmt"
	"os"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/session"
)

// Escape sequences.
const (
	dim       = "\x1b[2m"
	plain     = "\x1b[0m"
	EraseLine = "\r\x1b[K"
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
}

func (l *statusLine) track(event gjson.Result) {
	l.Current = l.Current && event.Get("type").Str != session.RequestEnd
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
